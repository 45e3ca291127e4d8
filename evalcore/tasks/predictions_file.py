"""Predictions that another tool made."""

from pathlib import Path

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.tasks.kind import kind_of
from evalcore.tasks.own import values
from evalcore.tasks.own.tables import read_table
from evalcore.tasks.task import Task

_PREDICTIONS = ("prediction", "predictions", "pred", "predicted", "predicted_label", "prediction_text")
_PLACES = ("index", "idx", "row")


def read_predictions(path: Path, task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    """A `prediction` for each of a split's rows: in their order, or by a column `index` counted from 0."""
    kind, table = kind_of(task), read_table(path, (*_PREDICTIONS, *_PLACES))
    column = next(filter(None, map(table.find, _PREDICTIONS)), None) or table.need("prediction")
    if len(table.places) != len(rows):
        raise EvalcoreError(f"{path} has {len(table.places):,} predictions, and that split has {len(rows):,} rows.")
    order = np.arange(len(rows))
    if place := next(filter(None, map(table.find, _PLACES)), None):
        order = np.argsort(places := values.scores(table, place))
        if not np.array_equal(np.array(places)[order], np.arange(len(rows))):
            raise EvalcoreError(f"{path}: '{place}' must have each number from 0 to {len(rows) - 1} once.")
    frame = pd.DataFrame({"prediction": kind.read_predictions(table, column)}).iloc[order].reset_index(drop=True)
    # Gold labels in the file are not needed, but they show whether its rows are these rows, in this order.
    if kind.gold_column == "label" and (gold := table.find("label")):
        differing = ~np.isclose(np.array(kind.read_predictions(table, gold))[order], rows["label"], atol=1e-3)
        if differing.any():
            raise EvalcoreError(
                f"{table.where(order[differing][0])}: its label is not that of the split's row. Is the order the same?"
            )
    kept = {name: rows[name].tolist() for name in ("label", kind.gold_column, "part") if name in rows}
    return frame.assign(row=rows.index, **kept)
