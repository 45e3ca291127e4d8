"""What classification and choice share: an answer is one of the task's labels, stored as its index."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind import NO_LABEL, NO_OUTPUT, Kind
from evalcore.data.kind_display import KindDisplay
from evalcore.data.kind_reader import KindReader
from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.data.task import Task
from evalcore.data.user.columns import first_column, sample_values
from evalcore.errors import EvalcoreError, Message, suggest_name

_EMPTY = "(empty)"
_NO_LABEL_TEXT = "(no label)"
_PROBABILITY = ("probability", "probability of", "prob", "p")


def plain_label(name: str) -> str:
    return re.sub(r"(?<=.)[\s_-]+", " ", name.strip().lower())


def match_outputs(head: Sequence[str], renamed: Mapping[str, str] | None, task: Task) -> list[int]:
    """For each of the task's labels, return the output of a trained head that has the same name."""
    labels = task.labels
    renamed = renamed or {}
    unknown = sorted(renamed.keys() - set(head))
    if unknown:
        raise EvalcoreError(
            Message(
                "{head_labels} names '{}', which its head does not have. {}", unknown[0], suggest_name(unknown[0], head)
            )
        )
    as_written = task.labels_as_written
    names = [plain_label(values.class_among(renamed.get(name, name), as_written)) for name in head]
    wanted = [plain_label(values.class_among(label, as_written)) for label in labels]
    strange = [output for output, name in zip(head, names, strict=True) if name not in wanted or names.count(name) > 1]
    if strange or len(names) < 2:
        advice = Message(
            "Name the class that each stands for, in the form {head_labels}: {{{}: CLASS}}.", (strange or head)[0]
        )
        raise EvalcoreError(
            Message(
                "its head's labels ({}) do not say which is which of {}'s ({}). {}",
                ", ".join(head),
                task.title,
                ", ".join(labels),
                advice if 2 <= len(head) <= len(labels) else f"It has {len(head)} outputs for {len(labels)} classes.",
            )
        )
    return [names.index(label) if label in names else NO_OUTPUT for label in wanted]


def label_indices(task: Task, found: set[str], file: str, checks_order: bool = False) -> dict[str, int]:
    """Map values to the index of a class, by its name or by the source's id. Those that are neither are left out.

    `checks_order` says that the file's true labels are ids, and are checked against the task's. That proves the order.
    """
    names = {plain_label(label): index for index, label in enumerate(task.labels)}
    as_written = task.labels_as_written
    names |= {values.class_among(label, as_written): index for index, label in enumerate(task.labels)}
    names |= {plain_label(old): task.labels.index(new) for old, new in task.merged_labels.items() if new in task.labels}
    found = {label for label in found if label in names or plain_label(label) in names or label.isdecimal()}
    places = {label: names.get(label, names.get(plain_label(label))) for label in found}
    by_name = {label: place for label, place in places.items() if place is not None}
    source = task.source_labels
    has_numbers = any(map(str.isdecimal, task.labels))
    if source is None or (not source and not has_numbers and checks_order):
        source = task.labels
    ids = {str(number): task.labels.index(label) for number, label in enumerate(source) if label in task.labels}
    by_id = {label: ids[label] for label in found if label in ids}
    if by_name.keys() == by_id.keys() == found and by_name != by_id:
        raise EvalcoreError(
            Message(
                "{}: its numbers could be the names of {}'s classes or their ids. Give the classes names "
                "that are not numbers, with `{label_names}`.",
                file,
                task.title,
            )
        )
    if not (source or has_numbers) and any(map(str.isdecimal, found)):
        raise EvalcoreError(
            Message(
                "{} has classes as numbers, and the data of {} as names. Say what 0, 1 … stand for, "
                "as in `{label_names}: [{}]`.",
                file,
                task.title,
                ", ".join(task.spelt_labels[:30]),
            )
        )
    return by_id if by_id.keys() == found else by_name if has_numbers else by_id | by_name


def has_true_ids(table: RawTable) -> bool:
    column = table.find("label")
    return bool(column) and all(values.parse_number(text) is not None for text in sample_values(table, column or ""))


def _as_logits(probabilities: np.ndarray, table: RawTable) -> np.ndarray:
    is_odd = (probabilities < 0).any(axis=1) | (np.abs(probabilities.sum(axis=1) - 1) > 0.02)
    if is_odd.any():
        raise EvalcoreError(f"{table.where(int(is_odd.argmax()))}: its probabilities must lie in 0 to 1, and sum to 1.")
    return np.log(probabilities.clip(min=np.finfo(float).tiny))


class SingleLabel(Kind):
    has_one_class = True


class SingleLabelReader(KindReader):
    def parse_label(self, text: str) -> int:
        label = self._ids.get(plain_label(text))
        if label is None:
            raise ValueError("one of " + ", ".join(f"{name} ({index})" for index, name in enumerate(self.task.labels)))
        return label

    def read_predictions(self, table: RawTable, column: str) -> list[int]:
        """Return each answer's class, or NO_LABEL. Refuse a column that cannot be a list of answers."""
        cells = [_EMPTY if is_blank(cell) else cell for cell in table.columns[column]]
        names = values.class_names(replace(table, columns={column: cells}), column, self.task.labels_as_written)
        places = label_indices(self.task, set(names), table.source, has_true_ids(table))
        others = Counter(name for name in names if name not in places)
        unsaid = [label for index, label in enumerate(self.task.spelt_labels) if index not in places.values()]
        for name, count in others.most_common():
            problem = (
                f"{table.where(names.index(name))}: '{name[:40]}' is not one of "
                f"{', '.join(self.task.spelt_labels[:30])}"
            )
            if others.total() > len(names) / 2:
                raise EvalcoreError(f"{problem}. That holds for most rows, so '{column}' may be the wrong column.")
            # Counting a class under another name as wrong would change the score.
            if unsaid and (name.lstrip("-").isdecimal() or count >= len(names) / len(self.task.labels) / 4):
                raise EvalcoreError(f"{problem}, and no answer is '{unsaid[0]}'. If it stands for that, write it so.")
        return [places.get(name, NO_LABEL) for name in names]

    def read_logits(self, table: RawTable) -> np.ndarray | None:
        """Read a column of probabilities for each class, or one of lists. With two classes, one column is enough."""
        count = len(self.task.labels)
        labels = self.task.spelt_labels
        listed = first_column(table, ("probabilities", "probs", "logits"))
        if listed:
            if self.task.source_labels not in (None, self.task.labels):
                return None  # Nothing says which entry is which class.
            try:
                found = np.array(list(map(values.parse_nested, table.columns[listed])), float).reshape(-1, count)
            except (TypeError, ValueError):
                found = np.empty((0, count))
            if len(found) != len(table.places) or not np.isfinite(found).all():
                raise EvalcoreError(f"{table.source}: each row of '{listed}' must list {count} numbers.")
            return found if listed == table.find("logits") else _as_logits(found, table)
        columns = [first_column(table, [f"{start} {label}" for start in _PROBABILITY]) for label in labels]
        given = {index: values.read_numbers(table, column) for index, column in enumerate(columns) if column}
        if len(given) == 1 and count == 2:
            ((index, probabilities),) = given.items()
            given[1 - index] = [1 - probability for probability in probabilities]
        if given and len(given) < count:
            raise EvalcoreError(f"{table.source} has no column 'probability {labels[columns.index(None)]}'.")
        return _as_logits(np.array([given[index] for index in range(count)]).T, table) if given else None

    def predictions_column(self, table: RawTable) -> RawTable:
        logits = self.read_logits(table)
        if logits is None:
            return table
        answers = [self.task.labels[index] for index in logits.argmax(axis=1)]
        return replace(table, columns=table.columns | {"prediction": answers})

    @cached_property
    def _ids(self) -> dict[str, int]:
        """Map each spelling of a class to its id: its name, `1` and `1.0`."""
        numbers = {f"{index}{end}": index for index in range(len(self.task.labels)) for end in ("", ".0", ",0")}
        names = {plain_label(name): index for index, name in enumerate(self.task.labels)}
        # Where classes are named by numbers, an id would be mistaken for a name.
        return names if any(name.isdecimal() for name in names) else numbers | names


class SingleLabelDisplay(KindDisplay):
    def written_answers(self, answers: pd.Series) -> list[str]:
        return list(map((*self.task.spelt_labels, _NO_LABEL_TEXT).__getitem__, answers))

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return {name: int((rows["label"] == index).sum()) for index, name in enumerate(self.task.spelt_labels)}

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return np.array(self.task.spelt_labels)[labels]

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(
            **{name: self.written_answers(rows[name]) for name in ("label", "prediction") if name in rows}
        )

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        return _NO_LABEL_TEXT if answer == NO_LABEL else self.task.spelling(self.task.labels[int(answer)])
