"""Read predictions that another tool made, and put each beside its row."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalcore.data.imported import harness_samples
from evalcore.data.imported.joining import ADD_AN_INDEX, ScoredRows, join
from evalcore.data.imported.prediction_formats import prediction_names, read_prediction_file
from evalcore.data.kind import kind_of
from evalcore.data.kind_reader import reader_of
from evalcore.data.kind_scorer import KEPT_COLUMNS
from evalcore.data.readers.tables import RawTable
from evalcore.data.task import Task
from evalcore.data.user.columns import first_column
from evalcore.errors import EvalcoreError, Message

_GOLD = ("gold", "gold_label", "true_label", "y_true", "ground_truth")


class JoinedPredictions(NamedTuple):
    frame: pd.DataFrame
    """A `prediction` for each row of the split, in its order."""
    by: list[str]
    """The columns by which they were joined, if any."""
    has_further_rows: bool
    """Whether the file also has predictions for rows that are not in the split."""


def read_predictions(path: Path, task: Task, split: ScoredRows) -> JoinedPredictions:
    kind = kind_of(task)
    reader = reader_of(task)
    rows = split.rows
    table = read_prediction_file(path, task, split)
    has_further_rows = len(table.places) > len(rows)
    logits = None
    if harness_samples.are_samples(table):
        predicted = harness_samples.read_predictions(table, kind, rows)
        by = ["doc_id"]
    else:
        table, column = _with_named_columns(table, task, split)
        has_gold = kind.has_one_class and column != "label" and "label" in table.columns
        order, by = join(table, column, split, _gold_classes(table, task) if has_gold else None)
        table = table.rows(order)
        predicted = reader.read_predictions(table, column)
        logits = reader.read_logits(table)
        if logits is not None and np.mean(logits.argmax(axis=1) == predicted) < 1 / len(task.labels):
            raise EvalcoreError(f"{table.source}: its probabilities contradict '{column}'. Are the classes mixed up?")
        differing = reader.differing_rows(table, rows, predicted)
        if differing.any():
            raise EvalcoreError(
                f"{table.where(int(differing.argmax()))}: its label or its words are not those of the split's row. "
                f"Is the order the same? {ADD_AN_INDEX}"
            )
    kept = {name: rows[name].tolist() for name in ("label", kind.gold_column, *KEPT_COLUMNS) if name in rows}
    kept |= {} if logits is None else {"logits": list(logits)}
    return JoinedPredictions(
        pd.DataFrame({"prediction": predicted}).assign(row=rows.index, **kept), by, has_further_rows
    )


def _gold_classes(table: RawTable, task: Task) -> list[Any] | None:
    try:
        return reader_of(task).read_predictions(table, "label")
    except EvalcoreError:  # The file may have further rows, with other labels. Those that are joined are checked.
        return None


def _with_named_columns(table: RawTable, task: Task, split: ScoredRows) -> tuple[RawTable, str]:
    """Find the column of predictions, and call any column of true labels `label`."""
    kind = kind_of(task)
    own_label = split.columns.get("label") or "label"
    names = prediction_names(split)
    if not first_column(table, names):
        table = reader_of(task).predictions_column(table)
    column = first_column(table, (*names, *kind.prediction_columns))
    if not column:
        return _with_labels_as_predictions(table, task, first_column(table, (own_label, "label"))), "prediction"
    gold = first_column(table, ("label", own_label, *_GOLD), [column])
    if gold and "words" not in split.rows:  # A tagger's file is checked by its words, or by their number.
        table = replace(table, columns=table.columns | {"label": table.columns[gold]})
    return table, column


def _with_labels_as_predictions(table: RawTable, task: Task, label: str | None) -> RawTable:
    """Accept the `label` and `score` that transformers' pipeline gives. Any other labels may be the true ones."""
    if label == "label" and table.find("score") and kind_of(task).has_one_class:
        answers = [re.sub(r"^LABEL_(?=\d+$)", "", str(cell)) for cell in table.columns[label]]
        others = {name: cells for name, cells in table.columns.items() if name != label}
        return replace(table, columns=others | {"prediction": answers})
    if first_column(table, ("probabilities", "probs", "logits")) and kind_of(task).has_one_class:
        raise EvalcoreError(
            Message(
                "{} has a number for each class, and nothing says which is which. Give the data `{label_names}` in "
                "their order, such as [{}].",
                table.source,
                ", ".join(task.spelt_labels[:30]),
            )
        )
    hint = f"If '{label}' holds the predictions" if label else "Whichever holds them"
    raise EvalcoreError(
        f"{table.source} has no column 'prediction'. {hint}, name it so. It has: {', '.join(list(table.columns)[:30])}."
    )
