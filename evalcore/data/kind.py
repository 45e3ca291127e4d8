"""What the rest of evalcore asks of a kind of task. The defaults are for one or two texts with one label."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from evalcore import registry
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError


class Kind:
    headline_metrics = 1
    """How many of a task's metrics a table shows."""
    enters_average = True
    gold_column = "label"
    context_column: str | None = None
    """Rows that share it stay on one side of a split."""
    is_continuous = False
    """Whether a label is a score."""
    may_be_symmetric = False
    roles: ClassVar[dict[str, str]] = {"text": "Text", "text2": "Second text", "label": "Label"}
    """The columns of a user's file, as the form calls them."""
    required_roles: tuple[str, ...] = ("text", "label")
    options_are_labels = False
    """Whether `options` may name a column for each label, in the place of `label`."""
    also_reads: tuple[str, ...] = ()
    """Columns that it reads by their names."""
    label_fields: tuple[str, ...] = ()
    """Which of `label_names`, `positive` and `separator` its data may have."""
    has_one_class = False
    """Whether an example's label is the index of one of the task's."""
    answers_fit_one_row = False
    """Whether an answer has the shape of its own example, and so could not be another's."""
    prediction_columns: tuple[str, ...] = ()
    """What else the column of imported predictions may be called."""
    splits_keep_lone_labels = False
    """Whether a label's only row stays in training when a validation split is cut."""
    settings: tuple[str, ...] = ()
    """The training settings that only some kinds have, and that this one has."""
    max_length = 128
    has_windows = False
    """Whether a long text is read whole, in several windows, and not cut."""
    auto_class = "AutoModelForSequenceClassification"
    also_scores: tuple[str, ...] = ()
    """Other auto classes whose trained head can be scored."""
    problem_type: str | None = None
    """For a kept model's config, by which a pipeline knows what its logits mean."""
    suits_decoders = True
    has_linear_model = False
    """Whether its head can `fit_linear`."""
    has_classes = False
    """Whether it has `class_counts`."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def sequences_per_example(self) -> int:
        return 1

    @property
    def output_names(self) -> Sequence[str]:
        return ("score",)

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        """For each output, that of a trained head which stands for it. Empty where there is nothing to match."""
        if len(head) != len(self.output_names):
            raise EvalcoreError(
                f"its head has {len(head)} outputs, and {self.task.title} needs {len(self.output_names)}."
            )
        return []

    def targets(self, labels: pd.Series) -> np.ndarray:
        """What a network learns to give."""
        targets = self.as_array(labels)
        return targets.astype(np.int64) if targets.ndim == 1 else targets

    def class_weights(self, given: str | Mapping[str, float], labels: np.ndarray) -> np.ndarray:
        """For a kind with that setting: each class's weight in the loss, from the labels of the training rows."""
        raise NotImplementedError

    def as_array(self, answers: pd.Series) -> np.ndarray:
        """Predictions or gold labels, as a user's metric gets them."""
        return answers.to_numpy()


def kind_named(name: str) -> type[Kind]:
    return registry.built_in(registry.KINDS[name])


def kind_of(task: Task) -> Kind:
    return kind_named(task.kind)(task)


def kind_module(kind: str, part: Literal["reader", "metrics", "display", "head"]) -> ModuleType:
    return import_module(f"{kind_named(kind).__module__}.{part}")


class KindPart:
    """The base of a kind's reader, scorer and display."""

    def __init__(self, task: Task) -> None:
        self.task, self.kind = task, kind_of(task)
