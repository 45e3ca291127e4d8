"""Correlations, with a weight for each example."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from scipy import sparse

from evalcore.data.kind_scorer import KindScorer, Metric, Predictions, divide_or_zero

_IN_CACHE = 64_000
_ORDERS_AT_ONCE = 512


def pearson(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    values = np.vstack([gold, predicted]).astype(float)
    values -= np.median(values, axis=1, keepdims=True)  # Centre first, so that a large mean does not cancel below.
    total = weights.sum(axis=1)
    sums = values @ weights.T
    squares = values**2 @ weights.T
    variances = squares - sums**2 / total
    variances[variances < 1e-12 * squares] = 0  # constant in this draw, apart from rounding
    covariances = (values[1:] * values[0]) @ weights.T - sums[1:] * sums[0] / total
    return divide_or_zero(covariances, np.sqrt(variances[1:] * variances[0]))


def spearman(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute Spearman's correlation for every draw, in integers and without sorting each draw.

    An example's rank in a draw is the total count of the examples that come before it in sorted order.
    """
    total = weights.sum(axis=1)
    # Partial sums may overflow and wrap around. The final sums are at most total³ / 6, so they are still right.
    counts = np.ascontiguousarray(weights.T, np.int32 if total.max() < 2000 else np.int64)
    _, group, sizes = np.unique(gold, return_inverse=True, return_counts=True)
    in_group = np.add.reduceat(counts[np.argsort(group)], np.cumsum(sizes) - sizes, dtype=counts.dtype)
    twice_centred = 2 * np.cumsum(in_group, axis=0) - in_group - total.astype(counts.dtype)
    weighted_gold = counts * twice_centred[group].astype(counts.dtype)

    # Ties share their mean rank, which is the mean of breaking them one way and the other.
    forward = np.argsort(predicted, axis=1)
    is_tie = np.diff(np.take_along_axis(predicted, forward, axis=1), axis=1) == 0
    tied = np.flatnonzero(is_tie.any(axis=1))
    forward[tied] = np.argsort(predicted[tied], axis=1, kind="stable")
    backward = len(gold) - 1 - np.argsort(predicted[tied, ::-1], axis=1, kind="stable")
    orders = np.vstack([forward, backward])
    parts = np.array_split(orders, len(orders) // _ORDERS_AT_ONCE + 1)
    with ThreadPoolExecutor(2) as pool:
        sums = np.vstack(list(pool.map(lambda part: _rank_products(part, counts, weighted_gold), parts)))
    sums[tied] = (sums[tied] + sums[len(predicted) :]) / 2
    covariances = (sums[: len(predicted)] - np.multiply(counts, weighted_gold, dtype=float).sum(axis=0) / 2) / 2

    cubes = np.tile(_cubes(counts), (len(predicted), 1))
    for run in tied:
        in_a_tie = np.r_[False, is_tie[run]] | np.r_[is_tie[run], False]
        members = forward[run, in_a_tie]
        starts = np.flatnonzero(np.r_[True, ~is_tie[run]][in_a_tie])
        groups = sparse.csr_array((np.ones_like(members, counts.dtype), members, [*starts, len(members)]))
        cubes[run] += _cubes(groups @ counts[: groups.shape[1]]) - _cubes(counts[members])
    return divide_or_zero(covariances, np.sqrt((total**3 - cubes) * (total**3 - _cubes(in_group))) / 12)


def _cubes(counts: np.ndarray) -> np.ndarray:
    """Sum the cubes: [groups, draws] → [draws]. With ties of sizes t, n centred ranks have Σr² = (n³ − Σt³)/12."""
    values = counts.astype(float)
    return np.einsum("gd,gd,gd->d", values, values, values)


def _rank_products(orders: np.ndarray, counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return [orders, draws]: the sum over examples of each value times the running count in that order."""
    sums = np.empty((len(orders), counts.shape[1]))
    step = max(_IN_CACHE // len(orders), 1)
    for first in range(0, counts.shape[1], step):
        own_counts, own_values = (np.ascontiguousarray(array[:, first : first + step]) for array in (counts, values))
        rank, total, term = np.zeros((3, len(orders), own_counts.shape[1]), counts.dtype)
        for examples in np.ascontiguousarray(orders.T):
            rank += own_counts.take(examples, 0, term, "clip")
            total += np.multiply(own_values.take(examples, 0, term, "clip"), rank, out=term)
        sums[:, first : first + step] = total
    return sums


class Scorer(KindScorer):
    metrics = {"spearman": Metric("Spearman", spearman, -100), "pearson": Metric("Pearson", pearson, -100)}

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        gold, predicted = super().metric_inputs(runs)
        predicted[_is_constant(predicted)] = 0
        return np.zeros_like(gold) if _is_constant(gold) else gold, predicted

    def row_scores(self, metric: str, runs: Sequence[Predictions]) -> tuple[str, np.ndarray]:
        """A correlation is 1 minus half the mean squared difference between the standardised values."""
        values = np.vstack(self.metric_inputs(runs)).astype(float)
        if metric == "spearman":
            values = pd.DataFrame(values).rank(axis=1).to_numpy()
        centred = values - values.mean(axis=1, keepdims=True)
        gold, *predicted = divide_or_zero(centred, centred.std(axis=1, keepdims=True))
        scores = [(1 - (run - gold) ** 2 / 2) * (run.any() and gold.any()) for run in predicted]
        return self.metric_title(metric), 100 * np.array(scores)

    def row_classes(self, rows: pd.DataFrame) -> pd.Series:
        return rows["label"].astype(float)

    def is_trivial(self, predictions: pd.DataFrame) -> bool:
        return any(_is_constant(predictions[name].to_numpy()) for name in ("prediction", "label"))

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return (predictions["prediction"] - predictions["label"]).abs().to_numpy() <= right_within(predictions)


def _is_constant(scores: np.ndarray) -> np.ndarray:
    """Test along the last axis. A collapsed regressor's outputs still differ by float32 rounding."""
    return np.ptp(scores, axis=-1) <= 1e-6 * np.abs(scores).max(axis=-1)


def right_within(rows: pd.DataFrame) -> float:
    return float(rows["label"].to_numpy().std() / 2)
