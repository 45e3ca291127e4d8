"""The parts of the Compare page below its table."""

import streamlit as st

from evalcore.analysis.columns import leading_columns
from evalcore.analysis.cost import recipe_costs
from evalcore.report.charts import Charts
from evalcore.report.detail_tables import cost_html
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.ui import choices, show

_CURVES = {"learning-curve": ("Learning curve", "learning-curve"), "steps": ("By step", "by-step")}


def curves(sheet: Sheet, protocol_results: ProtocolResults) -> None:
    for name, figure in Charts(sheet, protocol_results).every(_CURVES):
        title, key = _CURVES[name]
        st.header(title, anchor=False)
        show.chart(figure, key)
        show.notes("A line is the mean over seeds, and its band their range.")


def cost(sheet: Sheet, protocol_results: ProtocolResults) -> None:
    recorded = {run.task for run in protocol_results.runs if run.result and run.result.cost}
    if not (
        columns := {
            task: column for task, column in leading_columns(protocol_results.columns).items() if task in recorded
        }
    ):
        return
    st.header("Cost", anchor=False)
    task = next(iter(columns))
    if len(columns) > 1:
        task = choices.select_one(
            "task", "Task", {name: column.task.title for name, column in columns.items()}, width=220
        )
    if (found := recipe_costs(sheet.table, protocol_results.runs, columns[task])).empty:
        show.notes("No run that is shown has recorded its cost on this task.")
        return
    st.html(cost_html(sheet, found, columns[task]))
    show.chart(Charts(sheet, protocol_results, task).cost(), "cost")
    show.notes(
        f"Medians over seeds. Times are ranked only on {found.loc[found['is_ranked'], 'device'].iloc[0]}, and "
        "grow when runs share a device. Examples per second are from text to prediction, in batches."
    )
