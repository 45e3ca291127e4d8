"""Predictions that another tool made."""

from pathlib import Path

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.tasks.labels import label_reader, plain_label
from evalcore.tasks.own import values
from evalcore.tasks.own.tables import RawTable, is_blank, read_table
from evalcore.tasks.task import Task

_PREDICTIONS = ("prediction", "predictions", "pred", "predicted", "predicted_label", "prediction_text")
_PLACES = ("index", "idx", "row")


def read_predictions(path: Path, task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    """A `prediction` for each of a split's rows: in their order, or by a column `index` counted from 0."""
    table = read_table(path, (*_PREDICTIONS, *_PLACES))
    column = next(filter(None, map(table.find, _PREDICTIONS)), None) or table.need("prediction")
    if len(table.places) != len(rows):
        raise EvalcoreError(f"{path} has {len(table.places):,} predictions, and that split has {len(rows):,} rows.")
    order = np.arange(len(rows))
    if place := next(filter(None, map(table.find, _PLACES)), None):
        order = np.argsort(places := values.scores(table, place))
        if not np.array_equal(np.array(places)[order], np.arange(len(rows))):
            raise EvalcoreError(f"{path}: '{place}' must have each number from 0 to {len(rows) - 1} once.")
    frame = pd.DataFrame({"prediction": _column(table, column, task)}).iloc[order].reset_index(drop=True)
    # Gold labels in the file are not needed, but they show whether its rows are these rows, in this order.
    if task.kind != "span" and (gold := table.find("label")):
        differing = ~np.isclose(np.array(_column(table, gold, task))[order], rows["label"], atol=1e-3)
        for index in order[differing]:
            raise EvalcoreError(
                f"{table.where(index)}: its label is not that of the split's row. Is the order the same?"
            )
    kept = {name: rows[name].tolist() for name in ("label", "answers", "part") if name in rows}
    return frame.assign(row=rows.index, **kept)


def _column(table: RawTable, column: str, task: Task) -> list:
    if task.kind == "span":
        return ["" if is_blank(text) else values.as_text(text) for text in table.columns[column]]
    if task.kind == "regression":
        return values.scores(table, column)
    known, names = label_reader(task), values.class_names(table, column)
    for index, name in enumerate(names):
        if plain_label(name) not in known:
            raise EvalcoreError(f"{table.where(index)}: '{name[:40]}' is not one of {', '.join(task.labels[:30])}.")
    return [known[plain_label(name)] for name in names]
