"""Choose the rows that a run trains on and scores. The choice ignores the seed, so all runs share the same rows."""

from threading import Lock

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.data.user.splitting import joins_rows


def fixed_permutation(count: int) -> np.ndarray:
    # RandomState's stream is frozen across NumPy releases; Generator's is not.
    return np.random.RandomState(0).permutation(count)


def sample_rows(rows: pd.DataFrame, limit: int | None) -> pd.DataFrame:
    """Return at most `limit` random rows, with their order and index. A smaller sample is a subset of a larger one."""
    return rows.iloc[np.sort(fixed_permutation(len(rows))[:limit])]


@cached(LRUCache(256), key=lambda data: (data.fingerprint, data.task.kind, data.task.symmetric), lock=Lock())
def has_copies(data: Dataset) -> bool:
    """Return whether the training rows have duplicates or groups, beyond questions on the same context."""
    return "train" in data.rows and joins_rows(data.read("train"), kind_of(data.task))
