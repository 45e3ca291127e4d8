"""Metrics of classes, with a count for each example."""

import numpy as np

from evalcore.tasks.kind import ratio


def _count(chosen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[runs, examples] → [runs, draws]. Whole numbers stay exact in float32."""
    return (chosen.astype(np.float32) @ weights.T.astype(np.float32, copy=False)).astype(float)


def accuracy(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _count(predicted == gold, weights) / weights.sum(axis=1)


def matthews(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total, weights = weights.sum(axis=1), weights.astype(np.float32)
    true_squares, said_squares, products = np.zeros((3, len(predicted), len(weights)))
    for label in range(max(gold.max(), predicted.max()) + 1):
        true, said = _count(gold[None] == label, weights), _count(predicted == label, weights)
        true_squares += true**2
        said_squares += said**2
        products += true * said
    spread = np.sqrt((total**2 - true_squares) * (total**2 - said_squares))
    return ratio(_count(predicted == gold, weights) * total - products, spread)


def f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray, label: int = 1) -> np.ndarray:
    true, said = gold[None] == label, predicted == label
    return ratio(2 * _count(true & said, weights), _count(true, weights) + _count(said, weights))


def macro_f1(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the classes that are some example's label or prediction."""
    weights = weights.astype(np.float32)
    total, present = np.zeros((2, len(predicted), len(weights)))
    for label in range(max(gold.max(), predicted.max()) + 1):
        total += f1(gold, predicted, weights, label)
        present += _count((gold == label) | (predicted == label), weights) > 0
    return ratio(total, present)
