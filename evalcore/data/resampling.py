"""Bootstrap a run's metric over examples, or over groups of them. Runs on the same rows get the same draws."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import Predictions, scorer_of
from evalcore.data.task import Task
from evalcore.data.user.splitting import row_groups

DRAWS = 1000
_CELLS = 4_000_000


def groups_of(rows: pd.DataFrame, task: Task) -> np.ndarray | None:
    """Number the rows that share a `group` or a context, from 0. Return None if all rows are independent."""
    kind = kind_of(task)
    return row_groups(rows, kind) if "group" in rows or kind.context_column else None


def draw_weights(
    examples: int, seed: int, draws: int = DRAWS, groups: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Yield chunks of a [draws, examples] matrix that counts how often each example is drawn.

    A group is drawn whole.
    """
    random = np.random.RandomState(seed)
    units = examples if groups is None else int(groups.max()) + 1
    # Drawing all n groups would give only (n − 1) / n of the variance, which matters when there are few.
    picks = units if groups is None else max(units - 1, 1)
    size = max(_CELLS // examples, 1)
    for done in range(0, draws, size):
        count = min(size, draws - done)
        drawn = random.randint(units, size=(count, picks)) + units * np.arange(count)[:, None]
        weights = np.bincount(drawn.ravel(), minlength=count * units).reshape(count, units).astype(float)
        yield weights if groups is None else weights[:, groups]


def seed_of(fingerprint: str) -> int:
    return int(fingerprint[:8], 16)


def bootstrap_scores(
    task: Task, metric: str, runs: Sequence[Predictions], seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return [runs, DRAWS] bootstrap scores for the predictions of several runs on one split."""
    weights = draw_weights(len(runs[0]["prediction"]), seed, groups=groups)
    return np.hstack(list(map(scorer_of(task).scorer(metric, runs), weights)))
