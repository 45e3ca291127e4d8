"""Read the labels of each row, from lists, separated values, or one column for each label."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind_reader import KindReader, Splits
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.data.task import Task
from evalcore.data.user.columns import LABELS, first_column, guess_texts, read_texts, sample_values
from evalcore.data.user.config import AmbiguousDataError, DatasetConfig
from evalcore.errors import EvalcoreError, Message
from evalcore.kinds.classification.labels import find_label_separator, kept_as_written, require_clear_spellings
from evalcore.kinds.classification.reader import MAX_CLASSES, unknown_label
from evalcore.kinds.classification.single_label import has_true_ids, label_indices
from evalcore.notes import Note

_YES = {"1", "true", "yes"}
_NO = {"0", "false", "no"}
_MAX_LABELS = 5000
_BRACKETED = re.compile(r"\s*[\[({](.*)[\])}]\s*", re.DOTALL)


def is_indicator(table: RawTable, column: str) -> bool:
    found = set(map(values.class_name, set(sample_values(table, column))))
    return bool(found) and found <= _YES | _NO


def holds_several(table: RawTable, column: str) -> bool:
    cells = table.columns[column][:5000]
    if any(isinstance(cell, list | dict) for cell in cells):
        return True
    texts = set(sample_values(table, column))
    if texts and all(map(_BRACKETED.fullmatch, texts)):
        return any(len(_items(text, "")) != 1 for text in texts)
    # 3,5 may be a score.
    return bool(_separator(texts)) and any(
        values.parse_number(text) is None for text in texts if re.search("[,;|# ]", text)
    )


def _separator(texts: set[str]) -> str:
    """Find a separator whose parts also occur alone. In a class such as `Arts, Music`, they do not."""
    alone = set(map(values.class_name, texts))
    for separator in ",;|# ":
        split = [parts for text in texts if len(parts := text.strip().split(separator)) > 1 and all(parts)]
        if split:
            known = [values.class_name(part) in alone for parts in split for part in parts]
            return separator if sum(known) >= 0.8 * len(known) else ""
    return ""


def _items(cell: Any, separator: str) -> list[str]:
    cell = values.parse_nested(cell)
    if isinstance(cell, list | set):
        items = [values.as_text(item) for item in cell if not is_blank(item)]
    elif is_blank(cell):
        items = []
    elif inner := _BRACKETED.fullmatch(text := values.as_text(cell)):
        quoted = [item for _, item in re.findall(r"""(['"])(.*?)\1""", inner[1])]
        items = quoted or re.split("," if "," in text else r"\s", inner[1])
    else:
        items = text.split(separator) if separator else re.split(r"[,;|]|(?<=\w)#(?=\w)", text)
    return [item.strip() for item in items if item.strip()]


def listed_labels(table: RawTable, column: str, separator: str | None = None) -> list[list[str]]:
    """Read lists or separated values. Lists of 0 and 1 that all have the same length are indicators."""
    cells = list(map(values.parse_nested, table.columns[column]))
    for index, cell in enumerate(cells):
        if isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(i, list | dict) for i in cell)):
            raise _unreadable(table, column, index)
    texts = {cell for cell in cells if isinstance(cell, str)}
    between = separator or _separator(texts)
    rows = [_items(cell, between) for cell in cells]
    names = {item: values.class_name(item) for item in {item for row in rows for item in row}}
    if len(set(map(len, rows))) == 1 and len(rows[0]) > 1 and set(names.values()) <= _YES | _NO:
        return [[str(index) for index, item in enumerate(row) if names[item] in _YES] for row in rows]
    for index, row in enumerate(rows):  # probabilities or counts, or each annotator's vote
        is_votes = len(set(row)) < len(row) and len(row) == len(rows[0]) == len(rows[-1])
        if is_votes or any(re.fullmatch(r"0\.\d*[1-9]\d*", item) for item in row):
            raise _unreadable(table, column, index)
    separated = {item for cell, row in zip(cells, rows, strict=True) if isinstance(cell, str) for item in row}
    if not separator and len(separated) <= _MAX_LABELS:
        joined = find_label_separator(separated)
        if joined:
            raise AmbiguousDataError(
                f"{table.source}: '{joined[1][:40]}' could be several labels.",
                Message("Name the separator between them, as in `{separator}: {}`.", json.dumps(joined[0])),
                "separator",
            )
    return rows


def _unreadable(table: RawTable, column: str, index: int) -> EvalcoreError:
    return EvalcoreError(
        Message(
            "{}: '{}' is {}, which is not a class, a list of labels or a list of entities. Name "
            "another column with `{label}`, or a column for each label with `{options}`.",
            table.where(index),
            column,
            values.short_text(table.columns[column][index])[:60],
        )
    )


def indicated_labels(table: RawTable, columns: list[str]) -> list[list[str]]:
    rows: list[list[str]] = [[] for _ in table.places]
    for column in columns:
        for index, name in enumerate(values.class_names(table, column)):
            if name in _YES:
                rows[index].append(column)
            elif name not in _NO:
                raise EvalcoreError(f"{table.where(index)}: '{column}' is '{name[:40]}', where 0 or 1 is expected.")
    return rows


class Reader(KindReader):
    @classmethod
    def recognises_columns(cls, table: RawTable, given: DatasetConfig) -> bool:
        columns = _label_columns(table, given)
        return (
            not (given.label or table.label) and len(columns) > 1 and all(is_indicator(table, name) for name in columns)
        )

    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        return holds_several(table, column)

    @classmethod
    def guess_columns(cls, table: RawTable, given: DatasetConfig) -> DatasetConfig:
        if given.label and given.options:
            raise EvalcoreError(
                Message("{}: name one column with `{label}`, or a column for each label, not both.", table.source)
            )
        found = guess_texts(table, given)
        if given.options or cls.recognises_columns(table, given):
            return found.changed(label=None, options=_label_columns(table, given))
        return found

    @classmethod
    def placeholder_labels(cls, counts: Mapping[str, int], columns: DatasetConfig) -> dict[str, bool]:
        return dict.fromkeys(("-1", "-100"), True)

    @classmethod
    def read_rows(cls, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        if columns.options:
            labels = indicated_labels(table, [table.require_column(name) for name in columns.options])
        else:
            labels = listed_labels(table, table.require_column(columns.label or ""), columns.separator)
        labels = [values.apply_label_names(row, columns.label_names, table, index) for index, row in enumerate(labels)]
        return read_texts(table, columns).assign(label=labels)

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: DatasetConfig) -> dict[str, Any]:
        trained = (rows["label"] for split, rows in splits.items() if split.startswith("train"))
        written = columns.label_names or columns.options or [name for rows in trained for row in rows for name in row]
        in_any_split = {name for rows in splits.values() for row in rows["label"] for name in row}
        require_clear_spellings(in_any_split, columns, tables["train"].source)
        as_written = kept_as_written(columns)
        spellings = values.most_common_spellings(written, as_written)
        source = tuple(values.class_among(name, as_written) for name in columns.label_names or columns.options)
        labels = source or values.sort_labels(set(spellings))
        if not 2 <= len(labels) <= MAX_CLASSES:
            raise EvalcoreError(
                Message(
                    "{} has {:,} different labels, and a multilabel task takes 2 to {:,}. Name "
                    "another column with `{label}`, or another `{kind}`.",
                    tables["train"].source,
                    len(labels),
                    MAX_CLASSES,
                )
            )
        places = {label: place for place, label in enumerate(labels)}
        for split, rows in splits.items():
            rows["label"] = _in_order(rows["label"], places, labels, tables[split])
        return {"labels": labels, "source_labels": source, "spellings": spellings, "separator": columns.separator}

    def fit_evaluation_set(
        self, rows: pd.DataFrame, table: RawTable, renamed: Mapping[str, str]
    ) -> tuple[Task, pd.DataFrame]:
        places = {label: place for place, label in enumerate(self.task.labels)}
        labels = _in_order(rows["label"], places, self.task.labels, table)
        return super().fit_evaluation_set(rows.assign(label=labels), table, renamed)

    def warnings(self, rows: pd.DataFrame, table: RawTable) -> list[Note]:
        empty = np.flatnonzero(rows["label"].map(len) == 0)
        return [Note.of("rows_without_labels", place=table.where(first), count=len(empty)) for first in empty[:1]]

    def strata(self, labels: pd.Series) -> pd.Series:
        """Stratify by each row's rarest label."""
        counts = Counter(name for row in labels for name in row)
        return labels.map(lambda row: min(row, key=counts.__getitem__, default=""))

    def read_inputs(self, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        return read_texts(table, columns).assign(label=[[] for _ in table.places])

    def read_predictions(self, table: RawTable, column: str) -> list[list[str]]:
        rows = listed_labels(table, column, self.task.separator)
        as_written = self.task.labels_as_written
        names = {values.class_among(name, as_written) for name in {name for row in rows for name in row}}
        places = label_indices(self.task, names, table.source, has_true_ids(table))
        return _in_order(rows, places, self.task.labels, table)

    def predictions_column(self, table: RawTable) -> RawTable:
        """Build the predictions from one column of 0 and 1 for each label."""
        columns = {values.class_name(name): name for name in table.columns}
        if not set(self.task.labels) <= columns.keys():
            return table
        labels = indicated_labels(table, [columns[label] for label in self.task.labels])
        return replace(table, columns=table.columns | {"prediction": labels})

    def differing_rows(self, table: RawTable, rows: pd.DataFrame, predicted: list[Any]) -> np.ndarray:
        column = first_column(table, ("label", "labels"))
        if not column:
            return np.zeros(len(rows), bool)
        return ~scorer_of(self.task).is_right(rows.assign(prediction=self.read_predictions(table, column)))


def _label_columns(table: RawTable, given: DatasetConfig) -> tuple[str, ...]:
    if given.options or first_column(table, LABELS):
        return given.options
    return tuple(name for name in table.columns if name not in (given.text, given.text2) and is_indicator(table, name))


def _in_order(
    rows: Iterable[list[str]], places: Mapping[str, int], labels: Sequence[str], table: RawTable
) -> list[list[str]]:
    found = []
    for index, row in enumerate(rows):
        names = {values.class_among(name, places) for name in row}
        unknown = names - places.keys()
        if unknown:
            raise unknown_label(table, index, min(unknown), labels)
        found.append([labels[place] for place in sorted({places[name] for name in names})])
    return found
