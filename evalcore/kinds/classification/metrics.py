"""Classification metrics, with a weight for each example."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import NO_LABEL
from evalcore.data.kind_scorer import KindScorer, Metric, Predictions, divide_or_zero


def _count(chosen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum the weights of the chosen examples: [runs, examples] → [runs, draws]. Counts stay exact in float32."""
    return (chosen.astype(np.float32) @ weights.T.astype(np.float32, copy=False)).astype(float)


def accuracy(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _count(predicted == gold, weights) / weights.sum(axis=1)


def _class_counts(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield three [1 + classes, draws] counts for each run: how often a class is the label, is predicted, and is both.

    The first row is for answers that name no class.
    """
    gold = gold - NO_LABEL
    predicted = predicted - NO_LABEL
    by_example = np.ascontiguousarray(weights.T, np.float32)
    shape = (max(gold.max(), predicted.max()) + 1, len(gold))
    examples = np.arange(len(gold) + 1)

    def counts(classes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return (sparse.csc_array((chosen.astype(np.float32), classes, examples), shape) @ by_example).astype(float)

    true = counts(gold, np.ones(len(gold)))
    for run in predicted:
        yield true, counts(run, np.ones(len(gold))), counts(run, run == gold)


def matthews(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = weights.sum(axis=1)
    scores = []
    for true, said, both in _class_counts(gold, predicted, weights):
        spread = np.sqrt((total**2 - (true**2).sum(axis=0)) * (total**2 - (said**2).sum(axis=0)))
        scores.append(divide_or_zero(both.sum(axis=0) * total - (true * said).sum(axis=0), spread))
    return np.array(scores)


def f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    true = gold[None] == 1
    said = predicted == 1
    return divide_or_zero(2 * _count(true & said, weights), _count(true, weights) + _count(said, weights))


def macro_f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average F1 over the classes that occur as a label or a prediction."""
    scores = []
    for counts in _class_counts(gold, predicted, weights):
        true, said, both = (count[1:] for count in counts)
        scores.append(divide_or_zero(divide_or_zero(2 * both, true + said).sum(axis=0), (true + said > 0).sum(axis=0)))
    return np.array(scores)


def question_exact_match(questions: np.ndarray, is_right: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the share of questions whose rows are all right. A question counts as often as its first row."""
    _, first_rows, numbers = np.unique(questions, return_index=True, return_inverse=True)
    is_whole = np.array([np.bincount(numbers, ~run) == 0 for run in is_right])
    return _count(is_whole, weights[:, first_rows]) / weights[:, first_rows].sum(axis=1)


class Scorer(KindScorer):
    metrics = {
        "accuracy": Metric("accuracy", accuracy),
        "matthews": Metric("Matthews", matthews, -100),
        "macro_f1": Metric("macro F1", macro_f1),
        "f1": Metric("F1", f1),
        "question_em": Metric("EM", question_exact_match),
    }

    @property
    def metric_names(self) -> list[str]:
        has_f1 = len(self.task.labels) == 2 and not (self.task.merged_labels and self.task.positive is None)
        applies = {"f1": has_f1, "question_em": "question_em" in self.task.metrics}
        return [name for name in self.metrics if applies.get(name, True)]

    def columns_for(self, metric: str) -> list[str]:
        return ["question"] if metric == "question_em" else super().columns_for(metric)

    def scorer(self, metric: str, runs: Sequence[Predictions]) -> Callable[[np.ndarray], np.ndarray]:
        if metric != "question_em":
            return super().scorer(metric, runs)
        gold, predicted = self.metric_inputs(runs)
        return lambda weights: 100 * question_exact_match(np.asarray(runs[0]["question"]), predicted == gold, weights)

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        once = np.ones((1, len(predictions)))
        return {name: self.scorer(name, [predictions])(once).item() for name in self.metric_names}

    def metric_title(self, metric: str) -> str:
        if metric != "f1" or self.task.name in CATALOGUE or self.task.positive is None or len(self.task.labels) != 2:
            return super().metric_title(metric)
        return f"F1 of {self.task.spelt_labels[self.task.positive].replace(', ', ' ')}"

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        """With two classes, no answer counts as the wrong one, and the positive class becomes 1."""
        gold, predicted = super().metric_inputs(runs)
        if len(self.task.labels) == 2:
            predicted = np.where(predicted == NO_LABEL, 1 - gold, predicted)
        return (1 - gold, 1 - predicted) if self.task.positive == 0 else (gold, predicted)

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        true = predictions["label"].to_numpy()
        said = predictions["prediction"].to_numpy()
        said = np.where(said == NO_LABEL, 1 - true, said) if len(self.task.labels) == 2 else said
        chosen = {"true": true, "said": said[said != NO_LABEL], "both": true[true == said]}
        counts = {name: np.bincount(labels, minlength=len(self.task.labels)) for name, labels in chosen.items()}
        return pd.DataFrame(counts, self.task.labels)
