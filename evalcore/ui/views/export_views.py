"""The parts of the Export page."""

import functools
from typing import Any

import streamlit as st

from evalcore.analysis.arranging import arrange_table
from evalcore.analysis.table import Table
from evalcore.analysis.verdicts import Verdict
from evalcore.planning.plan import make_plan
from evalcore.report import words
from evalcore.report.exports import FORMATS, glue, report
from evalcore.report.methods import pinned_study
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.scheduler.launching import launch_with_free_name
from evalcore.ui import actions, choices, show
from evalcore.ui.actions import ActionResult

TEXT_WIDTHS = {"345": "345 pt: fits any paper", "397": "397 pt: NeurIPS, ICLR", "455": "455 pt: ACL, ICML"}


def arranged(protocol_results: ProtocolResults, verdicts: list[Verdict]) -> tuple[Table, list[Verdict]]:
    table = protocol_results.table
    all_rows, all_columns = [row.name for row in table.rows], [heading.key for heading in table.headings]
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


def downloads(sheet: Sheet, protocol_results: ProtocolResults, names: list[str], primary: bool = False) -> None:
    for known in (FORMATS[name] for name in names):
        file_name = words.file_stem(sheet.table.name) + known.ending
        show.download(
            known.title, functools.partial(known.content, sheet, protocol_results), file_name, known.mime, primary
        )


def study_files(protocol_results: ProtocolResults) -> None:
    several = len(protocol_results.results.studies) > 1
    for index, study in enumerate(protocol_results.results.studies, start=1):
        text = pinned_study(study, protocol_results.results.resolved[study.name])
        show.download(
            f"Study file {index}" if several else "Study file",
            text,
            f"{words.file_stem(study.name)}.yaml",
            "application/yaml",
        )


def charts(sheet: Sheet, protocol_results: ProtocolResults) -> None:
    figures = report.charts(sheet, protocol_results)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        title = choices.select_one("chart", "Chart", list(figures), width=320)
        choices.select_one("image", "Save as", {"svg": "SVG", "png": "PNG"}, buttons=True)
    show.chart(figures[title](), words.file_stem(title.lower()), toolbar=True)
    show.notes("The camera above a chart saves it in this format, here and on every other page.")


def submission(protocol_results: ProtocolResults) -> None:
    recipes = [row.name for row in protocol_results.table.measured if glue.best_runs(protocol_results, row.name)]
    if not recipes:
        show.notes("No recipe here has run on a GLUE task.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        recipe = choices.select_one("submit", "Recipe", recipes, width=320)
        runs = glue.best_runs(protocol_results, recipe)
        if glue.is_ready(runs):
            show.download(
                "GLUE submission", glue.to_glue(protocol_results, recipe), "submission.zip", "application/zip"
            )
        else:
            predict = functools.partial(_predict_test_sets, protocol_results, recipe, runs[0].study)
            actions.button("Predict the test sets", [run.run for run in runs], predict, icon=":material/rocket_launch:")
    lacking = glue.lacking(runs)
    show.notes(
        "Each file comes from the seed with the best validation score."
        if glue.is_ready(runs)
        else "These runs have not predicted the test sets. The button repeats the first seed, as a study that does.",
        *(
            [f"The leaderboard also wants {', '.join(lacking)}, whose tasks this recipe has not run."]
            if lacking
            else []
        ),
    )


def _predict_test_sets(protocol_results: ProtocolResults, recipe: str, study: str) -> ActionResult:
    workspace = protocol_results.results.workspace
    plan = make_plan(
        workspace, glue.submission_study(protocol_results, recipe), protocol_results.results.resolved[study]
    )
    return ActionResult(page="runs", chosen={"study": launch_with_free_name(workspace, plan)})
