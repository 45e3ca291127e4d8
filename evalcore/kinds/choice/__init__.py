"""Multiple choice. A row has the context in `text`, the question in `text2`, the `options`, and the right one's index
in `label`."""

import re
import string
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.kinds.choice.columns import read_options, right_options
from evalcore.kinds.choice.files import choice_frame, read_choices
from evalcore.kinds.classification.metrics import accuracy
from evalcore.kinds.classification.single_label import SingleLabel
from evalcore.tasks.catalogue import Folder
from evalcore.tasks.kind import Metric, Splits
from evalcore.tasks.own.columns import CONTEXTS, LABELS, OPTION_LISTS, TEXTS, first_column, read_texts
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.tables import RawTable, plain

_OPTION = re.compile(r"(option|choice|ending)([a-h]|\d)")


class Choice(SingleLabel):
    metrics = {"accuracy": Metric("accuracy", accuracy)}
    context_column = "text"
    roles = {"text": "Context", "text2": "Question", "label": "Right option", "options": "Options"}
    required_roles = ("text", "label", "options")
    settings, max_length = ("label_smoothing",), 512
    also_scores = ("AutoModelForMultipleChoice",)

    def read_file(self, path: Path, layout: Folder) -> pd.DataFrame:
        return read_choices(path, self.task)

    def read_hub(self, rows: Any, columns: Sequence[str], source: str) -> pd.DataFrame:
        placed = ((f"{source}, row {number}", row) for number, row in enumerate(rows.to_list(), start=1))
        return choice_frame(placed, self.task, source)

    @classmethod
    def recognises_columns(cls, table: RawTable, given: OwnData) -> bool:
        return bool(cls.guess_columns(table, given).options)

    @classmethod
    def guess_columns(cls, table: RawTable, given: OwnData) -> OwnData:
        listed = first_column(table, OPTION_LISTS)
        each = sorted((name for name in table.columns if _OPTION.fullmatch(plain(name))), key=plain)
        text = given.text or first_column(table, (*CONTEXTS, *TEXTS, "premise", "ctx", "startphrase", "question"))
        return given.changed(
            text=text,
            text2=given.text2 or first_column(table, ("question",), (text,)),
            label=given.label or first_column(table, LABELS, (given.text, given.text2)),
            options=given.options or ((listed,) if listed else tuple(each)),
        )

    @classmethod
    def unlabelled_marks(cls, counts: Mapping[str, int], columns: OwnData) -> dict[str, bool]:
        are_places = all(len(label) == 1 for label in counts.keys() - {"-1", ""})  # and not the options themselves
        return ({"-1": True} if are_places else {}) | ({"": True} if columns.is_hub else {})

    @classmethod
    def read_rows(cls, table: RawTable, columns: OwnData) -> pd.DataFrame:
        rows = pd.DataFrame({"text2": ""} | dict(read_texts(table, columns).items()))
        options = read_options(table, [table.need(name) for name in columns.options])
        return rows.assign(options=options, label=right_options(table, table.need(columns.label or ""), options))

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: OwnData) -> dict[str, Any]:
        count = len(splits["train"]["options"][0])
        for split, rows in splits.items():
            if len(rows["options"][0]) != count:
                raise EvalcoreError(f"{tables[split].source} has other than the training rows' {count} options.")
        return {"labels": tuple(string.ascii_uppercase[:count]), "zero_shot": "choice"}

    def read_inputs(self, table: RawTable, columns: OwnData) -> pd.DataFrame:
        options = read_options(table, [table.need(name) for name in columns.options])
        if len(options[0]) != len(self.task.labels):
            raise EvalcoreError(f"{table.source} has other than the training rows' {len(self.task.labels)} options.")
        return pd.DataFrame({"text2": ""} | dict(read_texts(table, columns).items())).assign(options=options, label=0)

    @property
    def sequences_per_example(self) -> int:
        return len(self.task.labels)

    def card_paragraphs(self, example: pd.Series, said: list[tuple[pd.Series, str]]) -> list[str]:
        options = zip(self.task.labels, example["options"], strict=True)
        return [*super().card_paragraphs(example, said), *(f"{letter}. {escape(text)}" for letter, text in options)]
