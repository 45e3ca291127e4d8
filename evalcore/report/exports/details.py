"""Cost, and scores by class and by the other columns of a user's file, as CSV."""

from collections.abc import Callable, Iterable

import pandas as pd

from evalcore.analysis.columns import Column, leading
from evalcore.analysis.cost import costs
from evalcore.data.kind import kind_of
from evalcore.report import breakdowns
from evalcore.report.exports.csv import frame_csv
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import Reading


def _csv(sheet: Sheet, reading: Reading, frames: Callable[[Column], Iterable[pd.DataFrame]], header: str) -> str:
    predicted, found = {score.column for score in sheet.shown(reading.scores) if score.rows}, []
    for column in leading([column for column in sheet.columns if column.title in predicted]).values():
        for frame in frames(column):
            marks = {
                row.name: row.figures[column.title].marks for row in sheet.table.rows if column.title in row.figures
            }
            notes = ["; ".join(map(str, marks[recipe])) for recipe in frame["recipe"]]
            found.append(frame.assign(task=sheet.task_title(column), split=column.split, notes=notes))
    first = header.split(",")
    whole = pd.concat(found) if found else pd.DataFrame(columns=first)
    return frame_csv(whole[[*first, *whole.columns.drop(first)]], None if sheet.decimals is None else sheet.number)


def to_cost(sheet: Sheet, reading: Reading) -> str:
    return _csv(sheet, reading, lambda column: [costs(sheet.table, reading.runs, column)], "task,recipe")


def to_classes(sheet: Sheet, reading: Reading) -> str:
    def frames(column: Column) -> list[pd.DataFrame]:
        return [breakdowns.classes(sheet, reading, column)] if kind_of(column.task).has_classes else []

    return _csv(sheet, reading, frames, "task,class,recipe")


def to_slices(sheet: Sheet, reading: Reading) -> str:
    def frames(column: Column) -> Iterable[pd.DataFrame]:
        for name in breakdowns.column_names(reading, column):
            metric = breakdowns.slice_metric(reading, column)
            yield breakdowns.slices(sheet, reading, column, name).assign(by=name, metric=metric)

    return _csv(sheet, reading, frames, "task,by,group,recipe")
