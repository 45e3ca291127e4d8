"""Which rows a run trains on and scores. The choice never depends on the seed, so seeds and recipes share rows."""

from threading import Lock

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.data.user.splitting import joins_rows


def shuffled(count: int) -> np.ndarray:
    # RandomState's stream is frozen across NumPy releases; Generator's is not.
    return np.random.RandomState(0).permutation(count)


def sample(rows: pd.DataFrame, limit: int | None) -> pd.DataFrame:
    """At most `limit` random rows, in their order and with their index. A smaller sample is part of a larger one."""
    return rows.iloc[np.sort(shuffled(len(rows))[:limit])]


@cached(LRUCache(256), key=lambda data: (data.fingerprint, data.task.kind, data.task.symmetric), lock=Lock())
def has_copies(data: Dataset) -> bool:
    """Whether a holdout has more to keep together than the questions on one context."""
    return "train" in data.rows and joins_rows(data.read("train"), kind_of(data.task))
