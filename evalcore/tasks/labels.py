"""Matching label names and values to a task's own."""

import math
import re
from collections.abc import Mapping, Sequence

from evalcore.errors import EvalcoreError, suggest
from evalcore.tasks.task import Task


def plain_label(name: str) -> str:
    return re.sub(r"(?<=.)[\s_-]+", " ", name.strip().lower())


def label_reader(task: Task) -> dict[str, int]:
    """Each spelling of a class (its name, `1`, `1.0`) and its id."""
    spellings = {form: index for index in range(len(task.labels)) for form in (f"{index}", f"{index}.0", f"{index},0")}
    names = {plain_label(name): index for index, name in enumerate(task.labels)}
    # Where classes are named by numbers, an id would be mistaken for a name.
    return names if any(name.isdecimal() for name in names) else spellings | names


def parse_labels(task: Task, values: Sequence[str], lines: Sequence[int], source: str) -> list[float]:
    """Class ids or scores for a file's label column."""
    spellings = label_reader(task)
    low, high = task.score_range or (-math.inf, math.inf)
    labels: list[float] = []
    for value, line in zip(values, lines, strict=True):
        label = _number(value) if task.kind == "regression" else spellings.get(plain_label(value))
        if label is None or not low <= label <= high:
            wanted = f"a score from {low:g} to {high:g}" if task.kind == "regression" else _choices(task)
            raise EvalcoreError(f"{source}, line {line}: the label '{value[:40]}' is not {wanted}.")
        labels.append(label)
    return labels


def _choices(task: Task) -> str:
    return "one of " + ", ".join(f"{name} ({index})" for index, name in enumerate(task.labels))


def _number(value: str) -> float | None:
    try:
        number = float(value.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def head_order(task: Task, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
    """For each of the task's labels, the output of a trained head that stands for it."""
    if task.kind == "span":
        return []
    wanted = len(task.labels) if task.kind == "classification" else 1
    if len(head) != wanted:
        raise EvalcoreError(f"its head has {len(head)} outputs, and {task.title} needs {wanted}.")
    if task.kind != "classification":
        return []
    renamed = renamed or {}
    for name in renamed.keys() - set(head):
        raise EvalcoreError(f"head_labels names '{name}', which its head does not have. {suggest(name, head)}")
    names = [plain_label(renamed.get(name, name)) for name in head]
    if sorted(names) != sorted(map(plain_label, task.labels)):
        example = ", ".join(f"{output}: {label}" for output, label in zip(head, task.labels, strict=True))
        raise EvalcoreError(
            f"its head's labels ({', '.join(head)}) do not say which is which of {task.title}'s "
            f"({', '.join(task.labels)}). Match them yourself, in the form head_labels: {{{example}}}"
        )
    return [names.index(plain_label(label)) for label in task.labels]
