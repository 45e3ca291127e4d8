"""A run's metric under a bootstrap over examples. Runs on the same rows get the same draws."""

from collections.abc import Iterator, Sequence

import numpy as np

from evalcore.tasks.kind import Predictions, kind_of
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


def seed_of(fingerprint: str) -> int:
    return int(fingerprint[:8], 16)


def resample(task: Task, metric: str, runs: Sequence[Predictions], seed: int) -> np.ndarray:
    """The predictions of several runs on one split → [runs, DRAWS] scores."""
    return np.hstack(list(map(kind_of(task).scorer(metric, runs), draw_weights(len(runs[0]["prediction"]), seed))))
