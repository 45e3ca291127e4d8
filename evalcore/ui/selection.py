"""The sidebar's studies and recipes, and the controls for how they are read."""

from dataclasses import dataclass

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.analysis.arranging import fold_sweeps
from evalcore.analysis.published import PUBLISHED
from evalcore.analysis.runs import first_of_each_recipe
from evalcore.analysis.sweeps import has_sweeps, holdout_scores
from evalcore.analysis.table import Table
from evalcore.config.protocol import PROTOCOLS
from evalcore.report import words
from evalcore.report.palette import Palette
from evalcore.results.loading import Results
from evalcore.results.protocol_results import ProtocolResults
from evalcore.store import search, studies, trash
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, shell, show
from evalcore.ui.views import run_actions

PROTOCOL_TITLES = {
    "plain": "Median, with no paper's rules",
    "amos": "Median, as in the AMOS paper",
    "istar": "Mean ± sd, as in the I-STAR paper",
    "gpt1": "Mean ± sd with F1, as in the GPT-1 paper",
}
PROTOCOL_HELP = (
    "How the seeds become one score, and which split and metric it has.  \n"
    "**Median**: on validation, or on your own test split, with Spearman. AMOS averages only the GLUE tasks.  \n"
    "**Mean ± standard deviation**: on test where its labels are public, with Pearson.  \n"
    "**With F1**: the same, with F1 on MRPC and QQP."
)


@dataclass(frozen=True)
class Selection:
    results: Results
    palette: Palette


def why_missing(workspace: Workspace, name: str, noun: str = "study") -> str:
    if any((item.name, item.noun) == (name, noun) for item in trash.items(workspace, deleted=True)):
        return f"The {noun} '{name}' has been deleted. The Workspace page can undo that."
    return f"There is no {noun} '{name}' in this workspace."


def select_study(empty: str) -> studies.StudyRecord:
    """Return the chosen study, even if the URL has a former name. If there is none, end the page with `empty`."""
    workspace = Workspace.at()
    names = studies.names(workspace)
    with st.sidebar:
        name = choices.select_exact("study", "Study", names, studies.current_names(workspace))
    if name is None:
        asked = choices.chosen("study")
        if asked:
            show.alert(why_missing(workspace, asked) + (" Choose another in the sidebar." if names else ""), "warning")
    if not names:
        shell.end(
            f"{empty} There is no study yet; the Quick start takes about two minutes.", "launch", "Launch a study"
        )
    if name is None:
        shell.end()
    return studies.load_record(workspace, name)


def select_results(empty: str) -> Selection:
    """Load the chosen recipes of the chosen studies. If none has a finished run, end the page."""
    workspace = Workspace.at()
    name = select_study(empty).name
    with st.sidebar:
        others = [other for other in studies.names(workspace) if other != name]
        more = choices.select_many(
            "with", "Compare with", others, studies.current_names(workspace), placeholder="Other studies"
        )
        names = [name, *more]
        stamps = [studies.change_stamp(workspace, study) for study in names]
        results = Results.current(workspace, names)
        palette = Palette.of_runs(results.runs)  # Build it before hiding recipes, so that none changes its colour.
        spellings = results.spellings(results.recipes)
        recipes = choices.select_many("recipe", "Recipes", results.recipes, spellings, placeholder="All")
        if recipes:
            results = Results.current(workspace, names, recipes)
    run_actions.offer_to_retrain_outdated(results)
    waiting = sum(run.status in ("queued", "running") for run in (*results.runs, *results.helpers))
    is_searching = bool(search.searching_studies(workspace).intersection(names))
    failed = [run for run in results.runs if run.status == "failed"]
    if failed:
        whose = f"{failed[0].recipe} on {results.tasks[failed[0].task].title}"
        cause = f"{words.pluralise(len(failed), 'run')} failed. {whose}: {failed[0].error}"
        show.alert(cause, "warning" if results.done else "error")
    if not results.done:

        def look_again() -> None:
            if [studies.change_stamp(workspace, study) for study in names] != stamps:
                st.rerun()

        shell.live(look_again, 2)
        state = "No run has finished yet." if waiting or is_searching else "No run has finished, and none is waiting."
        shell.end(f"{empty} {state}", "runs", "See the runs")
    if waiting or is_searching:
        more_runs = ", and those that tuning or settling adds" if is_searching else ""
        with st.container(horizontal=True, vertical_alignment="center"):
            show.alert(
                f"Still to finish: {words.pluralise(waiting, 'run')}{more_runs}. These scores will change.", "info"
            )
            st.button("Refresh", icon=":material/refresh:")
    shell.warn_at_the_end(results.damaged.values())
    return Selection(results, palette)


def select_protocol(selection: Selection, sweeps: bool = True, published: bool = True) -> ProtocolResults:
    """Draw the protocol controls, and return the results under them."""
    results = selection.results
    titles = {name: PROTOCOL_TITLES[name] for name in PROTOCOLS}
    protocol = choices.select_one(
        "protocol", "Protocol", titles, results.studies[0].protocol, help=PROTOCOL_HELP, width=320
    )
    best = sweeps and has_sweeps(results.runs) and choices.toggle("best", "Best of each sweep")
    published = published and any(task in results.tasks for entry in PUBLISHED for task, *_ in entry.scores)
    protocol_results = results.read(protocol, best, published and choices.toggle("published", "Published rows"))
    if best:  # A sweep's row gets the look of its first point.
        firsts = {run.family: run.recipe for run in reversed(results.runs)}
        for run in first_of_each_recipe(protocol_results.runs):
            selection.palette.alias(run.recipe, firsts[run.family])
    return protocol_results


def select_baseline(protocol_results: ProtocolResults, optional: bool = False) -> str | None:
    """Draw the choice of a baseline. A hidden row can still be the baseline, so that hiding it changes no verdict."""
    protocol_results = protocol_results.whole
    recipes = [row.name for row in protocol_results.table.measured if row.cells]
    if len(recipes) < 2 or (optional and choices.toggle("plain", "No verdicts")):
        return None
    rows = {row.name for row in protocol_results.table.measured}
    options = [name for name in protocol_results.baselines if name in recipes or name not in rows]
    default = protocol_results.default_baseline if protocol_results.default_baseline in options else None
    spellings = protocol_results.results.spellings(options)
    spellings |= {row.sweep[0]: row.name for row in reversed(protocol_results.table.measured) if row.name in recipes}
    return choices.select_one("baseline", "Baseline", options, default, spellings=spellings, width=280)


def folded_table(protocol_results: ProtocolResults, baseline: str | None = None) -> Table:
    """Return the table with its sweeps folded, and draw the switch that unfolds them."""
    on_holdout = holdout_scores(protocol_results.runs, protocol_results.columns, protocol_results.protocol)
    table = fold_sweeps(protocol_results.table, on_holdout, baseline)
    if len(table.rows) == len(protocol_results.table.rows) or choices.toggle("points", "Every point"):
        return protocol_results.table
    return table


def controls() -> DeltaGenerator:
    return st.container(horizontal=True, vertical_alignment="bottom", gap="medium")


def require_scores(protocol_results: ProtocolResults) -> None:
    if not protocol_results.scores:
        shell.end("These runs measure geometry only, and have no scores.", "geometry", "See their geometry")
