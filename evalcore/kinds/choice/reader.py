"""Read the options of a user's table, and which of them is right."""

import re
import string
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.data.catalogue import FolderSource
from evalcore.data.kind_reader import Splits
from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, normalise_name
from evalcore.data.task import Task
from evalcore.data.user.columns import CONTEXTS, LABELS, OPTION_LISTS, TEXTS, first_column, read_texts, sample_values
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.kinds.choice.files import choice_frame, read_choices
from evalcore.kinds.classification.single_label import SingleLabelReader

_OPTION = re.compile(r"(option|choice|ending|answer|opt|op|sol)([a-h]|\d)")
_ANSWERS = ("answer_idx", "answerKey", "correct_answer", "correct_option", "cop")
_TEXTS = (*CONTEXTS, *TEXTS, "premise", "ctx", "startphrase", "question", "question_stem", "prompt", "goal")


def _keyed(cell: Any) -> dict[str, Any] | None:
    """Return options that come with their own letters or numbers, by those."""
    if (
        isinstance(cell, list)
        and cell
        and all(isinstance(one, dict) and {"label", "text"} <= one.keys() for one in cell)
    ):
        return {str(one["label"]): one["text"] for one in cell}
    if not isinstance(cell, dict):
        return None
    if "text" not in cell:
        return {str(key): cell[key] for key in sorted(cell, key=str) if cell[key] is not None}
    is_listed = isinstance(cell.get("label"), list) and isinstance(cell["text"], list)
    return dict(zip(map(str, cell["label"]), cell["text"], strict=False)) if is_listed else None


def _lettered_columns(table: RawTable) -> list[str]:
    """Return the columns A, B, C and so on, as MMLU has them, if the answers are their letters."""
    columns = list(takewhile(table.find, string.ascii_uppercase))
    label = first_column(table, (*_ANSWERS, *LABELS))
    answers = set(map(str.upper, map(str.strip, sample_values(table, label)))) if label else None
    fits = answers <= {*columns, *map(str, range(len(columns) + 1))} if answers else bool(table.find("question"))
    return list(map(table.require_column, columns)) if columns[2:] and fits else []


def read_options(table: RawTable, columns: list[str]) -> list[list[str]]:
    if len(columns) > 1:
        return [list(row) for row in zip(*(values.read_strings(table, name) for name in columns), strict=True)]
    options: list[list[str]] = []
    for index, given in enumerate(map(values.parse_nested, values.filled_values(table, columns[0]))):
        keyed = _keyed(given)
        given = list(keyed.values()) if keyed else given.get("text") if isinstance(given, dict) else given
        if not isinstance(given, list) or not 2 <= len(given) <= 26:
            raise EvalcoreError(f'{table.where(index)}: the options must be a list of 2 to 26, as in ["a", "b"].')
        if options and len(given) != len(options[0]):
            raise EvalcoreError(
                f"{table.where(index)}: {len(given)} options, where the first row has {len(options[0])}."
            )
        options.append([values.as_text(option).strip() for option in given])
    return options


def right_options(table: RawTable, column: str, options: list[list[str]], option_columns: list[str]) -> list[int]:
    """Return the index of each right option. Every row must use letters, numbers from 0 or from 1, or option texts."""
    names = [values.class_name(text) for text in values.read_strings(table, column)]
    keyed = [_keyed(values.parse_nested(cell)) for cell in table.columns[option_columns[0]]]
    keys = [list(map(values.class_name, row or ())) for row in keyed]
    if all(name in row for name, row in zip(names, keys, strict=True)):  # Each row says what its options are called.
        return [row.index(name) for name, row in zip(names, keys, strict=True)]
    count = len(options[0])
    spellings = {
        "letters": [list(string.ascii_lowercase[:count])] * len(names),
        "numbers from 0": [list(map(str, range(count)))] * len(names),
        "numbers from 1": [list(map(str, range(1, count + 1)))] * len(names),
        "the options' texts": [list(map(values.class_name, row)) for row in options],
    }
    readings = {
        way: [row.index(name) if name in row else -1 for name, row in zip(names, spelt, strict=True)]
        for way, spelt in spellings.items()
    }
    whole = {way: reading for way, reading in readings.items() if -1 not in reading}
    if len(set(map(tuple, whole.values()))) > 1:
        raise EvalcoreError(
            f"{table.source}: '{column}' could hold {' or '.join(whole)}. Write the letters A, B, … in it."
        )
    way, reading = min(readings.items(), key=lambda pair: pair[1].count(-1))
    if -1 in reading:
        index = reading.index(-1)
        raise EvalcoreError(f"{table.where(index)}: '{names[index][:40]}' names no option, where other rows use {way}.")
    return reading


class Reader(SingleLabelReader):
    def read_file(self, path: Path, layout: FolderSource) -> pd.DataFrame:
        return read_choices(path, self.task)

    def read_hub(self, rows: Any, columns: Sequence[str], source: str) -> pd.DataFrame:
        placed = ((f"{source}, row {number}", row) for number, row in enumerate(rows.to_list(), start=1))
        return choice_frame(placed, self.task, source)

    @classmethod
    def recognises_columns(cls, table: RawTable, given: DatasetConfig) -> bool:
        return bool(cls.guess_columns(table, given).options)

    @classmethod
    def guess_columns(cls, table: RawTable, given: DatasetConfig) -> DatasetConfig:
        listed = first_column(table, OPTION_LISTS)
        each = sorted((name for name in table.columns if _OPTION.fullmatch(normalise_name(name))), key=normalise_name)
        each = each if each[1:] else _lettered_columns(table)
        text = given.text or first_column(table, _TEXTS)
        return given.changed(
            text=text,
            text2=given.text2 or first_column(table, ("question",), (text,)),
            label=given.label or first_column(table, (*_ANSWERS, *LABELS), (given.text, given.text2)),
            options=given.options or ((listed,) if listed else tuple(each)),
        )

    @classmethod
    def placeholder_labels(cls, counts: Mapping[str, int], columns: DatasetConfig) -> dict[str, bool]:
        are_places = all(len(label) == 1 for label in counts.keys() - {"-1", ""})  # rather than the options' texts
        return ({"-1": True} if are_places else {}) | ({"": True} if columns.is_hub else {})

    @classmethod
    def read_rows(cls, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        rows = pd.DataFrame({"text2": ""} | dict(read_texts(table, columns).items()))
        names = list(map(table.require_column, columns.options))
        options = read_options(table, names)
        label = table.require_column(columns.label or "")
        return rows.assign(options=options, label=right_options(table, label, options, names))

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: DatasetConfig) -> dict[str, Any]:
        count = len(splits["train"]["options"][0])
        for split, rows in splits.items():
            if len(rows["options"][0]) != count:
                raise EvalcoreError(f"{tables[split].source} does not have {count} options, as the training rows do.")
        return {"labels": tuple(string.ascii_uppercase[:count]), "zero_shot": "choice"}

    def fit_evaluation_set(
        self, rows: pd.DataFrame, table: RawTable, renamed: Mapping[str, str]
    ) -> tuple[Task, pd.DataFrame]:
        if len(rows["options"][0]) != len(self.task.labels):
            raise EvalcoreError(f"it does not have {len(self.task.labels)} options, as the training rows do.")
        return super().fit_evaluation_set(rows, table, renamed)

    def read_inputs(self, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        options = read_options(table, [table.require_column(name) for name in columns.options])
        if len(options[0]) != len(self.task.labels):
            raise EvalcoreError(
                f"{table.source} does not have {len(self.task.labels)} options, as the training rows do."
            )
        return pd.DataFrame({"text2": ""} | dict(read_texts(table, columns).items())).assign(options=options, label=0)
