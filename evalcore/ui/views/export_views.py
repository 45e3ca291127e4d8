"""The parts of the Export page."""

import functools
from typing import Any

import streamlit as st

from evalcore.analysis.arranging import arrange
from evalcore.analysis.table import Table
from evalcore.analysis.verdicts import Verdict
from evalcore.planning.plan import make_plan
from evalcore.report import words
from evalcore.report.exports import FORMATS, glue, report
from evalcore.report.methods import pinned_study
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import Reading
from evalcore.scheduler.launching import launch_beside
from evalcore.ui import actions, choices, show
from evalcore.ui.actions import Done

TEXT_WIDTHS = {"345": "345 pt: fits any paper", "397": "397 pt: NeurIPS, ICLR", "455": "455 pt: ACL, ICML"}


def arranged(reading: Reading, verdicts: list[Verdict]) -> tuple[Table, list[Verdict]]:
    table = reading.table
    all_rows, all_columns = [row.name for row in table.rows], [heading.key for heading in table.headings]
    spellings = reading.results.spellings(all_rows)
    choices.respell(choices.NAME, all_rows, spellings)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        order: dict[str, Any] = {"placeholder": "All. Pick some, in the order that you want", "select_all": False}
        rows = choices.several("row", "Rows", all_rows, spellings, **order)
        columns = choices.several("col", "Columns", all_columns, {}, **order)
        with st.popover("Rename", icon=":material/edit:"):
            names = {}
            for index, name in enumerate(dict.fromkeys([*(rows or all_rows), *(columns or all_columns)])):
                field: dict[str, Any] = {"placeholder": name, "label_visibility": "collapsed", "width": 380}
                names[name] = choices.text(choices.NAME + name, f"Name {index + 1}", **field)
    return arrange(table, verdicts, rows, columns, names)


def downloads(sheet: Sheet, reading: Reading, names: list[str], primary: bool = False) -> None:
    for known in (FORMATS[name] for name in names):
        file_name = words.file_stem(sheet.table.name) + known.ending
        show.download(known.title, functools.partial(known.content, sheet, reading), file_name, known.mime, primary)


def study_files(reading: Reading) -> None:
    several = len(reading.results.studies) > 1
    for index, study in enumerate(reading.results.studies, start=1):
        text = pinned_study(study, reading.results.pins[study.name])
        show.download(
            f"Study file {index}" if several else "Study file",
            text,
            f"{words.file_stem(study.name)}.yaml",
            "application/yaml",
        )


def charts(sheet: Sheet, reading: Reading) -> None:
    figures = report.charts(sheet, reading)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        title = choices.one("chart", "Chart", list(figures), width=320)
        choices.one("image", "Save as", {"svg": "SVG", "png": "PNG"}, buttons=True)
    show.chart(figures[title](), words.file_stem(title.lower()), toolbar=True)
    show.notes("The camera above a chart saves it in this format, here and on every other page.")


def submission(reading: Reading) -> None:
    recipes = [row.name for row in reading.table.measured if glue.best_runs(reading, row.name)]
    if not recipes:
        show.notes("No recipe here has run on a GLUE task.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        recipe = choices.one("submit", "Recipe", recipes, width=320)
        runs = glue.best_runs(reading, recipe)
        if glue.is_ready(runs):
            show.download("GLUE submission", glue.to_glue(reading, recipe), "submission.zip", "application/zip")
        else:
            predict = functools.partial(_predict_test_sets, reading, recipe, runs[0].study)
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


def _predict_test_sets(reading: Reading, recipe: str, study: str) -> Done:
    workspace = reading.results.workspace
    plan = make_plan(workspace, glue.submission_study(reading, recipe), reading.results.pins[study])
    return Done(page="runs", chosen={"study": launch_beside(workspace, plan)})
