"""The metrics that a study adds with `columns`. They are computed from stored predictions, so no run depends on them.

Each takes one run's `Answers` and [draws, examples] counts, and returns [draws] scores.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from evalcore.data.kind import NO_LABEL, kind_of
from evalcore.data.task import Task

CONFIDENCE_BINS = 10
_Run: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]


def logits_column(task: Task) -> str:
    return "logits" if kind_of(task).has_one_class else "label_logits"


def probabilities_of(run: _Run, task: Task) -> np.ndarray:
    """Return [examples, classes] probabilities from a run's stored logits."""
    logits = np.concatenate(np.asarray(run[logits_column(task)])).astype(float).reshape(-1, len(task.labels))
    return special.softmax(logits, axis=1) if kind_of(task).has_one_class else special.expit(logits)


def confidence_of(run: _Run, task: Task) -> np.ndarray:
    """Return the probability of each predicted class. An answer that names no class has none."""
    predicted = np.asarray(run["prediction"])
    return probabilities_of(run, task)[np.arange(len(predicted)), predicted] * (predicted != NO_LABEL)


@dataclass(frozen=True)
class Answers:
    task: Task
    gold: np.ndarray
    run: _Run

    @property
    def ranked_classes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the truth and the probability of each class, or of the positive one if there are two."""
        task = self.task
        kind = kind_of(self.task)
        probabilities = probabilities_of(self.run, self.task)
        truth = np.eye(len(task.labels), dtype=bool)[self.gold] if kind.has_one_class else kind.as_array(self.gold)
        classes = [task.positive_class] if kind.has_one_class and len(task.labels) == 2 else range(len(task.labels))
        return [(truth[:, index], probabilities[:, index]) for index in classes]


def expected_calibration_error(answers: Answers, weights: np.ndarray) -> np.ndarray:
    confidence = confidence_of(answers.run, answers.task)
    bins = np.minimum((confidence * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
    excess = confidence - (np.asarray(answers.run["prediction"]) == answers.gold)
    return np.abs(weights @ (np.eye(CONFIDENCE_BINS)[bins] * excess[:, None])).sum(axis=1) / weights.sum(axis=1)


def log_loss(answers: Answers, weights: np.ndarray) -> np.ndarray:
    of_gold = probabilities_of(answers.run, answers.task)[np.arange(len(answers.gold)), answers.gold]
    return weights @ -np.log(of_gold.clip(min=np.finfo(float).eps)) / weights.sum(axis=1)


def _over_classes(
    area: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Callable[[Answers, np.ndarray], np.ndarray]:
    """Average an area under a curve over the classes that have both positive and negative examples.

    `area` takes the [draws, thresholds] counts of positives and of negatives at each probability, the highest first.
    """

    def metric(answers: Answers, weights: np.ndarray) -> np.ndarray:
        total = np.zeros(len(weights))
        classes = np.zeros(len(weights))
        for truth, probability in answers.ranked_classes:
            order = np.argsort(-probability)
            starts = np.flatnonzero(np.diff(probability[order], prepend=np.inf))
            ordered = weights[:, order]
            positives = np.add.reduceat(ordered * truth[order], starts, axis=1)
            negatives = np.add.reduceat(ordered, starts, axis=1) - positives
            has_both = positives.any(axis=1) & negatives.any(axis=1)
            total[has_both] += area(positives[has_both], negatives[has_both])
            classes += has_both
        return total / classes.clip(min=1)

    return metric


def _area_under_roc(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    above = positives.cumsum(axis=1) - positives / 2  # A tie counts half.
    return (above * negatives).sum(axis=1) / positives.sum(axis=1) / negatives.sum(axis=1)


def _area_under_precision(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    precisions = positives.cumsum(axis=1) / (positives + negatives).cumsum(axis=1).clip(min=1)
    return (precisions * positives).sum(axis=1) / positives.sum(axis=1)


def _true_and_predicted(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    true = answers.gold == answers.task.positive_class
    predicted = np.asarray(answers.run["prediction"])
    return true, np.where(predicted == NO_LABEL, ~true, predicted == answers.task.positive_class)


def precision(answers: Answers, weights: np.ndarray) -> np.ndarray:
    true, predicted = _true_and_predicted(answers)
    return weights @ (true & predicted) / (weights @ predicted).clip(min=1)


def recall(answers: Answers, weights: np.ndarray) -> np.ndarray:
    true, predicted = _true_and_predicted(answers)
    return weights @ (true & predicted) / (weights @ true).clip(min=1)


def _has_one_class(task: Task) -> bool:
    return kind_of(task).has_one_class


def _has_classes(task: Task) -> bool:
    return kind_of(task).has_classes


def _has_positive_class(task: Task) -> bool:
    return kind_of(task).draws_by_class and len(task.labels) == 2 and task.positive is not None


def _has_ranked_classes(task: Task) -> bool:
    return _has_classes(task) and task.positive is not None


class OptionalMetric(NamedTuple):
    title: str
    weighted: Callable[[Answers, np.ndarray], np.ndarray]
    suits: Callable[[Task], bool]
    requirement: str
    """How an error names the tasks that it suits."""
    lower_is_better: bool = False
    needs_probabilities: bool = True


_ONE_CLASS = "one class for each example"
_POSITIVE = "two classes, of which one is named as positive"
OPTIONAL_METRICS: dict[str, OptionalMetric] = {
    "ece": OptionalMetric("ECE", expected_calibration_error, _has_one_class, _ONE_CLASS, lower_is_better=True),
    "log_loss": OptionalMetric("log loss ×100", log_loss, _has_one_class, _ONE_CLASS, lower_is_better=True),
    "auroc": OptionalMetric("AUROC", _over_classes(_area_under_roc), _has_classes, "classes or several labels"),
    "average_precision": OptionalMetric(
        "average precision",
        _over_classes(_area_under_precision),
        _has_ranked_classes,
        "several labels or classes. Of two classes, one must be named as positive",
    ),
    "precision": OptionalMetric("precision", precision, _has_positive_class, _POSITIVE, needs_probabilities=False),
    "recall": OptionalMetric("recall", recall, _has_positive_class, _POSITIVE, needs_probabilities=False),
}
