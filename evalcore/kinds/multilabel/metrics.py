"""Metrics of [examples, labels] indicators, as scikit-learn has them with zero_division=0."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from evalcore.tasks.kind import ratio


def _label_counts(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For each run, two [labels, draws]: how often a label is rightly predicted, and how often given plus predicted."""
    by_example = np.ascontiguousarray(weights.T, np.float32)

    def counts(chosen: np.ndarray) -> np.ndarray:
        return (sparse.csr_array(chosen).T @ by_example).astype(float)

    true = counts(gold)
    for run in predicted:
        yield counts(run & gold), true + counts(run)


def macro_f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.array([ratio(2 * both, total).mean(axis=0) for both, total in _label_counts(gold, predicted, weights)])


def micro_f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    both, total = (predicted & gold).sum(axis=2), predicted.sum(axis=2) + gold.sum(axis=1)
    return ratio(2 * both @ weights.T, total @ weights.T)


def exact_match(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (predicted == gold).all(axis=2) @ weights.T / weights.sum(axis=1)
