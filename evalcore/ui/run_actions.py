"""What the Runs page can do to a study."""

import functools
import math
from collections.abc import Callable

import streamlit as st

from evalcore.analysis.verdicts import Verdict
from evalcore.errors import EvalcoreError
from evalcore.jobs.daemon import ensure_scheduler
from evalcore.jobs.plan import extend
from evalcore.jobs.watch import State
from evalcore.report import words
from evalcore.report.sentences import open_sentence
from evalcore.results import Reading
from evalcore.spec.overrides import merge
from evalcore.spec.protocol import PROTOCOLS
from evalcore.spec.study import IMPORTED, Study
from evalcore.spec.sweep import cells
from evalcore.store import studies
from evalcore.store.workspace import Workspace
from evalcore.ui import show
from evalcore.ui.draft import RecipeDraft
from evalcore.ui.settings_form import recipe_form

_OPEN_SHOWN = 8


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


def settle(reading: Reading, verdicts: list[Verdict]) -> None:
    """Each comparison that is not settled, and a button for those that more seeds would settle."""
    still_open = sorted((v for v in verdicts if v.outcome == "not settled"), key=lambda v: v.seeds_needed or math.inf)
    if not still_open:
        show.lead(
            "No comparison with this baseline is open."
            if any(v.difference for v in verdicts)
            else "None has a verdict yet."
        )
    runs = reading.runs
    runs_per_seed = functools.cache(functools.partial(_runs_per_seed, reading))
    for index, verdict in enumerate(still_open[:_OPEN_SHOWN]):
        pair = runs[runs["recipe"].isin([verdict.recipe, verdict.baseline])]
        needed = verdict.seeds_needed or 0
        more = {s.name: needed - len(s.seeds) for s in reading.results.studies if s.name in set(pair["study"])}
        more = {name: count for name, count in more.items() if count > 0}
        with st.container(horizontal=True, vertical_alignment="center"):
            show.alert(f"{verdict.recipe}: {open_sentence(verdict)}", "info")
            can_add = more and not pair["model"].str.startswith(IMPORTED).any()
            new_runs = sum(count * runs_per_seed(name) for name, count in more.items())
            label = f"Queue {words.count(max(more.values(), default=0), 'more seed')}: {words.count(new_runs, 'run')}"
            clicked = can_add and st.button(label, key=f"settle.{index}")
        if clicked:
            with st.spinner("Checking …"):
                for name, count in more.items():
                    extend(reading.results.workspace, name, functools.partial(Study.with_more_seeds, count=count))
            st.switch_page("pages/runs.py")
    if any(verdict.seeds_needed for verdict in still_open):
        show.notes(
            "These numbers hold if the gap and the spread stay as they are, which is about an even chance. "
            "The seeds are added to every recipe and task of the study."
            + f" {len(still_open) - _OPEN_SHOWN:,} more comparisons are open."
            * (len(still_open) > _OPEN_SHOWN)
        )


def _runs_per_seed(reading: Reading, name: str) -> int:
    study = next(own for own in reading.results.studies if own.name == name)
    every = cells(study, reading.results.pins[name].tasks)
    return sum(cell.training.trains and not cell.model.startswith(IMPORTED) for cell in every)
