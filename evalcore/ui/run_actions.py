"""What the Runs page can do to a study."""

from collections.abc import Callable

import streamlit as st

from evalcore.errors import EvalcoreError
from evalcore.jobs.daemon import ensure_scheduler
from evalcore.jobs.plan import extend
from evalcore.jobs.watch import State
from evalcore.spec.overrides import merge
from evalcore.spec.protocol import PROTOCOLS
from evalcore.spec.study import Study
from evalcore.store import studies
from evalcore.store.workspace import Workspace
from evalcore.ui import show
from evalcore.ui.draft import RecipeDraft
from evalcore.ui.settings_form import recipe_form


def cancel(workspace: Workspace, name: str, run_id: str | None = None) -> None:
    studies.cancel(workspace, name, run_id)


def retry(workspace: Workspace, name: str, run_id: str | None = None) -> None:
    studies.retry(workspace, name, run_id)
    ensure_scheduler(workspace)


def add(workspace: Workspace, name: str, change: Callable[[Study], Study]) -> None:
    try:
        with st.spinner("Checking …"):
            extend(workspace, name, change)
    except EvalcoreError as error:
        show.alert(str(error))
    else:
        st.rerun()


def buttons(workspace: Workspace, study: Study, state: State) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        more_seeds = st.button("Add 2 seeds", icon=":material/casino:")
        if st.button("Add a recipe", icon=":material/add:"):
            st.session_state["new_recipe"] = RecipeDraft(models=list(study.recipes[-1].models))
            _new_recipe(workspace, study)
        if state.having("failed", "cancelled"):
            st.button("Retry unfinished runs", icon=":material/replay:", on_click=retry, args=[workspace, study.name])
        if state.active:
            with st.popover("Cancel", icon=":material/stop_circle:"):
                st.write("Finished runs stay. A run that is under way starts over if you retry it.")
                st.button("Cancel unfinished runs", type="primary", on_click=cancel, args=[workspace, study.name])
        st.page_link("pages/compare.py", label="Compare", icon=":material/arrow_forward:")
    if more_seeds:
        add(workspace, study.name, lambda stored: stored.with_more_seeds(2))


@st.dialog("Add a recipe", width="large")
def _new_recipe(workspace: Workspace, study: Study) -> None:
    draft: RecipeDraft = st.session_state["new_recipe"]
    recipe_form(draft, merge(PROTOCOLS[study.protocol].training, study.training))
    if st.button("Add and launch", type="primary"):
        add(workspace, study.name, lambda stored: stored.changed(recipes=[*stored.recipes, *draft.recipes()]))
