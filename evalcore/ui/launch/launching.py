"""Check a study while its form is filled in, and launch it."""

from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.analysis.runs import group_by
from evalcore.config.study import Study
from evalcore.config.sweep import training_files_of
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import Plan, make_plan
from evalcore.report import words
from evalcore.report.sentences import plan_sentence
from evalcore.scheduler.launching import launch
from evalcore.store import studies
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, background, dialogs, forms, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.dialogs import dialog

_Checked = TypeVar("_Checked")


def check(workspace: Workspace, study: Study, given: ResolvedInputs) -> Plan | None:
    """Plan a study in the background, for the estimate. Return None until that is done."""
    planner = quick_planner(workspace, given)
    return in_background((study, given), lambda: planner(study))


def in_background(asked: object, check: Callable[[], _Checked]) -> _Checked | None:
    """Run a check again when what is `asked` changes, or when the user comes back to the page."""
    if not st.session_state["drawn"]:
        background.forget("check")
    return background.result("check", asked, check)


def quick_planner(workspace: Workspace, given: ResolvedInputs) -> Callable[[Study], Plan]:
    """Return a function that plans with the models and data of the last check. A real launch looks them up again."""
    last = st.session_state.setdefault("last_check", {})

    def plan_quickly(study: Study) -> Plan:
        known: ResolvedInputs = last.get("found", ResolvedInputs())
        of_recipes = [training_files_of(study, task) for task in study.tasks]
        sources = (given, of_recipes, study.data, study.evaluate_on, study.methods, study.metrics, study.score_columns)
        if last.get("sources") != sources:
            known = given.model_copy(update={"models": known.models})
        # Imported files are read again, because the form shows the notes on how they were read.
        plan = make_plan(workspace, study, known.model_copy(update={"imported": given.imported, "seed_counts": {}}))
        last.update(found=plan.resolved, sources=sources)
        refuse_copies(plan)
        return plan

    return plan_quickly


def refuse_copies(plan: Plan, already: Collection[str] = ()) -> None:
    """Refuse two recipes with the very same runs. In a form that is a slip, such as a setting that was never typed."""
    firsts: dict[frozenset[str], str] = {}
    for recipe, members in group_by(plan.members, lambda member: member.sweep).items():
        first = firsts.setdefault(frozenset(member.run for member in members), recipe)
        if first != recipe and recipe not in already:
            raise EvalcoreError(
                f"'{first}' and '{recipe}' are the same in every setting, so there is nothing to compare. Change one "
                "of them, or remove it."
            )


def show_plan(plan: Plan | None) -> None:
    if plan:
        show.lead(plan_sentence(plan))
    else:
        show.working("Checking the models and the data …")


def show_refusal(message: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        show.alert(message)
        actions.button("Check again", (), _forget_checks)


def _forget_checks() -> None:
    background.forget("check")
    for name in ("last_check", "described"):
        st.session_state.pop(name, None)


def launch_bar(workspace: Workspace, plan: Plan | None, launch: Callable[[], ActionResult]) -> DeltaGenerator:
    """Draw the runs and their time, and the button. Return their row, which has room for another button."""
    with st.container():
        if plan:
            warning = replacement_warning(workspace, plan)
            if warning:
                show.alert(f"{warning} Give it another name to keep both.", "warning")
        if plan and plan.machine.warning:
            show.alert(plan.machine.warning, "warning")
    with st.container(horizontal=True, vertical_alignment="center"):
        show_plan(plan)
        room = st.container(width="content")
        actions.button("Launch", (), launch, type="primary", icon=":material/rocket_launch:")
    return room


def replacement_warning(workspace: Workspace, plan: Plan) -> str:
    """Warn if a launch would remove runs from the stored study of the same name. Return '' otherwise."""
    name = plan.study.name
    dropped = studies.count_removed_runs(workspace, name, plan.members) if name in studies.names(workspace) else 0
    if dropped:
        return f"This replaces the stored study '{name}', and takes {words.pluralise(dropped, 'run')} out of its table."
    return ""


def launch_or_ask(workspace: Workspace, study: Study, given: ResolvedInputs) -> ActionResult:
    plan = make_plan(workspace, study, given)
    refuse_copies(plan)

    def go() -> ActionResult:
        launch(workspace, plan)
        # The forms are cleared afterwards. Touching them here would let a second click interrupt, and launch again.
        return ActionResult(page="runs", chosen={"study": study.name, "ask": None}, then=forms.clear_short_forms)

    warning = replacement_warning(workspace, plan)
    if warning:
        question = _replace(workspace, studies.load_record(workspace, study.name), warning, go)
        return ActionResult(then=partial(dialogs.open_now, question))
    return go()


@dialog("Replace a stored study?")
def _replace(workspace: Workspace, seen: studies.StudyRecord, warning: str, go: Callable[[], ActionResult]) -> None:
    show.lead(warning)
    show.notes("Those that finished stay stored. To keep both tables, close this and give the new study another name.")

    def replace() -> ActionResult:
        if studies.load_record(workspace, seen.name) != seen:
            raise studies.study_changed_error(seen.name)
        return go()

    actions.button("Replace it", (seen.id, seen.launched), replace, type="primary")
