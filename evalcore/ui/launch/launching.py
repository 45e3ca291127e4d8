"""Checking a study while its form is filled in, and launching it."""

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
from evalcore.store.pins import Pins
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, forms, show
from evalcore.ui.actions import Done
from evalcore.ui.dialogs import dialog


def check(workspace: Workspace, study: Study, given: Pins) -> Plan:
    """For the estimate, models and data that were found once are not looked up again. A launch looks afresh."""
    forms.save()  # a check can take long enough for a reload
    known: Pins = st.session_state.get("found", Pins())
    asked = (study.model_dump_json(exclude={"name"}), given)
    if (refused := st.session_state.get("refusal")) and refused[0] == asked:
        raise refused[1]
    sources = (given.data_dir, study.data, given.data, study.methods, study.metrics, study.score_columns)
    if st.session_state.get("found_in") != sources:
        known = given.model_copy(update={"models": known.models})
    # Scores are quick to read, and are read again for the notes on how.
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
    st.session_state.update(found=plan.pins, found_in=sources)
    return plan


def refusal(message: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        show.alert(message)
        st.button("Check again", on_click=_forget_checks)


def _forget_checks() -> None:
    for name in ("found", "found_in", "refusal", "described"):
        st.session_state.pop(name, None)


def displaced(workspace: Workspace, plan: Plan) -> str:
    """What a launch would do to the stored study of its name, if it would take any of its runs out."""
    name = plan.study.name
    if name in studies.names(workspace) and (dropped := studies.left_out(workspace, name, plan.members)):
        return f"This replaces the stored study '{name}', and takes {words.count(dropped, 'run')} out of its table."
    return ""


def launch_or_ask(workspace: Workspace, study: Study, given: Pins) -> Done:
    plan = make_plan(workspace, study, given)

    def go() -> Done:
        launch(workspace, plan)
        return Done(page="runs", chosen={"study": study.name})

    if warning := displaced(workspace, plan):
        return Done(then=partial(_replace, workspace, studies.record(workspace, study.name), warning, go))
    return go()


@dialog("Replace a stored study?")
def _replace(workspace: Workspace, seen: studies.Record, warning: str, go: Callable[[], Done]) -> None:
    show.lead(warning)
    show.notes("Those that finished stay stored. To keep both tables, close this and give the new study another name.")

    def replace() -> Done:
        if studies.record(workspace, seen.name) != seen:
            raise studies.changed_meanwhile(seen.name)
        return go()

    actions.button("Replace it", (seen.id, seen.launched), replace, type="primary")
