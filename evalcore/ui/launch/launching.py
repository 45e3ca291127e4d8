"""Check a study while its form is filled in, and launch it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from evalcore.config.checkpoint import SCORES
from evalcore.config.study import Study
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import Plan, make_plan
from evalcore.report import words
from evalcore.scheduler.launching import launch
from evalcore.store import studies
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, forms, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.dialogs import dialog


def check(workspace: Workspace, study: Study, given: ResolvedInputs) -> Plan:
    """Plan a study for the estimate, reusing the models and data found earlier. The real launch looks them up again."""
    forms.save()  # A check can take so long that the user reloads.
    known: ResolvedInputs = st.session_state.get("found", ResolvedInputs())
    asked = (study.model_dump_json(exclude={"name"}), given)
    if (refused := st.session_state.get("refusal")) and refused[0] == asked:
        raise refused[1]
    sources = (given.data_dir, study.data, given.data, study.methods, study.metrics, study.score_columns)
    if st.session_state.get("found_in") != sources:
        known = given.model_copy(update={"models": known.models})
    # Scores are quick to read, so read them again to get their notes.
    imported = {key: run for key, run in known.imported.items() if SCORES not in key} | given.imported
    try:
        with st.spinner("Checking the models and the data …"):
            plan = make_plan(
                workspace,
                study,
                known.model_copy(
                    update={"ray": given.ray, "slurm": given.slurm, "imported": imported, "seed_counts": {}}
                ),
            )
    except EvalcoreError as error:
        st.session_state["refusal"] = (asked, error)
        raise
    st.session_state.update(found=plan.resolved, found_in=sources)
    return plan


def show_refusal(message: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        show.alert(message)
        st.button("Check again", on_click=_forget_checks)


def _forget_checks() -> None:
    for name in ("found", "found_in", "refusal", "described"):
        st.session_state.pop(name, None)


def replacement_warning(workspace: Workspace, plan: Plan) -> str:
    """Warn if a launch would remove runs from the stored study of the same name. Return '' otherwise."""
    name = plan.study.name
    if name in studies.names(workspace) and (dropped := studies.count_removed_runs(workspace, name, plan.members)):
        return f"This replaces the stored study '{name}', and takes {words.pluralise(dropped, 'run')} out of its table."
    return ""


def launch_or_ask(workspace: Workspace, study: Study, given: ResolvedInputs) -> ActionResult:
    plan = make_plan(workspace, study, given)

    def go() -> ActionResult:
        launch(workspace, plan)
        return ActionResult(page="runs", chosen={"study": study.name})

    if warning := replacement_warning(workspace, plan):
        return ActionResult(then=partial(_replace, workspace, studies.load_record(workspace, study.name), warning, go))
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
