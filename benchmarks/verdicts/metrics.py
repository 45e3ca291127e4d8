"""False verdicts under each metric, in both directions together.

    python -m benchmarks.verdicts.metrics [--trials 1000] [--metrics ...]

Both recipes are drawn alike, so they are equal on the population. A run's logits are the sum of the example's own
signal, how well the example suits the recipe, and noise. For calibration error there is a further case: two models that
are both calibrated exactly, of which one is much surer.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np

from evalcore.analysis.failures import typical_difference
from evalcore.analysis.statistic import ALPHA, Sample
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.optional_metrics import OPTIONAL_METRICS
from evalcore.data.resampling import draw_weights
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


def _task(count: int) -> Task:
    kind = "classification" if count else "regression"
    return Task(name="own", title="own", kind=kind, labels=tuple(map(str, range(count))), metrics=(), positive=1)


_OF_ANY_CLASSES = ("accuracy", "matthews", "macro_f1")
CASES: dict[str, tuple[Task, World, int, tuple[str, ...]]] = {
    "two classes, 85 to 15": (
        _task(2),
        partial(classes, np.array([85.0, 15.0])),
        150,
        (*_OF_ANY_CLASSES, "f1", *OPTIONAL_METRICS),
    ),
    "30 skewed classes": (_task(30), partial(classes, 1 / np.arange(1, 31)), 150, _OF_ANY_CLASSES),
    "both calibrated": (_task(2), both_calibrated, 300, ("ece",)),
    "regression": (_task(0), scores, 150, ("pearson", "spearman")),
}


def false_rates(task: Task, world: World, rows: int, metric: str, trials: int) -> np.ndarray:
    """Return the rate in percent for each of `SEEDS`."""
    random = np.random.default_rng(0)
    weights = np.vstack([np.ones(rows), *draw_weights(rows, seed=0, draws=DRAWS)])
    false = np.zeros(len(SEEDS))
    for _ in range(trials):
        drawn = scorer_of(task).scorer(metric, world(random, rows))(weights).reshape(2, max(SEEDS), -1)
        for index, seeds in enumerate(SEEDS):
            a, b = (Sample(own[:seeds, 0], own[:seeds, 1:]) for own in drawn)
            false[index] += typical_difference(a, b, rows, False, False).p <= ALPHA
    return 100 * false / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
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
