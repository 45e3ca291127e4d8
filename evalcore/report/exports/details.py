"""Cost, and scores by class and by the other columns of a user's file, as CSV."""

from collections.abc import Callable, Iterable

import pandas as pd

from evalcore.analysis.columns import Column, leading_columns
from evalcore.analysis.cost import COSTS, recipe_costs
from evalcore.data.kind import kind_of
from evalcore.errors import EvalcoreError
from evalcore.report import breakdowns
from evalcore.report.exports.csv import rounded_csv
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults


def _csv(
    sheet: Sheet,
    protocol_results: ProtocolResults,
    frames: Callable[[Column], Iterable[pd.DataFrame]],
    header: str,
    needs: str,
) -> str:
    predicted = {score.column for score in sheet.shown(protocol_results.scores) if score.rows}
    found = []
    for column in leading_columns(
        [column for column in sheet.columns if column.title in predicted and column.has_rows]
    ).values():
        for frame in frames(column):
            marks = {row.name: row.cells[column.title].marks for row in sheet.table.rows if column.title in row.cells}
            notes = ["; ".join(map(str, marks[recipe])) for recipe in frame["recipe"]]
            found.append(frame.assign(task=sheet.task_title(column), split=column.split, notes=notes))
    if not any(map(len, found)):
        raise EvalcoreError(f"This export needs {needs}.")
    first = header.split(",")
    whole = pd.concat(found)
    return rounded_csv(whole[[*first, *whole.columns.drop(first)]], sheet, whole.columns.intersection(list(COSTS)))


def to_cost(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    return _csv(
        sheet,
        protocol_results,
        lambda column: [recipe_costs(sheet.table, protocol_results.runs, column)],
        "task,recipe",
        "runs that were made here, and recorded their cost",
    )


def to_classes(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    def frames(column: Column) -> list[pd.DataFrame]:
        return [breakdowns.classes(sheet, protocol_results, column)] if kind_of(column.task).has_classes else []

    return _csv(
        sheet, protocol_results, frames, "task,class,recipe", "predictions on a task with classes, labels or entities"
    )


def to_slices(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    def frames(column: Column) -> Iterable[pd.DataFrame]:
        for name in breakdowns.column_names(protocol_results, column):
            metric = breakdowns.slice_metric(protocol_results, column)
            yield breakdowns.slices(sheet, protocol_results, column, name).assign(by=name, metric=metric)

    return _csv(
        sheet, protocol_results, frames, "task,by,group,recipe", "predictions on your own data, with other columns"
    )
