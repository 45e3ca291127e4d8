"""The parts of the Export page."""

import functools
import io
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.analysis.arranging import arrange_table
from evalcore.analysis.table import Table
from evalcore.analysis.verdicts import Verdict
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import make_plan
from evalcore.report import html_table, words
from evalcore.report.charts import STUDY_CHARTS, TASK_CHARTS, Charts
from evalcore.report.exports import FORMATS, glue
from evalcore.report.methods import pinned_study
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.scheduler.launching import launch_with_free_name
from evalcore.ui import actions, choices, shell, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.views import model_views

TEXT_WIDTHS = {"345": "345 pt: fits any paper", "397": "397 pt: NeurIPS, ICLR", "455": "455 pt: ACL, ICML"}
_TABLES = ("latex", "md", "csv", "xlsx", "json", "html")
TITLES = {name: known.title + " table" * (name in _TABLES[:5]) for name, known in FORMATS.items()} | {
    "charts": "A chart",
    "model": "Trained model",
    "study": "Study file",
    "glue": "GLUE submission",
}
_ABOUT = {
    "runs": "Every metric of every run, on every split.",
    "predictions": "A row for each run and example, with its text, your other columns and the probabilities.",
    "labels": "The scored rows, ranked by how surely models that never saw them disagree with their label.",
    "cost": "Each recipe's size, training time and speed, beside its score.",
    "classes": "Precision, recall and F1 of each class.",
    "slices": "The score for each value of the other columns of your file.",
    "explanation": "The slices in which each recipe's gap to the baseline differs, with examples.",
    "forecast": "The likely score with twice the training rows, from each learning curve.",
    "geometry": "Every measure of every run's hidden states, by layer.",
    "methods": "A paragraph for your paper that says how the runs were trained and compared.",
    "charts": "Any chart of this study, on white.",
    "model": "A run's weights, with a model card.",
    "study": "The file that runs this study again, with its models' revisions fixed.",
    "glue": "The predictions for GLUE's test sets, as its leaderboard takes them.",
}
_PREVIEW_ROWS = 10


def describe(name: str, sheet: Sheet) -> str:
    size = f"{words.pluralise(len(sheet.table.rows), 'row')} and {words.pluralise(len(sheet.table.headings), 'column')}"
    return _ABOUT.get(name) or f"The table has {size}. Its marks, verdicts and footnotes go with it."


def export(name: str, sheet: Sheet, protocol_results: ProtocolResults, row: DeltaGenerator) -> None:
    """Draw a format's preview. Its own choices and its one button go into `row`."""
    if name in FORMATS:
        _file(name, sheet, protocol_results, row)
    elif name == "charts":
        _charts(sheet, protocol_results, row)
    else:
        {"model": model_views.model, "study": _study_file, "glue": _submission}[name](protocol_results, row)


def arranged(protocol_results: ProtocolResults, verdicts: list[Verdict]) -> tuple[Table, list[Verdict]]:
    table = protocol_results.table
    all_rows = [row.name for row in table.rows]
    all_columns = [heading.key for heading in table.headings]
    spellings = protocol_results.results.spellings(all_rows)
    choices.rename_aliases(choices.NAME, all_rows, spellings)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        order: dict[str, Any] = {"placeholder": "All. Pick some, in the order that you want", "select_all": False}
        rows = choices.select_many("row", "Rows", all_rows, spellings, **order)
        columns = choices.select_many("col", "Columns", all_columns, {}, **order)
        with st.popover("Rename", icon=":material/edit:"):
            names = {}
            for index, name in enumerate(dict.fromkeys([*(rows or all_rows), *(columns or all_columns)])):
                field: dict[str, Any] = {"placeholder": name, "label_visibility": "collapsed", "width": 380}
                names[name] = choices.text_input(choices.NAME + name, f"Name {index + 1}", **field)
    return arrange_table(table, verdicts, rows, columns, names)


def _file(name: str, sheet: Sheet, protocol_results: ProtocolResults, row: DeltaGenerator) -> None:
    known = FORMATS[name]
    if name in _TABLES:
        st.html(html_table.results_html(sheet))
    if name not in _TABLES[2:]:
        try:
            start = next(iter(known.pieces(sheet, protocol_results, as_file=False))).decode()
        except EvalcoreError as error:
            shell.end(str(error))
        if known.mime == "text/csv":
            show.frame(pd.read_csv(io.StringIO(start), nrows=_PREVIEW_ROWS), 3)
            show.notes(f"Up to {_PREVIEW_ROWS} rows are shown.")
        else:
            st.code(start, {"latex": "latex", "md": "markdown"}.get(name), wrap_lines=name == "methods")
    with row:
        if name == "latex":
            choices.select_one("width", "Width of the page's text", TEXT_WIDTHS, width=260)
        content = functools.partial(known.content, sheet, protocol_results)
        show.download("Download", content, words.file_stem(sheet.table.name) + known.ending, known.mime, primary=True)


def _study_file(protocol_results: ProtocolResults, row: DeltaGenerator) -> None:
    studies = {study.name: study for study in protocol_results.results.studies}
    with row:
        name = choices.select_one("file", "Of", list(studies), width=260) if len(studies) > 1 else next(iter(studies))
        text = pinned_study(studies[name], protocol_results.results.resolved[name])
        show.download("Download", text, f"{words.file_stem(name)}.yaml", "application/yaml", primary=True)
    st.code(text, "yaml", wrap_lines=True)


def _charts(sheet: Sheet, protocol_results: ProtocolResults, row: DeltaGenerator) -> None:
    titles = {name: chart.title for name, chart in (STUDY_CHARTS | TASK_CHARTS).items()}
    with row:
        spellings = {title: name for name, title in titles.items()}
        spellings |= {f"Geometry on {title}": "layers" for title in sheet.task_titles.values()}
        name = choices.select_one("chart", "Chart", titles, spellings=spellings, width=320)
        task = None
        if name in TASK_CHARTS and len(sheet.task_titles) > 1:
            task = choices.select_one("task", "Task", sheet.task_titles, width=200)
    try:
        figure = Charts(sheet, protocol_results, task).draw(name)
    except EvalcoreError as error:
        shell.end(str(error))
    with row:
        choices.select_one("image", "Save as", {"svg": "SVG", "png": "PNG"}, buttons=True)
        st.html('<button class="ec-save">Download</button>', width="content")  # browser.js saves the chart.
    show.chart(figure, words.file_stem(titles[name].lower()))
    show.notes("The camera above a chart on any other page saves it in the same way.")


def _submission(protocol_results: ProtocolResults, row: DeltaGenerator) -> None:
    recipes = [one.name for one in protocol_results.table.measured if glue.best_runs(protocol_results, one.name)]
    if not recipes:
        shell.end("No recipe here has run on a GLUE task.")
    with row:
        recipe = choices.select_one("submit", "Recipe", recipes, width=320)
        runs = glue.best_runs(protocol_results, recipe)
        if glue.is_ready(runs):
            content = glue.to_glue(protocol_results, recipe)
            show.download("Download", content, "submission.zip", "application/zip", primary=True)
        else:
            predict = functools.partial(_predict_test_sets, protocol_results, recipe, runs[0].study)
            actions.button("Predict the test sets", [run.run for run in runs], predict, type="primary")
    if glue.is_ready(runs):
        show.notes("Each file comes from the seed with the best validation score.")
    else:
        show.notes(
            "These runs have not predicted the test sets. The button repeats the first seed, as a study that does."
        )
    lacking = glue.lacking(runs)
    if lacking:
        show.notes(f"The leaderboard also wants {', '.join(lacking)}, whose tasks this recipe has not run.")


def _predict_test_sets(protocol_results: ProtocolResults, recipe: str, study: str) -> ActionResult:
    workspace = protocol_results.results.workspace
    plan = make_plan(
        workspace, glue.submission_study(protocol_results, recipe), protocol_results.results.resolved[study]
    )
    return ActionResult(page="runs", chosen={"study": launch_with_free_name(workspace, plan)})
