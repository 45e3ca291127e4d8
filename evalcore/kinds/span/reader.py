"""Read span data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.catalogue import FolderSource
from evalcore.data.kind_reader import KindReader, Splits
from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.data.task import Task
from evalcore.data.user.columns import CONTEXTS, TEXTS, first_column, prose_column, read_texts, sample_values
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.kinds.span.files import read_answers, read_squad, span_frame
from evalcore.notes import Note

_ANSWERS = ("answers", "answer", "answer_text")
_CLASSES = {"true", "false", "yes", "no", "maybe", "0", "1"}


class Reader(KindReader):
    def read_file(self, path: Path, layout: FolderSource) -> pd.DataFrame:
        return read_squad(path, self.task)

    def read_hub(self, rows: Any, columns: Sequence[str], source: str) -> pd.DataFrame:
        *texts, answers = map(rows.to_dict().__getitem__, columns)
        questions = zip(*texts, (a["text"] for a in answers), (a["answer_start"] for a in answers), strict=True)
        return span_frame(questions, self.task, source)

    @classmethod
    def recognises_columns(cls, table: RawTable, given: DatasetConfig) -> bool:
        answers = table.find("question") and first_column(table, CONTEXTS) and first_column(table, _ANSWERS)
        if not answers or table.find("label") or given.label:
            return False
        return not set(map(values.class_name, sample_values(table, answers))) <= _CLASSES

    @classmethod
    def guess_columns(cls, table: RawTable, given: DatasetConfig) -> DatasetConfig:
        label = given.label or first_column(table, _ANSWERS, (given.text, given.text2))
        text = given.text or first_column(table, ("question", "query"))
        text2 = given.text2 or first_column(table, (*CONTEXTS, *TEXTS)) or prose_column(table, (text, label))
        return given.changed(text=text, text2=text2, label=label)

    @classmethod
    def read_rows(cls, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        rows = _read_questions(table, columns)
        column = table.require_column(columns.label or "")
        starts, answers = zip(*read_answers(table, column, rows["text2"]), strict=True)
        return rows.assign(label=starts, answers=answers)

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: DatasetConfig) -> dict[str, Any]:
        first_answers = [answers[0] for answers in splits["train"]["answers"] if answers]
        by_characters = sum(bool(values.UNSPACED.search(text)) for text in first_answers) > len(first_answers) / 10
        return {
            "metrics": ("f1", "em"),
            "unanswerable": any((rows["label"] < 0).any() for rows in splits.values()),
            "by_characters": by_characters,
            "notes": (Note.of("compared_by_characters"),) if by_characters else (),
        }

    def fit_evaluation_set(
        self, rows: pd.DataFrame, table: RawTable, renamed: Mapping[str, str]
    ) -> tuple[Task, pd.DataFrame]:
        if (rows["label"] < 0).any() and not self.task.unanswerable:
            raise EvalcoreError("it has questions without an answer, and the task's models always give one.")
        return super().fit_evaluation_set(rows, table, renamed)

    def strata(self, labels: pd.Series) -> pd.Series:
        return labels < 0

    def read_inputs(self, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        return _read_questions(table, columns).assign(label=-1, answers=[[] for _ in table.places])

    def read_predictions(self, table: RawTable, column: str) -> list[str]:
        # Simple Transformers lists its candidates, the best first.
        cells = ((cell[0] if cell else "") if isinstance(cell, list) else cell for cell in table.columns[column])
        return ["" if is_blank(text) else values.as_text(text) for text in cells]

    def differing_rows(self, table: RawTable, rows: pd.DataFrame, predicted: list[Any]) -> np.ndarray:
        """A tool may write true answers in any layout, and clean them. They must share a word with the split's."""
        if "label" not in table.columns:
            return np.zeros(len(rows), bool)
        pairs = zip(table.columns["label"], rows["answers"], strict=True)
        wanted = ((_words(given), _words(" ".join(answers))) for given, answers in pairs)
        return np.array([bool(answers) and not given & answers for given, answers in wanted])


def _words(cell: Any) -> set[str]:
    return set(re.findall(r"\w+", str(cell).casefold()))


def _read_questions(table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
    """A context may be a list of passages, which are read as one."""
    column = table.require_column(columns.text2 or "")
    contexts = [
        " ".join(cell) if isinstance(cell, list) and all(isinstance(part, str) for part in cell) else cell
        for cell in table.columns[column]
    ]
    return read_texts(replace(table, columns=table.columns | {column: contexts}), columns, strip_second=False)
