"""Follow a column that says which split or fold each row of a file is in."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from evalcore.data.readers.tables import RawTable, normalise_name
from evalcore.data.readers.values import class_name, short_text
from evalcore.data.user.columns import NO_COLUMN
from evalcore.data.user.config import MOST_FOLDS, AmbiguousDataError, DatasetConfig
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note

_SPLIT_OF_VALUE = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev", "devel", "development"), "validation"),
    **dict.fromkeys(("eval", "evaluation"), "validation"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_NAME_OF_SPLITS = re.compile(r"(data|dataset|traintest)?(split|partition)(set|name|id|label|type)?")
_NAME_OF_FOLDS = re.compile(r"(k|cv)?fold(id|no|number)?")


def guess_split_column(table: RawTable, columns: DatasetConfig) -> str | None:
    """Return the column that the user named, or the one that names splits. If one may do so, ask."""
    if columns.split_column:
        return columns.split_column if columns.split_column == NO_COLUMN else table.require_column(columns.split_column)
    if columns.is_hub:
        return None
    taken = (columns.text, columns.text2, columns.label, columns.group, *columns.options)
    fitting = []
    doubtful = []
    for column in (column for column in table.columns if column not in taken):
        name = normalise_name(column)
        is_named_so = _NAME_OF_SPLITS.fullmatch(name) or _NAME_OF_FOLDS.fullmatch(name) or _flagged_split(column)
        if not (
            is_named_so or any(class_name(short_text(cell)) in _SPLIT_OF_VALUE for cell in table.columns[column][:50])
        ):
            continue
        splits = _splits(table, column)
        if None not in splits and "train" in splits and len(set(splits)) > 1:
            fitting.append(column)
        elif len(set(_values(table, column))) > 1 and (
            is_named_so or ({"train", None} < set(splits) and splits.count(None) < len(splits) / 2)
        ):
            doubtful.append(column)
    if len(fitting) == 1:
        return fitting[0]
    for column in fitting or doubtful:
        values = ", ".join(repr(value) for value in sorted(set(_values(table, column)))[:8])
        raise AmbiguousDataError(
            f"{table.source}: '{column}' has {values}, and may say which split or fold each row is in.",
            Message(
                "To follow it, say `{split_column}: {}`. It must then hold train, validation and test, or the numbers "
                "of folds. To ignore it, say `{split_column}: none`.",
                column,
            ),
            "split_column",
        )
    return None


def has_folds(table: RawTable, column: str | None) -> bool:
    if column is None or column == NO_COLUMN or _flagged_split(column):
        return False
    return all(map(str.isdecimal, set(_values(table, column))))


def read_folds(table: RawTable, column: str) -> np.ndarray:
    """Return each row's fold, counted from 0."""
    numbers, distinct = pd.factorize(np.array(_values(table, column), int), sort=True)
    if not 2 <= len(distinct) <= MOST_FOLDS:
        raise EvalcoreError(
            f"{table.source}: '{column}' has {len(distinct):,} folds, and 2 to {MOST_FOLDS} are allowed."
        )
    return numbers


def split_tables(tables: dict[str, RawTable], columns: DatasetConfig) -> dict[str, RawTable]:
    """Divide the training file by its split column."""
    column = columns.split_column
    table = tables["train"]
    if column is None or column == NO_COLUMN:
        return tables
    # The training file may also be named as another split's. That then means its rows of that split.
    others = {split: other for split, other in tables.items() if other.source != table.source}
    if has_folds(table, column):
        note = Note.of("fold_column", column=column, file=table.source)
        return {"train": replace(table, notes=[*table.notes, note]), **others}

    splits = _splits(table, column)
    if None in splits:
        index = splits.index(None)
        raise EvalcoreError(
            f"{table.where(index)}: its '{column}' is '{short_text(table.columns[column][index])}'. Write train, "
            "validation or test there, or remove the row."
        )
    if "train" not in splits:
        raise EvalcoreError(Message("{}: no row's '{}' is train. Say `{split_column}: none`.", table.source, column))
    parts = {}
    for split in ("train", "validation", "test"):
        if split in splits and split in others:
            raise AmbiguousDataError(
                f"{table.source} has {split} rows by its column '{column}', "
                f"and {others[split].source} is given for them.",
                Message("Leave out that file, or train on every row with `{split_column}: none`."),
                "split_column",
            )
        if split in splits:
            parts[split] = table.rows([index for index, own in enumerate(splits) if own == split])
    parts["train"] = replace(
        parts["train"], notes=[*table.notes, Note.of("split_column", column=column, file=table.source)]
    )
    return parts | others


def _values(table: RawTable, column: str) -> list[str]:
    return [class_name(short_text(cell)) for cell in table.columns[column]]


def _flagged_split(column: str) -> str | None:
    """Return the split that a column such as `is_valid` marks."""
    name = normalise_name(column)
    return _SPLIT_OF_VALUE.get(name.removeprefix("is")) if name.startswith("is") else None


def _splits(table: RawTable, column: str) -> list[str | None]:
    flagged = _flagged_split(column)
    if not flagged:
        return [_SPLIT_OF_VALUE.get(value) for value in _values(table, column)]
    by_flag: dict[bool | None, str] = {True: flagged, False: "validation" if flagged == "train" else "train"}
    return [by_flag.get(_FLAGS.get(value)) for value in _values(table, column)]
