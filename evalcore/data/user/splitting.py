"""Cut a split that leaks nothing, and find rows that are in two splits."""

import hashlib
import re
import unicodedata
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from evalcore.data.kind import Kind
from evalcore.data.kind_reader import reader_of

_SPACING = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]+")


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
    return np.isin(groups, order[taken])


def fold_numbers(rows: pd.DataFrame, kind: Kind, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. The groups of each stratum are dealt out in turn, so a group is never split."""
    groups = row_groups(rows, kind)
    order = np.lexsort((np.random.RandomState(seed).permutation(groups.max() + 1), _strata(rows, groups, kind)))
    return (np.argsort(order) % folds)[groups]


def _strata(rows: pd.DataFrame, groups: np.ndarray, kind: Kind) -> np.ndarray:
    return pd.factorize(reader_of(kind.task).strata(rows["label"].groupby(groups).first()), sort=True)[0]


def row_groups(rows: pd.DataFrame, kind: Kind) -> np.ndarray:
    """Give each row a group number, in order of first appearance.

    Duplicates share a number, and so do the questions on one context and the rows of one `group`.
    """
    groups = pd.factorize(duplicate_keys(rows, kind))[0]
    if "group" not in rows:
        return groups
    # Two customers who sent the same text are one group.
    named = pd.factorize(rows["group"])[0] + len(rows)
    size = 2 * len(rows)
    links = sparse.coo_array((np.ones(len(rows)), (groups, named)), (size, size))
    return pd.factorize(connected_components(links, directed=False)[1][groups])[0]


def joins_rows(rows: pd.DataFrame, kind: Kind) -> bool:
    """Return whether `row_groups` joins any rows besides the questions on an identical context."""
    apart = rows[kind.context_column].nunique() if kind.context_column else len(rows)
    return bool(row_groups(rows, kind).max() + 1 < apart)


def duplicate_keys(rows: pd.DataFrame, kind: Kind) -> pd.Series:
    return _keys(rows, _deciding_columns(rows, kind), kind.task.symmetric)


def shared_rows(train: pd.DataFrame, scored: pd.DataFrame, kind: Kind) -> np.ndarray:
    """Return the positions in `scored` of rows that are also in `train`."""
    return np.flatnonzero(input_keys(scored, kind).isin(set(input_keys(train, kind))))


def input_keys(rows: pd.DataFrame, kind: Kind) -> pd.Series:
    """Return keys that are equal for rows which give a model the same input."""
    return _keys(rows, [name for name in ("text", "text2", "options") if name in rows], kind.task.symmetric)


def _deciding_columns(rows: pd.DataFrame, kind: Kind) -> list[str]:
    return [kind.context_column] if kind.context_column else [name for name in ("text", "text2") if name in rows]


def _keys(rows: pd.DataFrame, columns: list[str], in_any_order: bool) -> pd.Series:
    """Return keys that are equal for rows which differ only in case, spacing or Unicode form."""
    keys = [_SPACING.sub("", unicodedata.normalize("NFKC", text).casefold()) for text in _joined(rows, columns)]
    return pd.Series(["\0".join(sorted(key.split("\0"))) for key in keys] if in_any_order else keys, dtype=object)


def _joined(rows: pd.DataFrame, columns: list[str]) -> pd.Series:
    texts = [list(map("\0".join, rows[name])) if name == "options" else rows[name].tolist() for name in columns]
    return pd.Series(list(map("\0".join, zip(*texts, strict=True))), dtype=object)
