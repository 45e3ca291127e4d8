"""Cutting a validation split, and finding rows that are in two splits."""

import hashlib

import numpy as np
import pandas as pd

from evalcore.tasks.kind import Kind
from evalcore.tasks.own.source import OwnData


def held_out(rows: pd.DataFrame, kind: Kind, source: OwnData) -> np.ndarray:
    """[rows]: which go to validation. Questions on one context stay together, and so do copies of one row."""
    share, seed = source.validation_share, source.split_seed
    together = [kind.context_column] if kind.context_column else [name for name in ("text", "text2") if name in rows]
    if source.split_by == "hash":
        digests = (hashlib.sha256(f"{seed} {text}".encode()).digest() for text in _inputs(rows[together]))
        return np.array([int.from_bytes(digest[:8]) < share * 2**64 for digest in digests])
    groups = rows.groupby(together, sort=False).ngroup().to_numpy()
    strata = pd.factorize(kind.strata(rows["label"].groupby(groups).first()), sort=True)[0]
    # Shuffled within strata and then taken at even steps, so that rounding does not add up over many small strata.
    order = np.lexsort((np.random.RandomState(seed).permutation(len(strata)), strata))
    taken = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.5)) > 0
    if kind.splits_keep_lone_labels:
        taken &= np.bincount(strata)[strata[order]] > 1
    return np.isin(groups, order[taken])


def shared_rows(train: pd.DataFrame, scored: pd.DataFrame) -> np.ndarray:
    """The places in `scored` of rows whose input is also in `train`, apart from case and spacing."""
    return np.flatnonzero(_inputs(scored).isin(set(_inputs(train))))


def _inputs(rows: pd.DataFrame) -> pd.Series:
    columns = [
        rows[name].map(str if name != "options" else "\0".join) for name in ("text", "text2", "options") if name in rows
    ]
    return pd.Series([" ".join("\0".join(parts).casefold().split()) for parts in zip(*columns, strict=True)])
