"""The parts of the Compare page around its table."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.analysis.columns import leading_columns
from evalcore.analysis.cost import TIMED, comparable, recipe_costs
from evalcore.report import html_table, page_table
from evalcore.report.charts import Charts
from evalcore.report.detail_tables import cost_html
from evalcore.report.explanations import sentences_under_verdicts
from evalcore.report.exports.forecast import forecast_sentences
from evalcore.report.figures import differences as difference_figures
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.ui import background, choices, show

_CURVES = {"learning-curve": ("Learning curve", "learning-curve"), "steps": ("By step", "by-step")}


def verdicts(sheet: Sheet) -> DeltaGenerator | None:
    """Draw the card of the primary comparison. Return the place for the sentences under its verdicts."""
    key = sheet.primary_key
    if not key:
        return None
    with st.container(border=True):
        show.notes(f"{sheet.panel_title(key)}, against {sheet.baseline}")
        st.html(page_table.verdicts_html(sheet, key))
        under_verdicts = st.container(key="under-verdicts", gap=None)
        show.notes(
            f"A bar is the range in which the true gap lies, with 95% confidence or more. It counts {sheet.luck}, "
            "and the number of comparisons. The upright line is no gap. Not settled means that luck could explain "
            "the gap."
        )
    return under_verdicts


def where_the_gaps_lie(sheet: Sheet, protocol_results: ProtocolResults) -> None:
    asked = (protocol_results, sheet.baseline, list(sheet.names))
    for sentence in background.result("gaps", asked, partial(sentences_under_verdicts, sheet, protocol_results)) or ():
        show.paragraph(sentence)


def differences(sheet: Sheet) -> None:
    st.header("Differences from the baseline", anchor=False)
    views = {"map": "Heat map", "intervals": "Intervals"}
    usual = "map" if len(sheet.names) > 2 else "intervals"
    if choices.select_one("differences", "View", views, usual, buttons=True, label_visibility="collapsed") == "map":
        show.chart(difference_figures.heat_map(sheet), "heat-map")
        show.notes("Bold is settled.")
    else:
        st.html(html_table.differences_html(sheet))
        show.chart(difference_figures.intervals(sheet), "differences")
        show.notes("An interval misses zero only where the recipe is better or worse.")


def curves(sheet: Sheet, protocol_results: ProtocolResults) -> None:
    for name, figure in Charts(sheet, protocol_results).every(_CURVES):
        title, key = _CURVES[name]
        st.header(title, anchor=False)
        for sentence in forecast_sentences(sheet, protocol_results) if name == "learning-curve" else ():
            show.paragraph(sentence)
        show.chart(figure, key)
        show.notes(f"A line is the {protocol_results.protocol.centre} over seeds, and its band their range.")


def cost(sheet: Sheet, protocol_results: ProtocolResults) -> None:
    recorded = {run.task for run in protocol_results.runs if run.result and run.result.cost}
    columns = {task: column for task, column in leading_columns(protocol_results.columns).items() if task in recorded}
    if not (columns):
        return
    st.header("Cost", anchor=False)
    task = next(iter(columns))
    if len(columns) > 1:
        task = choices.select_one(
            "task", "Task", {name: column.task.title for name, column in columns.items()}, width=220
        )
    found = recipe_costs(sheet.table, protocol_results.runs, columns[task])
    if found.empty:
        show.notes("No run that is shown has recorded its cost on this task.")
        return
    st.html(cost_html(sheet, found, columns[task]))
    show.chart(Charts(sheet, protocol_results, task).cost(), "cost")
    device = found["device"].value_counts().index[0]
    show.notes(
        f"Medians over seeds, on {device}. Both speeds are from text to prediction: in batches, and for one text."
    )
    if any(len(comparable(found, cost)) < found[cost].count() for cost in TIMED):
        show.notes("A time in brackets is not ranked. It is from another device, or from one that other runs shared.")
