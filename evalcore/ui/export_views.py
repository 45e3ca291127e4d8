"""The parts of the Export page."""

import functools
from typing import Any

import streamlit as st

from evalcore.analysis.arranging import arrange
from evalcore.analysis.verdicts import Verdict
from evalcore.errors import EvalcoreError
from evalcore.jobs.plan import launch, make_plan
from evalcore.report import words
from evalcore.report.exports import FORMATS, glue, report
from evalcore.report.methods import pinned_study
from evalcore.report.palette import Palette
from evalcore.report.sheet import Sheet
from evalcore.results import Reading
from evalcore.ui import choices, show


def arranged(reading: Reading, verdicts: list[Verdict], decimals: int, palette: Palette) -> Sheet:
    table = reading.table
    all_rows, all_columns = [row.name for row in table.rows], [heading.key for heading in table.headings]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        order = {"placeholder": "All. Pick some, in the order that you want", "select_all": False}
        rows = choices.several("row", "Rows", all_rows, **order)
        columns = choices.several("col", "Columns", all_columns, **order)
        with st.popover("Rename", icon=":material/edit:"):
            names = {}
            for index, name in enumerate(dict.fromkeys([*(rows or all_rows), *(columns or all_columns)])):
                field: dict[str, Any] = {
                    "placeholder": name,
                    "label_visibility": "collapsed",
                    "persist_state": "session",
                    "width": 380,
                }
                names[name] = st.text_input(f"Name {index + 1}", key=f"rename.{table.name}.{name}", **field)
    shown, verdicts = arrange(table, verdicts, rows, columns, names)
    for row in shown.rows:
        palette.alias(row.name, row.recipe)
    return Sheet(shown, decimals, verdicts)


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


def charts(sheet: Sheet, reading: Reading, palette: Palette) -> None:
    figures = report.charts(sheet, reading, palette)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        title = choices.one("chart", "Chart", list(figures), width=320)
        choices.one("image", "Save as", {"svg": "SVG", "png": "PNG"}, buttons=True)
    show.chart(figures[title], words.file_stem(title.lower()), toolbar=True)
    show.notes("The camera above a chart saves it in this format, here and on every other page.")


def submission(reading: Reading) -> None:
    recipes = [row.name for row in reading.table.measured if len(glue.best_runs(reading, row.name))]
    if not recipes:
        show.notes("No recipe here has run on a GLUE task.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        recipe = choices.one("submit", "Recipe", recipes, width=320)
        runs = glue.best_runs(reading, recipe)
        if glue.is_ready(runs):
            show.download("GLUE submission", glue.to_glue(reading, recipe), "submission.zip", "application/zip")
        clicked = not glue.is_ready(runs) and st.button("Predict the test sets", icon=":material/rocket_launch:")
    lacking = glue.lacking(runs)
    show.notes(
        "Each file comes from the seed with the best validation score."
        if glue.is_ready(runs)
        else "These runs have not predicted the test sets. The button repeats the first seed, as a study that does.",
        *[f"The leaderboard also wants {', '.join(lacking)}, whose tasks this recipe has not run."] * bool(lacking),
    )
    if clicked:
        try:
            study, results = glue.submission_study(reading, recipe), reading.results
            with st.spinner("Checking …"):
                launch(results.workspace, make_plan(results.workspace, study, results.pins[runs["study"].iloc[0]]))
        except EvalcoreError as error:
            show.alert(str(error))
        else:
            choices.choose("study", study.name)
            st.switch_page("pages/runs.py")
