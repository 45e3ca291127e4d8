"""Which rows a run trains on and scores. The choice never depends on the seed, so seeds and recipes share rows."""

from threading import Lock

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from evalcore.errors import EvalcoreError
from evalcore.spec.run import RunSpec
from evalcore.spec.training import Training
from evalcore.tasks.dataset import Dataset
from evalcore.tasks.kind import kind_of
from evalcore.tasks.own.splitting import held_out, joins_rows


def shuffled(count: int) -> np.ndarray:
    # RandomState's stream is frozen across NumPy releases; Generator's is not.
    return np.random.RandomState(0).permutation(count)


def sample(rows: pd.DataFrame, limit: int | None) -> pd.DataFrame:
    """At most `limit` random rows, in their order and with their index. A smaller sample is part of a larger one."""
    return rows.iloc[np.sort(shuffled(len(rows))[:limit])]


def select_rows(spec: RunSpec) -> dict[str, pd.DataFrame]:
    """`train`, `holdout` and the scored splits, as far as the run uses them. The index is the row's number."""
    settings, data = spec.training, spec.data
    if settings.mode == "geometry":
        return {}
    splits = {split: sample(data.read(split), settings.max_eval_rows) for split in data.rows if split != "train"}
    if not settings.trains and not settings.fits_threshold(data.task):
        return splits
    train = data.read("train")
    if settings.holdout:
        held = held_out(train, kind_of(data.task), settings.holdout, seed=0, by="chance")
        if min(held.sum(), (~held).sum()) < 2:
            raise EvalcoreError(
                f"A holdout of {settings.holdout:g} of {len(train)} training rows leaves fewer than 2 rows on one side."
            )
        splits["holdout"], train = sample(train[held], settings.max_eval_rows), train[~held]
    return {"train": sample(train, settings.max_train_rows), **splits}


@cached(LRUCache(256), key=lambda data: (data.fingerprint, data.task.kind, data.task.symmetric), lock=Lock())
def has_copies(data: Dataset) -> bool:
    """Whether a holdout has more to keep together than the questions on one context."""
    return "train" in data.rows and joins_rows(data.read("train"), kind_of(data.task))


def subset_note(data: Dataset, settings: Training, split: str, used: int) -> str:
    """Says how the rows used differ from the official split, apart from a holdout; empty if they do not."""
    available = data.rows[split]
    official = data.task.rows.get(split, available)
    limit = settings.max_train_rows if split == "train" else settings.max_eval_rows
    if available == official and (used != limit or used == available):
        return ""
    return f"{used:,} of {official:,} rows" if used < official else f"{used:,} rows, not the official {official:,}"
