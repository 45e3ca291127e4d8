"""Read predictions that another tool made."""

from pathlib import Path

import numpy as np
import pandas as pd

from evalcore.data.dataset import Dataset
from evalcore.data.imported import harness_samples
from evalcore.data.kind import kind_of
from evalcore.data.kind_reader import reader_of
from evalcore.data.kind_scorer import KEPT_COLUMNS
from evalcore.data.readers import values
from evalcore.data.readers.files import read_table
from evalcore.data.readers.tables import RawTable
from evalcore.data.task import Task
from evalcore.data.user.columns import TEXTS, first_column, is_id
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.examples import as_sentences
from evalcore.errors import EvalcoreError

_PREDICTIONS = ("prediction", "predictions", "pred", "predicted", "predicted_label", "prediction_text")
_PLACES = ("index", "idx", "row")


def read_file(path: Path, task: Task) -> RawTable:
    table = read_table(path, (*_PREDICTIONS, *_PLACES))
    columns = DatasetConfig(train=str(path), kind=task.kind, label=first_column(table, _PREDICTIONS))
    return as_sentences(table, columns) or table


def split_by_length(path: Path, data: Dataset) -> str:
    """Choose the split of a file whose path names none: the main split, unless only the test split has as many rows."""
    main = data.task.main_split
    if data.rows.get("test") in (None, data.rows[main]):
        return main
    return "test" if len(read_file(path, data.task).places) == data.rows["test"] else main


def read_predictions(path: Path, task: Task, rows: pd.DataFrame, others: pd.DataFrame | None = None) -> pd.DataFrame:
    """Read a `prediction` for each row of a split. `others` has the split's columns that no model sees, such as ids."""
    kind = kind_of(task)
    table = read_file(path, task)
    logits = None
    if harness_samples.are_samples(table):
        predicted = harness_samples.read_predictions(table, kind, rows)
    else:
        table = table if first_column(table, _PREDICTIONS) else reader_of(task).predictions_column(table)
        column = first_column(table, (*_PREDICTIONS, *kind.prediction_columns)) or table.require_column("prediction")
        table = table.rows(_order(table, column, rows, pd.DataFrame() if others is None else others))
        predicted = reader_of(task).read_predictions(table, column)
        logits = reader_of(task).read_logits(table)
        if logits is not None and np.mean(logits.argmax(axis=1) == predicted) < 1 / len(task.labels):
            raise EvalcoreError(f"{table.source}: its probabilities contradict '{column}'. Are the classes mixed up?")
        differing = reader_of(task).differing_rows(table, rows, predicted)
        if differing.any():
            raise EvalcoreError(
                f"{table.where(int(differing.argmax()))}: its label or its words are not those of the split's row. "
                "Is the order the same?"
            )
    kept = {name: rows[name].tolist() for name in ("label", kind.gold_column, *KEPT_COLUMNS) if name in rows}
    kept |= {} if logits is None else {"logits": list(logits)}
    return pd.DataFrame({"prediction": predicted}).assign(row=rows.index, **kept)


def _order(table: RawTable, predictions: str, rows: pd.DataFrame, others: pd.DataFrame) -> list[int]:
    """Match the file's rows to the split's: by a shared id, by `index`, by the text, or else in order."""
    shared = {name: column for name in others if (column := table.find(name)) and column != predictions}
    given = {name: list(map(values.short_text, table.columns[column])) for name, column in shared.items()}
    ids = [name for name in shared if is_id(name) and others[name].is_unique]
    for name in ids:
        order = _matched(given[name], others[name].tolist(), may_have_more=len(set(given[name])) > len(rows))
        if order:
            return order
    place = first_column(table, _PLACES)
    unmatched = [name for name in ids if shared[name] != place]
    if unmatched:
        lacking = sorted(set(others[unmatched[0]]) - set(given[unmatched[0]]))
        problem = f"has no row with the {unmatched[0]} '{lacking[0]}'" if lacking else f"repeats a {unmatched[0]}"
        raise EvalcoreError(f"{table.source} {problem}. It needs one prediction for each row of the split.")
    if len(table.places) != len(rows):
        raise EvalcoreError(
            f"{table.source} has {len(table.places):,} predictions, and that split has {len(rows):,} rows."
        )
    if place:
        places = values.read_numbers(table, place)
        by_place = np.argsort(places)
        if not np.array_equal(np.array(places)[by_place], np.arange(len(rows))):
            raise EvalcoreError(f"{table.source}: '{place}' must have each number from 0 to {len(rows) - 1} once.")
        return by_place.tolist()
    keys = [(given[name], others[name].tolist()) for name in shared if others[name].is_unique and name != "column 1"]
    if "text2" not in rows:
        texts = [table.columns[column] for name in TEXTS if (column := table.find(name))]
        keys += [([values.as_text(text).strip() for text in column], rows["text"].tolist()) for column in texts]
    order = next(filter(None, (_matched(*pair) for pair in keys)), None)
    if order:
        return order
    for name in filter(is_id, shared):
        if given[name] != others[name].tolist():
            raise EvalcoreError(
                f"{table.source} is not in the order of the split, by its '{name}', which several rows share. Add a "
                "column `index` with each row's place in the split, from 0."
            )
    return list(range(len(rows)))


def _matched(given: list[str], wanted: list[str], may_have_more: bool = False) -> list[int] | None:
    """Return the index in `given` of each value in `wanted`. Equal values are matched in order."""
    places: dict[str, list[int]] = {}
    for place, value in reversed(list(enumerate(given))):
        places.setdefault(value, []).append(place)
    order = [places[value].pop() for value in wanted if places.get(value)]
    is_whole = len(order) == len(wanted) and not any(places[value] for value in wanted)
    return order if is_whole and (may_have_more or len(given) == len(wanted)) else None
