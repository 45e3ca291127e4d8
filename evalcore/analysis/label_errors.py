"""Rank examples by how surely models that never saw them disagree with their label."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

_FLOOR = 1e-7


def pooled_probabilities(recipes: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Combine each recipe's [examples, classes] probabilities into one set.

    It is a weighted sum of their logarithms, with the weights that make the labels most likely. So a weak recipe does
    not drown a strong one, and a timid one counts as much as an overconfident one.
    """
    logs = np.log(np.stack(recipes).clip(min=_FLOOR))
    places = np.arange(len(labels))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        pooled = special.log_softmax(np.tensordot(weights, logs, 1), axis=1)
        expected = (np.exp(pooled) * logs).sum(axis=2)
        return -pooled[places, labels].mean(), (expected - logs[:, places, labels]).mean(axis=1)

    start = np.full(len(recipes), 1 / len(recipes))
    weights = optimize.minimize(loss, start, jac=True, bounds=[(1e-3, 10)] * len(recipes)).x
    return special.softmax(np.tensordot(weights, logs, 1), axis=1)


def rank_labels(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the examples in order, the least likely label first."""
    return np.argsort(probabilities[np.arange(len(labels)), labels], kind="stable")
