"""How a kind of task is read: from a built-in task's files, a user's files, or a file of predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from evalcore.data.catalogue import FolderSource
from evalcore.data.kind import KindPart, kind_module
from evalcore.data.readers.tables import RawTable
from evalcore.data.readers.tsv import read_columns
from evalcore.data.task import Task
from evalcore.data.user.columns import guess_texts, read_texts
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note

Splits: TypeAlias = dict[str, pd.DataFrame]


class KindReader(KindPart):
    def read_file(self, path: Path, layout: FolderSource) -> pd.DataFrame:
        (*texts, labels), lines = read_columns(path, layout.columns, layout.header, layout.language)
        for name, column in zip(layout.columns, texts, strict=False):
            if not any(column):  # A single empty text is allowed. QQP has some.
                raise EvalcoreError(f"{path}: the column {name} is empty.")
        return self._frame(texts, labels, lines, str(path))

    def read_hub(self, rows: Any, columns: Sequence[str], source: str) -> pd.DataFrame:
        *texts, labels = map(rows.to_dict().__getitem__, columns)
        if any(text is None for column in texts for text in column):
            raise EvalcoreError(f"{source} has a row without text.")
        # The hub stores scores as float32. Six decimals give back the published figure, as read from a folder.
        labels = [f"{label:.6f}" if self.kind.is_continuous else str(label) for label in labels]
        return self._frame(texts, labels, range(1, len(labels) + 1), source)

    def _frame(self, texts: list[list[str]], labels: list[str], lines: Sequence[int], source: str) -> pd.DataFrame:
        parsed = []
        for label, line in zip(labels, lines, strict=True):
            try:
                parsed.append(self.parse_label(label))
            except ValueError as error:
                raise EvalcoreError(f"{source}, line {line}: the label '{label[:40]}' is not {error}.") from None
        return pd.DataFrame(dict(zip(("text", "text2"), texts, strict=False))).assign(label=parsed)

    def parse_label(self, text: str) -> float:
        """Parse one label of a built-in task. Raise a ValueError that says what it should have been."""
        raise NotImplementedError

    @classmethod
    def recognises_columns(cls, table: RawTable, given: DatasetConfig) -> bool:
        return False

    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        """Return whether the labels look like this kind's. Called only if no kind recognised the columns."""
        return False

    @classmethod
    def guess_columns(cls, table: RawTable, given: DatasetConfig) -> DatasetConfig:
        return guess_texts(table, given)

    @classmethod
    def placeholder_labels(cls, counts: Mapping[str, int], columns: DatasetConfig) -> dict[str, bool]:
        """Return the labels that may mean "unlabelled", each with whether that is certain."""
        return {}

    @classmethod
    def read_rows(cls, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        raise NotImplementedError

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: DatasetConfig) -> dict[str, Any]:
        """Return the fields of the task that follow from its rows. This may replace labels by ids in `splits`.

        Beside the task's splits, these have the training files of its recipes, whose names start with `train` too.
        """
        return {}

    def fit_evaluation_set(
        self, rows: pd.DataFrame, table: RawTable, renamed: Mapping[str, str]
    ) -> tuple[Task, pd.DataFrame]:
        """Return the schema and the rows of another set for this task's models. `rows` come from `read_rows`."""
        if renamed:
            raise EvalcoreError(Message("`{labels}` is for classes, and this is a {} task.", self.task.kind))
        return self.task, rows

    def warnings(self, rows: pd.DataFrame, table: RawTable) -> list[Note]:
        return []

    def strata(self, labels: pd.Series) -> pd.Series:
        """Return the stratum of each row, for cutting a stratified validation split."""
        return labels

    def read_inputs(self, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        """Like `read_rows`, for a file without labels. Every row gets a placeholder label."""
        return read_texts(table, columns).assign(label=0)

    def read_predictions(self, table: RawTable, column: str) -> list[Any]:
        raise NotImplementedError

    def read_logits(self, table: RawTable) -> np.ndarray | None:
        """Return [rows, classes] logits, if a file of predictions has probabilities."""
        return None

    def predictions_column(self, table: RawTable) -> RawTable:
        """Return the table with one `prediction` column, for a kind whose predictions may come in several columns."""
        return table

    def differing_rows(self, table: RawTable, rows: pd.DataFrame, predicted: list[Any]) -> np.ndarray:
        """Return a [rows] mask of where a predictions file is about another example than the split's."""
        if self.kind.gold_column != "label" or not (gold := table.find("label")):
            return np.zeros(len(rows), bool)
        return ~np.isclose(self.read_predictions(table, gold), rows["label"], atol=1e-3)


def reader_named(kind: str) -> type[KindReader]:
    return kind_module(kind, "reader").Reader


def reader_of(task: Task) -> KindReader:
    return reader_named(task.kind)(task)
