"""A run's metric under a bootstrap over examples. Runs on the same rows get the same draws."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from evalcore.tasks.span_metrics import answer_scores
from evalcore.tasks.task import Task

DRAWS = 1000
_CELLS = 4_000_000


def draw_weights(examples: int, seed: int, draws: int = DRAWS) -> Iterator[np.ndarray]:
    """Parts of a [draws, examples] matrix of how often each example is drawn."""
    random = np.random.RandomState(seed)
    for done in range(0, draws, size := max(_CELLS // examples, 1)):
        count = min(size, draws - done)
        drawn = random.randint(examples, size=(count, examples)) + examples * np.arange(count)[:, None]
        yield np.bincount(drawn.ravel(), minlength=count * examples).reshape(count, examples).astype(float)


def resample(task: Task, metric: str, runs: Sequence[pd.DataFrame], seed: int) -> np.ndarray:
    """The predictions of several runs on one split → [runs, DRAWS] scores."""
    return np.hstack(list(map(scorer(task, metric, runs), draw_weights(len(runs[0]), seed))))


def scorer(task: Task, metric: str, runs: Sequence[pd.DataFrame]) -> Callable[[np.ndarray], np.ndarray]:
    """A function from [draws, examples] counts to the [runs, draws] scores of these predictions."""
    if task.kind == "span":  # both of its metrics are means over questions
        each = [answer_scores(run["prediction"], run["answers"], task.unanswerable) for run in runs]
        values = 100 * np.stack(each)[:, :, ("em", "f1").index(metric)]
        return lambda weights: values @ weights.T / weights.sum(axis=1)
    gold, predicted = runs[0]["label"].to_numpy(), np.stack([run["prediction"].to_numpy() for run in runs])
    return lambda weights: weighted_scores(metric, gold, predicted, weights)


def weighted_scores(metric: str, gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[examples] gold, [runs, examples] predictions and [draws, examples] counts → [runs, draws], on 0–100."""
    total = weights.sum(axis=1)
    if metric == "accuracy":
        return 100 * ((predicted == gold) @ weights.T) / total
    if metric in ("pearson", "spearman"):
        centred = _centred_ranks if metric == "spearman" else _centred
        x = centred(gold, weights)
        weighted_x, x_squares = weights * x, np.einsum("de,de,de->d", weights, x, x)
        scores = []
        for run in predicted:
            y = centred(run, weights)
            y_squares = np.einsum("de,de,de->d", weights, y, y)
            scores.append(_ratio(np.einsum("de,de->d", weighted_x, y), np.sqrt(x_squares * y_squares)))
        return 100 * np.stack(scores)
    classes = range(max(gold.max(), predicted.max(), 1) + 1)
    # Each is [classes, runs, draws].
    true = np.stack([(gold == label)[None] @ weights.T for label in classes])
    said = np.stack([(predicted == label) @ weights.T for label in classes])
    hits = np.stack([((predicted == label) & (gold == label)) @ weights.T for label in classes])
    if metric == "matthews":
        spread = np.sqrt((total**2 - (true**2).sum(axis=0)) * (total**2 - (said**2).sum(axis=0)))
        return 100 * _ratio(hits.sum(axis=0) * total - (true * said).sum(axis=0), spread)
    f1 = _ratio(2 * hits, true + said)
    return 100 * {"f1": f1[1], "macro_f1": f1.sum(axis=0) / (true + said > 0).sum(axis=0)}[metric]


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def _centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    values = values.astype(float) - values[0]  # so that a constant is exactly 0
    return values - (weights @ values / weights.sum(axis=1))[:, None]


def _centred_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[draws, examples]: each example's rank within each draw, ties sharing their mean, less the middle rank."""
    order = np.argsort(values, kind="stable")
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    up_to = np.take(np.cumsum(np.take(weights, order, axis=1), axis=1), np.cumsum(sizes) - 1, axis=1)
    middles = up_to - np.diff(up_to, axis=1, prepend=0) / 2
    return np.take(middles - up_to[:, -1:] / 2, group, axis=1)
