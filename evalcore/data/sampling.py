"""Choose among a split's rows. No choice depends on the recipe, so runs can be compared on the same rows."""

from threading import Lock

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.data.user.splitting import duplicate_keys, joins_rows
from evalcore.errors import EvalcoreError, Message

_SHOTS_STREAM = 2**31
"""Keeps the draw apart from the order of the batches, which is seeded by the seed and the epoch."""


def fixed_permutation(count: int) -> np.ndarray:
    # RandomState's stream is frozen across NumPy releases; Generator's is not.
    return np.random.RandomState(0).permutation(count)


def sample_rows(rows: pd.DataFrame, limit: int | None) -> pd.DataFrame:
    """Return at most `limit` random rows, with their order and index. A smaller sample is a subset of a larger one."""
    return rows.iloc[np.sort(sampling_order(rows)[:limit])]


def sampling_order(rows: pd.DataFrame) -> np.ndarray:
    order = fixed_permutation(len(rows))
    if "question" in rows:  # A question is right only if all its answers are, so they stay together.
        order = np.argsort(order[pd.factorize(rows["question"])[0]], kind="stable")
    return order


def draw_shots(rows: pd.DataFrame, task: Task, shots: int, seed: int) -> pd.DataFrame:
    """Return `shots` rows of each class in random order, or that many rows if the task has no classes.

    With the same seed, a smaller draw is a subset of a larger one.
    """
    shuffled = rows.iloc[np.random.RandomState([seed, _SHOTS_STREAM, 0]).permutation(len(rows))]
    if not kind_of(task).draws_by_class:
        available = {"training rows": len(rows)}
        drawn = shuffled[:shots]
    else:
        counts = np.bincount(rows["label"], minlength=len(task.labels))
        available = {f"training rows of '{name}'": int(n) for name, n in zip(task.spelt_labels, counts, strict=True)}
        drawn = shuffled.groupby("label").head(shots)
    what, fewest = min(available.items(), key=lambda pair: pair[1])
    if fewest < shots:
        raise EvalcoreError(Message("{shots} is {}, and {} has only {:,} {}.", shots, task.title, fewest, what))
    return drawn


@cached(LRUCache(256), key=lambda data: (data.fingerprint, data.task.kind, data.task.symmetric), lock=Lock())
def has_copies(data: Dataset) -> bool:
    """Return whether the training rows have duplicates or groups, beyond questions on the same context."""
    return "train" in data.rows and joins_rows(data.read("train"), kind_of(data.task))


@cached(LRUCache(256), key=lambda data: (data.fingerprint, data.task.kind, data.task.symmetric), lock=Lock())
def has_copies_across_groups(data: Dataset) -> bool:
    kind = kind_of(data.task)
    if not data.task.has_groups or kind.context_column:
        return False
    rows = data.read("train")
    return bool(rows["group"].groupby(duplicate_keys(rows, kind)).nunique().max() > 1)
