"""Metrics on [examples, labels] indicators. They match scikit-learn with zero_division=0."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from evalcore.data.kind_scorer import KindScorer, Metric, Predictions, divide_or_zero, f1_or_one


def _label_counts(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield two [labels, draws] counts for each run: true positives, and labels plus predictions."""
    by_example = np.ascontiguousarray(weights.T, np.float32)

    def counts(chosen: np.ndarray) -> np.ndarray:
        return (sparse.csr_array(chosen).T @ by_example).astype(float)

    true = counts(gold)
    for run in predicted:
        yield counts(run & gold), true + counts(run)


def macro_f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.array(
        [divide_or_zero(2 * both, total).mean(axis=0) for both, total in _label_counts(gold, predicted, weights)]
    )


def micro_f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    both = (predicted & gold).sum(axis=2)
    total = predicted.sum(axis=2) + gold.sum(axis=1)
    return divide_or_zero(2 * both @ weights.T, total @ weights.T)


def exact_match(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (predicted == gold).all(axis=2) @ weights.T / weights.sum(axis=1)


class Scorer(KindScorer):
    metrics = {
        "macro_f1": Metric("macro F1", macro_f1),
        "micro_f1": Metric("micro F1", micro_f1),
        "exact_match": Metric("exact match", exact_match),
    }

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        return self.kind.as_array(runs[0]["label"]), np.stack([self.kind.as_array(run["prediction"]) for run in runs])

    def row_scores(self, metric: str, runs: Sequence[Predictions]) -> tuple[str, np.ndarray]:
        gold, predicted = self.metric_inputs(runs)
        if metric == "exact_match":
            return self.metric_title(metric), 100.0 * (predicted == gold).all(axis=2)
        return "F1 per row", f1_or_one((predicted & gold).sum(axis=2), predicted.sum(axis=2) + gold.sum(axis=1))

    def row_classes(self, rows: pd.DataFrame) -> pd.Series:
        return rows["label"].map(lambda labels: list(map(self.task.spelling, labels)) or ["(no label)"])

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        true = self.kind.as_array(predictions["label"])
        said = self.kind.as_array(predictions["prediction"])
        counts = {"true": true.sum(axis=0), "said": said.sum(axis=0), "both": (true & said).sum(axis=0)}
        return pd.DataFrame(counts, self.task.labels)

    def most_common_answer(self, predictions: pd.DataFrame) -> Any:
        return [list(predictions["label"].map(tuple).mode()[0])] * len(predictions)

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return (self.kind.as_array(predictions["prediction"]) == self.kind.as_array(predictions["label"])).all(axis=1)
