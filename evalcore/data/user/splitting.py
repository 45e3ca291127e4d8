"""Cut a split or folds that keep each group whole."""

import hashlib
import heapq
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from evalcore.data.kind import Kind
from evalcore.data.kind_reader import reader_of
from evalcore.data.user.copies import exact_key

_UNEVEN = 1.5
"""Groups are dealt out whatever their size, unless a part then misses its share by more than this factor."""


def holdout_mask(
    rows: pd.DataFrame, kind: Kind, share: float, seed: int, by: Literal["strata", "hash", "chance"]
) -> np.ndarray:
    """Return a [rows] mask of the rows to set aside for a validation split or a holdout. A group is never split."""
    groups = row_groups(rows, kind)
    count = groups.max() + 1
    # RandomState's stream is frozen across NumPy releases; Generator's is not.
    shuffled = np.random.RandomState(seed).permutation(count)
    if by == "chance":
        return np.isin(groups, shuffled[count - round(count * share) :])
    if by == "hash":
        texts = _joined(rows, ["group"] if "group" in rows else _deciding_columns(rows, kind))
        names = texts.map(lambda text: " ".join(text.casefold().split())).groupby(groups).min()
        digests = (hashlib.sha256(f"{seed} {name}".encode()).digest() for name in names)
        return np.array([int.from_bytes(digest[:8]) < share * 2**64 for digest in digests])[groups]
    strata = _strata(rows, groups, kind)
    # Shuffle within strata, then take rows at even steps. That way rounding does not add up over many small strata.
    order = np.lexsort((shuffled, strata))
    taken = np.diff(np.floor(np.arange(count + 1) * share + 0.5)) > 0
    if kind.splits_keep_lone_labels and "group" not in rows:
        taken &= np.bincount(strata)[strata[order]] > 1
    held = np.isin(groups, order[taken])
    sizes = np.bincount(groups)
    if 1 / _UNEVEN <= held.mean() / share <= _UNEVEN or sizes.min() == sizes.max():
        return held
    return _groups_that_fit(sizes, shuffled, share * len(rows))[groups]


def _groups_that_fit(sizes: np.ndarray, order: np.ndarray, wanted: float) -> np.ndarray:
    """Go through the groups in this order, and take each one that brings the count of rows nearer to `wanted`."""
    taken = np.zeros(len(sizes), bool)
    for group in order:
        if sizes[group] < 2 * wanted:
            taken[group] = True
            wanted -= sizes[group]
    return taken


def fold_numbers(rows: pd.DataFrame, kind: Kind, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. The groups of each stratum are dealt out in turn, so a group is never split."""
    groups = row_groups(rows, kind)
    order = np.lexsort((np.random.RandomState(seed).permutation(groups.max() + 1), _strata(rows, groups, kind)))
    fold_of_group = np.argsort(order) % folds
    shares = np.bincount(fold_of_group[groups], minlength=folds) * folds / len(rows)
    if shares.min() < 1 / _UNEVEN or shares.max() > _UNEVEN:
        # The largest groups go first, each to the fold that has the fewest rows so far.
        sizes = np.bincount(groups)
        smallest_first = [(0, fold) for fold in range(folds)]
        for group in order[np.argsort(-sizes[order], kind="stable")]:
            size, fold_of_group[group] = smallest_first[0]
            heapq.heapreplace(smallest_first, (size + sizes[group], fold_of_group[group]))
    return fold_of_group[groups]


def _strata(rows: pd.DataFrame, groups: np.ndarray, kind: Kind) -> np.ndarray:
    return pd.factorize(reader_of(kind.task).strata(rows["label"].groupby(groups).first()), sort=True)[0]


def row_groups(rows: pd.DataFrame, kind: Kind) -> np.ndarray:
    """Give each row a group number, in order of first appearance.

    The rows of one `group` share a number, and so do the questions on one context. Without groups, copies do. A copy
    does not join two groups, because a few stock phrases would then chain all customers into one.
    """
    if "group" not in rows:
        return pd.factorize(duplicate_keys(rows, kind))[0]
    named = pd.factorize(rows["group"])[0]
    if not kind.context_column:
        return named
    contexts = pd.factorize(duplicate_keys(rows, kind))[0]
    size = 2 * len(rows)
    links = sparse.coo_array((np.ones(len(rows)), (contexts, named + len(rows))), (size, size))
    return pd.factorize(connected_components(links, directed=False)[1][contexts])[0]


def joins_rows(rows: pd.DataFrame, kind: Kind) -> bool:
    """Return whether `row_groups` joins any rows besides the questions on an identical context."""
    apart = rows[kind.context_column].nunique() if kind.context_column else len(rows)
    return bool(row_groups(rows, kind).max() + 1 < apart)


def duplicate_keys(rows: pd.DataFrame, kind: Kind) -> pd.Series:
    """Return keys that are equal for copies, and for the questions on one context."""
    keys = list(map(exact_key, _joined(rows, _deciding_columns(rows, kind))))
    if kind.task.symmetric:
        keys = ["\0".join(sorted(key.split("\0"))) for key in keys]
    return pd.Series(keys, dtype=object)


def _deciding_columns(rows: pd.DataFrame, kind: Kind) -> list[str]:
    return [kind.context_column] if kind.context_column else [name for name in ("text", "text2") if name in rows]


def _joined(rows: pd.DataFrame, columns: list[str]) -> pd.Series:
    texts = [rows[name].tolist() for name in columns]
    return pd.Series(list(map("\0".join, zip(*texts, strict=True))), dtype=object)
