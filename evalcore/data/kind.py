"""The base class of every kind of task. The defaults suit one or two texts with one label.

`Kind` has the facts that every caller needs. The rest of a kind is split by who calls it: its reader, its scorer, its
display and its head.
"""

import pkgutil
from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from evalcore import registry
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError

NO_LABEL = -1
"""The prediction for an imported answer that names no class. It is always wrong."""
NEVER = -1e4
"""The logit of a class that a model cannot answer."""
NO_OUTPUT = -1
"""In `head_order`: the head has no output for this class."""


class Kind:
    headline_metrics = 1
    """How many of a task's metrics a table shows."""
    enters_average = True
    gold_column = "label"
    context_column: str | None = None
    """Rows that share it stay on one side of a split."""
    editable_texts: tuple[str, ...] = ("text", "text2")
    """The columns that a perturbation may edit, because no label points into them."""
    is_continuous = False
    """Whether a label is a number on a scale."""
    may_be_symmetric = False
    roles: ClassVar[dict[str, str]] = {"text": "Text", "text2": "Second text", "label": "Label"}
    """The roles of the columns in a user's file, each with its label in the form."""
    required_roles: tuple[str, ...] = ("text", "label")
    options_are_labels = False
    """Whether `options` may name one column for each label, instead of `label`."""
    also_reads: tuple[str, ...] = ()
    """Further columns that its reader finds by name."""
    label_fields: tuple[str, ...] = ()
    """Which of `label_names`, `positive` and `separator` its data may have."""
    has_one_class = False
    """Whether an example's label is an index into the task's labels."""
    answers_fit_one_row = False
    """Whether an answer is tied to its own example, as a span is, and so could not be given for another."""
    answers_may_be_empty = False
    """Whether an empty line in a file of predictions is an answer."""
    prediction_columns: tuple[str, ...] = ()
    """Other names for the column of imported predictions."""
    splits_keep_lone_labels = False
    """Whether a label's only row stays in training when a validation split is cut."""
    settings: tuple[str, ...] = ()
    """Which of `KIND_SETTINGS` apply to this kind."""
    max_length = 128
    has_windows = False
    """Whether a long text is read in several windows instead of being truncated."""
    auto_class = "AutoModelForSequenceClassification"
    also_scores: tuple[str, ...] = ()
    """Other auto classes whose trained head can be scored."""
    problem_type: str | None = None
    """Written to a saved model's config, so that a pipeline knows what its logits mean."""
    suits_decoders = True
    has_linear_model = False
    """Whether its head implements `fit_linear`."""
    has_classes = False
    """Whether its scorer implements `class_counts`."""
    draws_by_class = False
    """Whether `shots` counts the rows of each class, rather than all rows."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def sequences_per_example(self) -> int:
        return 1

    @property
    def has_threshold(self) -> bool:
        """Return whether its head implements `pick_threshold`."""
        return False

    @property
    def output_names(self) -> Sequence[str]:
        return ("score",)

    def is_skewed(self, rows: pd.DataFrame) -> bool:
        """Return whether accuracy on these rows would reward a constant answer."""
        return False

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        """For each of the task's outputs, return the matching output of a trained head.

        Empty if order does not matter. A head may lack some of the classes.
        """
        if len(head) != len(self.output_names):
            raise EvalcoreError(
                f"its head has {len(head)} outputs, and {self.task.title} needs {len(self.output_names)}."
            )
        return []

    def targets(self, labels: pd.Series) -> np.ndarray:
        """Convert labels to the array that the network trains on."""
        targets = self.as_array(labels)
        return targets.astype(np.int64) if targets.ndim == 1 else targets

    def class_weights(self, given: str | Mapping[str, float], labels: np.ndarray) -> np.ndarray:
        """Return each class's weight in the loss, given the labels of the training rows."""
        raise NotImplementedError

    def as_array(self, answers: pd.Series) -> np.ndarray:
        """Convert predictions or gold labels to the array that a user's metric receives."""
        return answers.to_numpy()


def kind_named(name: str) -> type[Kind]:
    return pkgutil.resolve_name(registry.KINDS[name])


def kind_of(task: Task) -> Kind:
    return kind_named(task.kind)(task)


def kind_module(kind: str, part: Literal["reader", "metrics", "display", "head"]) -> ModuleType:
    return import_module(f"{kind_named(kind).__module__}.{part}")


class KindPart:
    """The base of a kind's reader, scorer and display."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.kind = kind_of(task)
