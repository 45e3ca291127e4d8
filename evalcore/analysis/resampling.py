"""A run's metric under a bootstrap over examples. Runs on the same rows get the same draws."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from evalcore.tasks.span_metrics import answer_scores
from evalcore.tasks.task import Task

DRAWS = 1000
_CELLS = 4_000_000
_IN_CACHE, _ORDERS_AT_ONCE = 64_000, 512

Predictions: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]
"""One run's `prediction` on one split, with its `label` or `answers`."""


def draw_weights(examples: int, seed: int, draws: int = DRAWS) -> Iterator[np.ndarray]:
    """Parts of a [draws, examples] matrix of how often each example is drawn."""
    random = np.random.RandomState(seed)
    for done in range(0, draws, size := max(_CELLS // examples, 1)):
        count = min(size, draws - done)
        drawn = random.randint(examples, size=(count, examples)) + examples * np.arange(count)[:, None]
        yield np.bincount(drawn.ravel(), minlength=count * examples).reshape(count, examples).astype(float)


def resample(task: Task, metric: str, runs: Sequence[Predictions], seed: int) -> np.ndarray:
    """The predictions of several runs on one split → [runs, DRAWS] scores."""
    return np.hstack(list(map(scorer(task, metric, runs), draw_weights(len(runs[0]["prediction"]), seed))))


def scorer(task: Task, metric: str, runs: Sequence[Predictions]) -> Callable[[np.ndarray], np.ndarray]:
    """A function from [draws, examples] counts to the [runs, draws] scores of these predictions."""
    if task.kind == "span":  # both of its metrics are means over questions
        each = [answer_scores(list(run["prediction"]), list(run["answers"]), task.unanswerable) for run in runs]
        values = 100 * np.stack(each)[:, :, ("em", "f1").index(metric)]
        return lambda weights: values @ weights.T / weights.sum(axis=1)
    gold, predicted = np.asarray(runs[0]["label"]), np.stack([np.asarray(run["prediction"]) for run in runs])
    return lambda weights: weighted_scores(metric, gold, predicted, weights)


def weighted_scores(metric: str, gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[examples] gold, [runs, examples] predictions and [draws, examples] counts → [runs, draws], on 0–100."""
    if metric == "pearson":
        return 100 * _pearson(gold, predicted, weights)
    if metric == "spearman":
        return 100 * _spearman(gold, predicted, weights)
    total, counts = weights.sum(axis=1), weights.T.astype(np.float32)  # whole numbers, which stay exact

    def drawn(chosen: np.ndarray) -> np.ndarray:
        return (chosen.astype(np.float32) @ counts).astype(float)

    if metric == "accuracy":
        return 100 * drawn(predicted == gold) / total
    classes = [1] if metric == "f1" else range(max(gold.max(), predicted.max(), 1) + 1)
    true_squares, said_squares, products, f1_sum, present = np.zeros((5, len(predicted), len(weights)))
    for label in classes:
        true, said = drawn(gold[None] == label), drawn(predicted == label)
        if metric == "matthews":
            true_squares += true**2
            said_squares += said**2
            products += true * said
        else:
            f1_sum += _ratio(2 * drawn((predicted == label) & (gold == label)), true + said)
            present += true + said > 0
    if metric == "matthews":
        spread = np.sqrt((total**2 - true_squares) * (total**2 - said_squares))
        return 100 * _ratio(drawn(predicted == gold) * total - products, spread)
    return 100 * _ratio(f1_sum, present)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def _pearson(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    values = np.vstack([gold, predicted]).astype(float)
    values -= np.median(values, axis=1, keepdims=True)  # so that no large mean cancels below
    total, sums, squares = weights.sum(axis=1), values @ weights.T, values**2 @ weights.T
    variances = squares - sums**2 / total
    variances[variances < 1e-12 * squares] = 0  # constant in this draw, but for rounding
    covariances = (values[1:] * values[0]) @ weights.T - sums[1:] * sums[0] / total
    return _ratio(covariances, np.sqrt(variances[1:] * variances[0]))


def _spearman(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """In whole numbers, with no draw sorted: an example's rank in a draw is the count of what is drawn before it."""
    total = weights.sum(axis=1)
    # Sums may wrap around on the way. Their ends are at most total³ / 6.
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
        members, starts = forward[run, in_a_tie], np.flatnonzero(np.r_[True, ~is_tie[run]][in_a_tie])
        groups = sparse.csr_array((np.ones_like(members, counts.dtype), members, [*starts, len(members)]))
        cubes[run] += _cubes(groups @ counts[: groups.shape[1]]) - _cubes(counts[members])
    return _ratio(covariances, np.sqrt((total**3 - cubes) * (total**3 - _cubes(in_group))) / 12)


def _cubes(counts: np.ndarray) -> np.ndarray:
    """[groups, draws] → [draws]. The ranks of n items with ties of sizes t have a sum of squares (n³ − Σt³) / 12."""
    values = counts.astype(float)
    return np.einsum("gd,gd,gd->d", values, values, values)


def _rank_products(orders: np.ndarray, counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[orders, draws]: Σ over the examples of their value × the count up to and including them in that order."""
    sums = np.empty((len(orders), counts.shape[1]))
    for first in range(0, counts.shape[1], step := max(_IN_CACHE // len(orders), 1)):
        own_counts, own_values = (np.ascontiguousarray(own[:, first : first + step]) for own in (counts, values))
        rank, total, term = np.zeros((3, len(orders), own_counts.shape[1]), counts.dtype)
        for examples in np.ascontiguousarray(orders.T):
            rank += own_counts.take(examples, 0, term, "clip")
            total += np.multiply(own_values.take(examples, 0, term, "clip"), rank, out=term)
        sums[:, first : first + step] = total
    return sums
