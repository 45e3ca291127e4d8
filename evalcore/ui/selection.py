"""The sidebar's studies and recipes, and the controls for how they are read."""

from dataclasses import dataclass

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.analysis.arranging import fold
from evalcore.analysis.runs import first_of_each_recipe
from evalcore.analysis.sweeps import has_sweeps
from evalcore.analysis.table import Table
from evalcore.config.protocol import PROTOCOLS
from evalcore.report import words
from evalcore.report.palette import Palette
from evalcore.results.loading import Results
from evalcore.results.protocol_results import Reading
from evalcore.store import search, studies, trash
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, shell, show
from evalcore.ui.views import run_actions

PROTOCOL_TITLES = {"amos": "AMOS", "istar": "I-STAR", "gpt1": "GPT-1"}
PROTOCOL_HELP = (
    "**AMOS**: the median, on validation, with Spearman.  \n"
    "**I-STAR**: mean ± standard deviation, on test where its labels are public, with Pearson.  \n"
    "**GPT-1**: as I-STAR, with F1 on MRPC and QQP."
)


@dataclass(frozen=True)
class Selection:
    results: Results
    palette: Palette


def why_missing(workspace: Workspace, name: str, noun: str = "study") -> str:
    if any((item.name, item.noun) == (name, noun) for item in trash.items(workspace, deleted=True)):
        return f"The {noun} '{name}' has been deleted. The Workspace page can undo that."
    return f"There is no {noun} '{name}' in this workspace."


def study(empty: str) -> studies.Record:
    """The chosen study, also under a name that it had before. With none to choose, the page ends with `empty`."""
    workspace = Workspace.at()
    names = studies.names(workspace)
    with st.sidebar:
        name = choices.exactly("study", "Study", names, studies.new_names(workspace))
    if name is None and (asked := choices.chosen("study")):
        show.alert(why_missing(workspace, asked) + (" Choose another in the sidebar." if names else ""), "warning")
    if not names:
        shell.end(
            f"{empty} There is no study yet; the Quick start takes about two minutes.", "launch", "Launch a study"
        )
    if name is None:
        shell.end()
    return studies.record(workspace, name)


def select(empty: str) -> Selection:
    """The chosen recipes of the chosen studies. With no finished run among them, the page ends."""
    workspace, name = Workspace.at(), study(empty).name
    with st.sidebar:
        others = [other for other in studies.names(workspace) if other != name]
        more = choices.several(
            "with", "Compare with", others, studies.new_names(workspace), placeholder="Other studies"
        )
        names = [name, *more]
        stamps = [studies.stamp(workspace, study) for study in names]
        results = Results.current(workspace, names)
        palette = Palette(results.recipes)  # before recipes are left out, so that none changes its colour
        spellings = results.spellings(results.recipes)
        if recipes := choices.several("recipe", "Recipes", results.recipes, spellings, placeholder="All"):
            results = Results.current(workspace, names, recipes)
    run_actions.offer_renewal(results)
    waiting = sum(run.status in ("queued", "running") for run in (*results.runs, *results.helpers))
    is_steered = bool(search.under_way(workspace).intersection(names))
    if failed := [run for run in results.runs if run.status == "failed"]:
        whose = f"{failed[0].recipe} on {results.tasks[failed[0].task].title}"
        cause = f"{words.count(len(failed), 'run')} failed. {whose}: {failed[0].error}"
        show.alert(cause, "warning" if results.done else "error")
    if not results.done:

        def look_again() -> None:
            if [studies.stamp(workspace, study) for study in names] != stamps:
                st.rerun()

        shell.live(look_again, 2)
        state = "No run has finished yet." if waiting or is_steered else "No run has finished, and none is waiting."
        shell.end(f"{empty} {state}", "runs", "See the runs")
    if waiting or is_steered:
        more_runs = ", and those that tuning or settling adds" if is_steered else ""
        with st.container(horizontal=True, vertical_alignment="center"):
            show.alert(f"Still to finish: {words.count(waiting, 'run')}{more_runs}. These figures will change.", "info")
            st.button("Refresh", icon=":material/refresh:")
    shell.warn_at_the_end(results.damaged.values())
    return Selection(results, palette)


def read(selection: Selection, sweeps: bool = True, published: bool = True) -> Reading:
    """Draws its controls into the current container."""
    results = selection.results
    titles = {name: PROTOCOL_TITLES[name] for name in PROTOCOLS}
    protocol = choices.one("protocol", "Protocol", titles, results.studies[0].protocol, True, help=PROTOCOL_HELP)
    best = sweeps and has_sweeps(results.runs) and choices.switch("best", "Best of each sweep")
    reading = results.read(protocol, best, published and choices.switch("published", "Published rows"))
    if best:  # a sweep's row looks like its first point
        firsts = {(run.sweep, run.model): run.recipe for run in reversed(results.runs)}
        for run in first_of_each_recipe(reading.runs):
            selection.palette.alias(run.recipe, firsts[run.sweep, run.model])
    return reading


def baseline(reading: Reading, optional: bool = False) -> str | None:
    """One whose row is hidden can still be the baseline, so that hiding it changes no verdict."""
    reading = reading.whole
    recipes = [row.name for row in reading.table.measured if row.figures]
    if len(recipes) < 2 or (optional and choices.switch("plain", "No verdicts")):
        return None
    named = reading.named_baseline if reading.named_baseline in recipes else None
    spellings = reading.results.spellings(recipes)
    spellings |= {row.sweep[0]: row.name for row in reversed(reading.table.measured) if row.name in recipes}
    return choices.one("baseline", "Baseline", recipes, named, spellings=spellings, width=280)


def folded(reading: Reading, baseline: str | None = None) -> Table:
    """Draws the switch that unfolds the sweeps, if there are any."""
    table = fold(reading.table, baseline)
    if len(table.rows) == len(reading.table.rows) or choices.switch("points", "Every point"):
        return reading.table
    return table


def controls() -> DeltaGenerator:
    return st.container(horizontal=True, vertical_alignment="bottom", gap="medium")


def need_scores(reading: Reading) -> None:
    if not reading.scores:
        shell.end("These runs measure geometry only, and have no scores.", "geometry", "See their geometry")
