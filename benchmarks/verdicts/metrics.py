"""False verdicts under each metric, in both directions together.

    python -m benchmarks.verdicts.metrics [--trials 10000] [--metrics ...]

Both recipes are drawn alike, so they are equal on the population. A run's logits are the sum of the example's own
signal, how well the example suits the recipe, and noise. For calibration error there is a further case: two models that
are both calibrated exactly, of which one is much surer.
"""

import argparse
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from benchmarks.verdicts.worlds import balanced_weights
from evalcore.analysis.failures import typical_difference
from evalcore.analysis.statistic import ALPHA, Sample
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.optional_metrics import OPTIONAL_METRICS
from evalcore.data.task import Task

DRAWS = 200
SEEDS = (1, 2, 5)
"""One stands for a recipe that no seed changes."""
Run = dict[str, np.ndarray]
World = Callable[[np.random.Generator, int], list[Run]]
"""Takes the number of rows, and returns the runs of one recipe and then those of the other."""


def _runs(gold: np.ndarray, logits: np.ndarray) -> list[Run]:
    return [{"label": gold, "prediction": own.argmax(axis=1), "logits": own} for own in logits]


def classes(shares: np.ndarray, random: np.random.Generator, rows: int) -> list[Run]:
    gold = random.choice(len(shares), rows, p=shares / shares.sum())
    shape = (rows, len(shares))
    signal = np.eye(len(shares))[gold] * (1.5 + np.log(len(shares)) / 2) + 0.8 * random.normal(size=shape)
    logits = signal + 0.5 * random.normal(size=(2, 1, *shape)) + 0.3 * random.normal(size=(2, max(SEEDS), *shape))
    return _runs(gold, logits.reshape(-1, *shape))


def both_calibrated(random: np.random.Generator, rows: int) -> list[Run]:
    """Each class is a unit normal at ± a distance, and the logits are those of the exact posterior."""
    gold = random.integers(2, size=rows)
    distance = np.array([2.2, 0.7])[:, None, None]
    noise = 0.9 * random.normal(size=(2, 1, rows)) + 0.19**0.5 * random.normal(size=(2, max(SEEDS), rows))
    evidence = (distance * (distance * (2 * gold - 1) + noise)).reshape(-1, rows)
    return _runs(gold, np.stack([-evidence, evidence], axis=-1))


def scores(random: np.random.Generator, rows: int) -> list[Run]:
    gold = random.random(rows) * 5
    errors = random.normal(size=rows) + 0.6 * random.normal(size=(2, 1, rows))
    predictions = gold + errors + 0.3 * random.normal(size=(2, max(SEEDS), rows))
    return [{"label": gold, "prediction": own} for own in predictions.reshape(-1, rows)]


def several_labels(random: np.random.Generator, rows: int) -> list[Run]:
    """Twelve labels, of which the rarest applies to one row in 24."""
    gold = random.random((rows, 12)) < 0.5 / np.arange(1, 13)
    found = 2.5 * gold + _noise(random, *gold.shape) > 1.5
    label = _label_names(gold)
    return [{"label": label, "prediction": _label_names(own)} for own in found]


def _label_names(applies: np.ndarray) -> np.ndarray:
    return np.fromiter((np.flatnonzero(row).astype(str) for row in applies), object)


def tags(random: np.random.Generator, rows: int) -> list[Run]:
    """Sentences of four words. Each word is an entity or not."""
    gold = random.random((rows, 4)) < 0.2
    label = np.where(gold, "B-x", "O")
    found = 2.5 * gold + _noise(random, *gold.shape) > 1.5
    return [{"label": label, "prediction": np.where(own, "B-x", "O")} for own in found]


def spans(random: np.random.Generator, rows: int) -> list[Run]:
    """An answer is wrong, half right or right."""
    answers = np.array(["no", "red", "red house"])[np.digitize(_noise(random, rows), [-1, -0.4])]
    return [{"answers": np.full((rows, 1), "red house"), "prediction": own} for own in answers]


def _noise(random: np.random.Generator, *shape: int) -> np.ndarray:
    """Return for each run the sum of the noise of the example, of its recipe and of its seed."""
    of_recipes = 0.8 * random.normal(size=shape) + 0.5 * random.normal(size=(2, 1, *shape))
    return (of_recipes + 0.3 * random.normal(size=(2, max(SEEDS), *shape))).reshape(-1, *shape)


def _recalls(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return [runs, draws, classes]. A class that is not drawn has NaN."""
    of_class = gold[:, None] == np.unique(gold)
    with np.errstate(invalid="ignore"):
        return weights @ ((predicted == gold)[..., None] & of_class) / (weights @ of_class)


def _median_error(gold: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    drawn = np.stack([np.repeat(np.arange(len(gold)), counts) for counts in weights.astype(int)])
    return np.median(np.abs(predicted - gold)[:, drawn], axis=2)


USER_METRICS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "balanced_accuracy": lambda *arrays: np.nanmean(_recalls(*arrays), axis=2),
    "worst_recall": lambda *arrays: np.nanmin(_recalls(*arrays), axis=2),
    "squared_error": lambda gold, predicted, weights: (predicted - gold) ** 2 @ weights.T / len(gold),
    "median_error": _median_error,
}
"""Metrics that users bring, two of them not smooth. These take weights, which gives the same scores far sooner."""


def _task(kind: str, labels: Iterable[object] = ()) -> Task:
    return Task(name="own", title="own", kind=kind, labels=tuple(map(str, labels)), metrics=(), positive=1)


_OF_ANY_CLASSES = ("accuracy", "matthews", "macro_f1", "balanced_accuracy")
CASES: dict[str, tuple[Task, World, int, tuple[str, ...]]] = {
    "two classes, 85 to 15": (
        _task("classification", range(2)),
        partial(classes, np.array([85.0, 15.0])),
        150,
        (*_OF_ANY_CLASSES, "f1", *OPTIONAL_METRICS),
    ),
    "5 classes": (_task("classification", range(5)), partial(classes, np.ones(5)), 150, ("worst_recall",)),
    "30 skewed classes": (
        _task("classification", range(30)),
        partial(classes, 1 / np.arange(1, 31)),
        150,
        _OF_ANY_CLASSES,
    ),
    "both calibrated": (_task("classification", range(2)), both_calibrated, 300, ("ece",)),
    "regression": (_task("regression"), scores, 150, ("pearson", "spearman", "squared_error", "median_error")),
    "several labels": (_task("multilabel", range(12)), several_labels, 150, ("macro_f1", "micro_f1", "exact_match")),
    "tags": (_task("tagging", ["O", "B-x"]), tags, 150, ("f1", "precision", "recall")),
    "spans": (_task("span"), spans, 150, ("em", "f1")),
}


def _scores(task: Task, metric: str, runs: list[Run], weights: np.ndarray) -> np.ndarray:
    if metric in USER_METRICS:
        return 100 * USER_METRICS[metric](*scorer_of(task).metric_inputs(runs), weights)
    return scorer_of(task).scorer(metric, runs)(weights)


def false_rates(task: Task, world: World, rows: int, metric: str, trials: int) -> np.ndarray:
    """Return the rate in percent for each of `SEEDS`."""
    random = np.random.default_rng(0)
    weights = balanced_weights(rows, DRAWS)
    false = np.zeros(len(SEEDS))
    for _ in range(trials):
        drawn = _scores(task, metric, world(random, rows), weights).reshape(2, max(SEEDS), -1)
        for index, seeds in enumerate(SEEDS):
            a, b = (Sample(own[:seeds, 0], own[:seeds, 1:]) for own in drawn)
            false[index] += typical_difference(a, b, rows, False, False).p <= ALPHA
    return 100 * false / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--metrics", nargs="+")
    options = parser.parse_args()
    print("case", "rows", "metric", *(f"{seeds} seeds" for seeds in SEEDS), sep=" | ")
    for case, (task, world, rows, metrics) in CASES.items():
        for metric in metrics:
            if metric in (options.metrics or metrics):
                rates = false_rates(task, world, rows, metric, options.trials)
                print(case, rows, metric, *(f"{rate:.1f}" for rate in rates), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
