"""The sidebar's studies and recipes, and the controls for how they are read."""

from dataclasses import dataclass

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.analysis.sweeps import has_sweeps
from evalcore.report import words
from evalcore.report.palette import Palette
from evalcore.results import Reading, Results
from evalcore.spec.protocol import PROTOCOLS
from evalcore.store import studies
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, shell, show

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


def study(empty: str) -> str:
    """The chosen study's name. With none to choose, the page ends with `empty`."""
    names = studies.names(Workspace.at())
    if not names:
        shell.end(
            f"{empty} There is no study yet; the Quick start takes about two minutes.", "launch", "Launch a study"
        )
    with st.sidebar:
        name = choices.one("study", "Study", names)
    choices.keep("study", name)
    return name


def select(empty: str) -> Selection:
    """The chosen recipes of the chosen studies. With no finished run among them, the page ends."""
    workspace, name = Workspace.at(), study(empty)
    with st.sidebar:
        others = [other for other in studies.names(workspace) if other != name]
        more = choices.several("with", "Compare with", others, placeholder="Other studies") if others else []
        results = Results.current(workspace, [name, *more])
        palette = Palette(results.recipes)  # before recipes are left out, so that none changes its colour
        if recipes := choices.several("recipe", "Recipes", results.recipes, placeholder="All"):
            results = Results.current(workspace, [name, *more], recipes)
    waiting = int(results.runs["status"].isin(["queued", "running"]).sum())
    if results.done.empty:
        _rerun_when_one_is_done(
            workspace, [name, *more], sum(studies.counts(workspace)[n]["done"] for n in [name, *more])
        )
        shell.end(f"{empty} No run has finished yet.", "runs", "See the runs")
    if waiting:
        with st.container(horizontal=True, vertical_alignment="center"):
            show.alert(f"Still to finish: {words.count(waiting, 'run')}. These figures will change.", "info")
            st.button("Refresh", icon=":material/refresh:")
    shell.warn_at_the_end(results.damaged.values())
    return Selection(results, palette)


@st.fragment(run_every=2)
def _rerun_when_one_is_done(workspace: Workspace, names: list[str], done: int) -> None:
    if sum(tally["done"] for name, tally in studies.counts(workspace).items() if name in names) != done:
        st.rerun()


def read(selection: Selection, sweeps: bool = True, published: bool = True) -> Reading:
    """Draws its controls into the current container."""
    results = selection.results
    titles = {name: PROTOCOL_TITLES[name] for name in PROTOCOLS}
    protocol = choices.one("protocol", "Protocol", titles, results.studies[0].protocol, True, help=PROTOCOL_HELP)
    best = sweeps and has_sweeps(results.runs) and choices.switch("best", "Best of each sweep")
    reading = results.read(protocol, best, published and choices.switch("published", "Published rows"))
    for sweep, points in results.runs.groupby("sweep", sort=False):
        selection.palette.alias(f"{sweep} (best)", points["recipe"].iloc[0])
    return reading


def baseline(reading: Reading, optional: bool = False) -> str | None:
    recipes = [row.name for row in reading.table.measured if row.figures]
    if len(recipes) < 2 or (optional and choices.switch("plain", "No verdicts")):
        return None
    return choices.one("baseline", "Baseline", recipes, width=280)


def controls() -> DeltaGenerator:
    return st.container(horizontal=True, vertical_alignment="bottom", gap="medium")


def need_scores(reading: Reading) -> None:
    if reading.scores.empty:
        shell.end("These runs measure geometry only, and have no scores.", "geometry", "See their geometry")
