"""Predictions that another tool made."""

from pathlib import Path

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.tasks.dataset import Dataset
from evalcore.tasks.kind import kind_of
from evalcore.tasks.own import values
from evalcore.tasks.own.columns import first_column
from evalcore.tasks.own.files import read_table
from evalcore.tasks.task import Task

_PREDICTIONS = ("prediction", "predictions", "pred", "predicted", "predicted_label", "prediction_text")
_PLACES = ("index", "idx", "row")


def split_by_length(path: Path, data: Dataset) -> str:
    """For a file whose path names no split: the main one, unless only the test split has as many rows."""
    main = data.task.main_split
    if data.rows.get("test") in (None, data.rows[main]):
        return main
    return "test" if len(read_table(path, (*_PREDICTIONS, *_PLACES)).places) == data.rows["test"] else main


def read_predictions(path: Path, task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    """A `prediction` for each of a split's rows: in their order, or by a column `index` counted from 0."""
    kind, table = kind_of(task), read_table(path, (*_PREDICTIONS, *_PLACES))
    column = first_column(table, (*_PREDICTIONS, *kind.prediction_columns)) or table.need("prediction")
    if len(table.places) != len(rows):
        raise EvalcoreError(f"{path} has {len(table.places):,} predictions, and that split has {len(rows):,} rows.")
    order = np.arange(len(rows))
    if place := first_column(table, _PLACES):
        order = np.argsort(places := values.scores(table, place))
        if not np.array_equal(np.array(places)[order], np.arange(len(rows))):
            raise EvalcoreError(f"{path}: '{place}' must have each number from 0 to {len(rows) - 1} once.")
    predicted = kind.read_predictions(table, column)
    if (differing := kind.differing_rows(table, rows.iloc[np.argsort(order)], predicted)).any():
        raise EvalcoreError(
            f"{table.where(int(differing.argmax()))}: its label or its words are not those of the split's row. "
            "Is the order the same?"
        )
    frame = pd.DataFrame({"prediction": predicted}).iloc[order].reset_index(drop=True)
    kept = {name: rows[name].tolist() for name in ("label", kind.gold_column, "part") if name in rows}
    return frame.assign(row=rows.index, **kept)
