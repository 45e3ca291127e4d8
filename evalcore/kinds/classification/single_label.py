"""What classification and choice share: an answer is one of the task's labels, stored as its index."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind import Kind
from evalcore.data.kind_display import KindDisplay
from evalcore.data.kind_reader import KindReader
from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable
from evalcore.data.task import Task
from evalcore.data.user.columns import sample_values
from evalcore.errors import EvalcoreError, Message, suggest_name


def plain_label(name: str) -> str:
    return re.sub(r"(?<=.)[\s_-]+", " ", name.strip().lower())


def match_outputs(head: Sequence[str], renamed: Mapping[str, str] | None, task: Task) -> list[int]:
    """For each of the task's labels, return the output of a trained head that has the same name."""
    labels, renamed = task.labels, renamed or {}
    if unknown := sorted(renamed.keys() - set(head)):
        raise EvalcoreError(
            Message(
                "{head_labels} names '{}', which its head does not have. {}", unknown[0], suggest_name(unknown[0], head)
            )
        )
    names = [plain_label(values.class_name(renamed.get(name, name))) for name in head]
    wanted = [plain_label(values.class_name(label)) for label in labels]
    if sorted(names) != sorted(wanted):
        example = ", ".join(f"{output}: {label}" for output, label in zip(head, labels, strict=True))
        raise EvalcoreError(
            Message(
                "its head's labels ({}) do not say which is which of {}'s ({}). Match them yourself, "
                "in the form {head_labels}: {{{}}}",
                ", ".join(head),
                task.title,
                ", ".join(labels),
                example,
            )
        )
    return [names.index(label) for label in wanted]


def label_indices(task: Task, found: set[str], table: RawTable) -> dict[str, int]:
    """Map each predicted value to the index of a class, by its name or by the source's id."""
    names = {plain_label(label): index for index, label in enumerate(task.labels)}
    names |= {values.class_name(label): index for index, label in enumerate(task.labels)}
    places = {label: names.get(label, names.get(plain_label(label))) for label in found}
    by_name = {label: place for label, place in places.items() if place is not None}
    source, has_numbers = task.source_labels, any(map(str.isdecimal, task.labels))
    # A column of true labels in the same file is checked against the task's, which proves the order.
    if source is None or (not source and not has_numbers and _has_true_ids(table)):
        source = task.labels
    ids = {str(number): task.labels.index(label) for number, label in enumerate(source) if label in task.labels}
    by_id = {label: ids[label] for label in found if label in ids}
    if by_name.keys() == by_id.keys() == found and by_name != by_id:
        raise EvalcoreError(
            Message(
                "{}: its numbers could be the names of {}'s classes or their ids. Give the classes names "
                "that are not numbers, with `{label_names}`.",
                table.source,
                task.title,
            )
        )
    if not (source or has_numbers) and any(map(str.isdecimal, found)):
        raise EvalcoreError(
            Message(
                "{} has classes as numbers, and the data of {} as names. Say what 0, 1 … stand for, "
                "as in `{label_names}: [{}]`.",
                table.source,
                task.title,
                ", ".join(task.spelt_labels[:30]),
            )
        )
    return by_id if by_id.keys() == found else by_name if has_numbers else by_id | by_name


def _has_true_ids(table: RawTable) -> bool:
    column = table.find("label")
    return bool(column) and all(values.parse_number(text) is not None for text in sample_values(table, column or ""))


class SingleLabel(Kind):
    has_one_class = True


class SingleLabelReader(KindReader):
    def parse_label(self, text: str) -> int:
        if (label := self._ids.get(plain_label(text))) is None:
            raise ValueError("one of " + ", ".join(f"{name} ({index})" for index, name in enumerate(self.task.labels)))
        return label

    def read_predictions(self, table: RawTable, column: str) -> list[int]:
        names = values.class_names(table, column)
        places = label_indices(self.task, set(names), table)
        for index, name in enumerate(names):
            if name not in places:
                raise EvalcoreError(
                    f"{table.where(index)}: '{name[:40]}' is not one of {', '.join(self.task.spelt_labels[:30])}."
                )
        return [places[name] for name in names]

    @cached_property
    def _ids(self) -> dict[str, int]:
        """Map each spelling of a class to its id: its name, `1` and `1.0`."""
        numbers = {f"{index}{end}": index for index in range(len(self.task.labels)) for end in ("", ".0", ",0")}
        names = {plain_label(name): index for index, name in enumerate(self.task.labels)}
        # Where classes are named by numbers, an id would be mistaken for a name.
        return names if any(name.isdecimal() for name in names) else numbers | names


class SingleLabelDisplay(KindDisplay):
    def written_answers(self, answers: pd.Series) -> list[str]:
        return list(map(self.task.spelt_labels.__getitem__, answers))

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return {name: int((rows["label"] == index).sum()) for index, name in enumerate(self.task.spelt_labels)}

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return np.array(self.task.spelt_labels)[labels]

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(
            **{name: self.written_answers(rows[name]) for name in ("label", "prediction") if name in rows}
        )

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        return self.task.spelling(self.task.labels[int(answer)])
