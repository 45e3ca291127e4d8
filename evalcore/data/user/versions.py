"""Find the rows of one file that are versions of the rows of another: corrected, cleaned or relabelled."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import regex

from evalcore.data.kind import Kind
from evalcore.data.user.copies import exact_key, find_copies
from evalcore.data.user.splitting import duplicate_keys

_NO_LETTER = regex.compile(r"[^\w\0]|_")
_FEWEST_BY_LABEL = 10


def row_keys(rows: pd.DataFrame) -> pd.Series:
    """Return keys that are equal for rows whose inputs differ only in case and spacing."""
    columns = [
        rows[name].map(" \1 ".join) if name == "options" else rows[name]
        for name in rows.filter(["text", "text2", "options"])
    ]
    return pd.Series([exact_key("\0".join(texts)) for texts in zip(*columns, strict=True)], rows.index, object)


def _letters(rows: pd.DataFrame) -> pd.Series:
    return row_keys(rows).map(lambda key: _NO_LETTER.sub("", key) or key)


def gold_of(rows: pd.DataFrame, kind: Kind) -> pd.Series:
    def hashable(label: object) -> Hashable:
        return tuple(label) if isinstance(label, list | np.ndarray) else label

    return rows[kind.gold_column].map(hashable)


def pair_rows(one: pd.DataFrame, other: pd.DataFrame) -> np.ndarray:
    """For each row of `one`: return the position of the same input in `other`, or −1. Each is used once."""
    keys = (row_keys(rows) for rows in (one, other))
    first, second = (pd.MultiIndex.from_arrays([key, key.groupby(key).cumcount()]) for key in keys)
    return second.get_indexer(first)


def are_versions(new: pd.DataFrame, scored: pd.DataFrame, kind: Kind, near: bool, is_cut: bool) -> np.ndarray:
    """Return a mask of the `new` rows that would give away a scored row. Either may have a column `id`.

    If the scored rows were cut from a training file, their groups and their contexts count too.
    """
    found = find_copies(new, scored, kind, near).is_copy | _letters(new).isin(_letters(scored)).to_numpy()
    if is_cut:
        found |= duplicate_keys(new, kind).isin(duplicate_keys(scored, kind)).to_numpy()
        if "group" in new and "group" in scored and not kind.task.scored_from:
            found |= new["group"].isin(scored["group"]).to_numpy()
    return found | _have_the_id_of_one(new, scored, kind, found)


def _have_the_id_of_one(new: pd.DataFrame, scored: pd.DataFrame, kind: Kind, is_copy: np.ndarray) -> np.ndarray:
    """Two files may each count their rows from 1. So ids are believed only if the texts or the labels bear them out."""
    if "id" not in new or "id" not in scored:
        return np.zeros(len(new), bool)
    places = pd.Index(scored["id"]).get_indexer(new["id"])
    has_id = places >= 0
    if not has_id.any():
        return has_id
    ours = gold_of(new, kind)[has_id]
    theirs = gold_of(scored, kind).iloc[places[has_id]]
    by_chance = float(ours.map(theirs.value_counts(normalize=True).to_dict().get).astype(float).fillna(0).mean())
    agreement = np.mean([one == other for one, other in zip(ours, theirs, strict=True)])
    do_labels_agree = has_id.sum() >= _FEWEST_BY_LABEL and agreement > (1 + by_chance) / 2
    return has_id & bool(is_copy[has_id].mean() >= 0.5 or do_labels_agree)
