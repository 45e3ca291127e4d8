"""Classification metrics, with a weight for each example."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind_scorer import KindScorer, Metric, Predictions, divide_or_zero


def _count(chosen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum the weights of the chosen examples: [runs, examples] → [runs, draws]. Counts stay exact in float32."""
    return (chosen.astype(np.float32) @ weights.T.astype(np.float32, copy=False)).astype(float)


def accuracy(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _count(predicted == gold, weights) / weights.sum(axis=1)


def _class_counts(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield three [classes, draws] counts for each run: how often a class is the label, is predicted, and is both."""
    by_example = np.ascontiguousarray(weights.T, np.float32)
    shape, examples = (max(gold.max(), predicted.max()) + 1, len(gold)), np.arange(len(gold) + 1)

    def counts(classes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return (sparse.csc_array((chosen.astype(np.float32), classes, examples), shape) @ by_example).astype(float)

    true = counts(gold, np.ones(len(gold)))
    for run in predicted:
        yield true, counts(run, np.ones(len(gold))), counts(run, run == gold)


def matthews(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total, scores = weights.sum(axis=1), []
    for true, said, both in _class_counts(gold, predicted, weights):
        spread = np.sqrt((total**2 - (true**2).sum(axis=0)) * (total**2 - (said**2).sum(axis=0)))
        scores.append(divide_or_zero(both.sum(axis=0) * total - (true * said).sum(axis=0), spread))
    return np.array(scores)


def f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    true, said = gold[None] == 1, predicted == 1
    return divide_or_zero(2 * _count(true & said, weights), _count(true, weights) + _count(said, weights))


def macro_f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average F1 over the classes that occur as a label or a prediction."""
    scores = []
    for true, said, both in _class_counts(gold, predicted, weights):
        scores.append(divide_or_zero(divide_or_zero(2 * both, true + said).sum(axis=0), (true + said > 0).sum(axis=0)))
    return np.array(scores)


class Scorer(KindScorer):
    metrics = {
        "accuracy": Metric("accuracy", accuracy),
        "matthews": Metric("Matthews", matthews, -100),
        "macro_f1": Metric("macro F1", macro_f1),
        "f1": Metric("F1", f1),
    }

    @property
    def metric_names(self) -> list[str]:
        return [name for name in self.metrics if name != "f1" or len(self.task.labels) == 2]

    def metric_title(self, metric: str) -> str:
        if metric != "f1" or self.task.name in CATALOGUE or self.task.positive is None or len(self.task.labels) != 2:
            return super().metric_title(metric)
        return f"F1 of {self.task.spelt_labels[self.task.positive].replace(', ', ' ')}"

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        """Swap the classes if 0 is the positive one. Only `f1` depends on their order."""
        gold, predicted = super().metric_inputs(runs)
        return (1 - gold, 1 - predicted) if self.task.positive == 0 else (gold, predicted)

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        true, said = predictions["label"].to_numpy(), predictions["prediction"].to_numpy()
        chosen = {"true": true, "said": said, "both": true[true == said]}
        counts = {name: np.bincount(labels, minlength=len(self.task.labels)) for name, labels in chosen.items()}
        return pd.DataFrame(counts, self.task.labels)
