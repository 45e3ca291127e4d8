"""False verdicts under cross-validation, whose folds share their training rows.

    python -m benchmarks.verdicts.folds

Two real linear classifiers see different features that are equally informative, so neither method is better. Each
trial draws a new data set. A verdict can be false in two senses:
- about the models: its interval misses the true gap between the models that these training rows gave;
- about the methods: it says better or worse, although on other training rows the gap would vanish on average.
"""

import itertools

import numpy as np
from scipy import special

from benchmarks.verdicts.worlds import balanced_weights
from evalcore.analysis.statistic import ALPHA, Sample, difference, widen_for_folds
from evalcore.kinds.classification.metrics import accuracy

WORLDS = ((100, 5, 1.0), (100, 50, 1.0), (100, 50, 0.0), (600, 5, 1.0), (600, 50, 1.0), (600, 200, 1.0), (600, 50, 0.0))
"""Rows, features, and the length of a class's mean. At 1 the best accuracy is 84%, and at 0 labels are noise."""


def _fit(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Ridge regression on labels of ±1."""
    return np.linalg.solve(features.T @ features + 10 * np.eye(features.shape[1]), features.T @ labels)


def _trial(random: np.random.Generator, rows: int, width: int, separation: float, folds: int) -> list[bool]:
    """Return whether the verdict is false in each sense: by the plain bootstrap, and as evalcore gives it."""
    labels = random.choice([-1.0, 1.0], rows)
    mean = np.full(width, separation / width**0.5)
    weights = balanced_weights(rows, 300)
    right = np.zeros((2, rows), bool)
    truths = np.zeros(2)
    for side in range(2):
        features = labels[:, None] * mean + random.normal(size=(rows, width))
        for fold in range(folds):
            is_scored = np.arange(rows) % folds == fold
            model = _fit(features[~is_scored], labels[~is_scored])
            right[side, is_scored] = (features[is_scored] @ model) * labels[is_scored] > 0
            truths[side] += 100 * special.ndtr(model @ mean / np.linalg.norm(model)) / folds
    scores = 100 * accuracy(np.ones(rows, bool), right, weights)
    is_false = []
    for draws in (scores[:, 1:], widen_for_folds(scores[:, 1:])):
        found = difference(Sample(scores[:1, 0], draws[:1]), Sample(scores[1:, 0], draws[1:]), rows, False)
        is_false += [not found.interval()[0] <= truths[0] - truths[1] <= found.interval()[1], found.p <= ALPHA]
    return is_false


def main(trials: int = 2000) -> None:
    print("rows, features, separation, folds | false about the models, the methods: plain bootstrap | evalcore")
    for (rows, width, separation), folds in itertools.product(WORLDS, (2, 5, 10)):
        random = np.random.default_rng(0)
        rates = 100 * np.mean([_trial(random, rows, width, separation, folds) for _ in range(trials)], axis=0)
        print(
            "{}, {}, {}, {} | {:.1f}, {:.1f} | {:.1f}, {:.1f}".format(rows, width, separation, folds, *rates),
            flush=True,
        )


if __name__ == "__main__":
    main()
