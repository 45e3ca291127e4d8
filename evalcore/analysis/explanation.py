"""Find where the gap between two recipes lies.

The claim about a slice is that the gap differs between it and the rest of the rows. Bonferroni's correction covers the
search. Of the slices that pass, the one that accounts for most of the variation in the rows' gaps is reported. Its rows
are then taken out, and the search runs again, so no two reported slices overlap.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from evalcore.analysis.slice_statistic import Gaps, RowScores, SliceSums
from evalcore.analysis.slices import MIN_ROWS, Candidates

MOST_SLICES = 3
_SHARES = {"plain": 0.5, "word": 0.25, "pair": 0.25}
"""Each family's share of the level. The many words and pairs would otherwise drown the few columns."""
_PAIRED = 48
"""Pairs are made of this many slices, those that stand out most. The correction counts every possible pair."""
_PAIRED_OF_A_FEATURE = 8
_NARROWER = 1e-3
"""A pair must differ at this level from the rest of each of its two slices."""
_SPILLS_OVER = 0.05
"""That rest must not differ in the same way from the other rows, at this level. Otherwise that slice is named."""


@dataclass(frozen=True, eq=False)
class SliceGap:
    name: str
    rows: np.ndarray
    """The positions of its rows. Those that show its gap best come first."""
    gap: float
    interval: tuple[float, float]
    level: float
    """The interval's confidence is 1 minus this."""

    @property
    def outcome(self) -> Literal["better", "worse", "not settled"]:
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "not settled"


@dataclass(frozen=True)
class Explanation:
    whole: SliceGap
    slices: list[SliceGap]
    """Those in which the gap differs from the rest, the most telling first."""
    rest: SliceGap
    """The rows that are in none of them."""


def explain(scores: RowScores, candidates: Candidates, level: float) -> Explanation:
    """Search the slices. If the gap is the same in all, the chance of reporting any is at most `level`."""
    among = np.ones(len(scores.gaps), bool)
    whole = slice_gap(scores, "all rows", among, level)
    found: list[SliceGap] = []
    while len(found) < MOST_SLICES and among.sum() >= 2 * MIN_ROWS and candidates.names:
        best = _most_telling(scores, candidates, among, level, whole)
        if best is None:
            break
        name, has_row, its_level = best
        name += ", outside the above" if (has_row & ~among).any() else ""
        found.append(slice_gap(scores, name, has_row & among, its_level))
        among = among & ~has_row
    return Explanation(whole, found, slice_gap(scores, "the rest", among, level))


def named_gaps(scores: RowScores, slices: Mapping[str, np.ndarray], level: float) -> list[SliceGap]:
    """Test slices that the user named. There was no search, so only their number is corrected for."""
    return [slice_gap(scores, name, has_row, level / len(slices)) for name, has_row in slices.items()]


def slice_gap(scores: RowScores, name: str, has_row: np.ndarray, level: float) -> SliceGap:
    sums = SliceSums(scores, np.ones(len(has_row), bool))
    members = sparse.csr_array(has_row[None].astype(float))
    gaps = sums.gaps(sums.of(members), members)
    gap = float(gaps.value[0])
    rows = np.flatnonzero(has_row)
    clearest_first = rows[np.argsort(-np.sign(gap) * scores.gaps[rows], kind="stable")]
    return SliceGap(name, clearest_first, gap, gaps.interval(0, level), level)


def _most_telling(
    scores: RowScores, candidates: Candidates, among: np.ndarray, level: float, whole: SliceGap
) -> tuple[str, np.ndarray, float] | None:
    """Return the best slice among these rows: its name, its [rows] mask, and the level that it had to pass."""
    sums = SliceSums(scores, among)
    count = len(candidates.names)

    # 1. Add the pairs of the slices that stand out most.
    of_singles = sums.of(candidates.members)
    first, second = _to_pair(sums.gaps(of_singles) - sums.gaps(sums.total - of_singles), candidates.features)
    pairs = sparse.csr_array(candidates.members[first].multiply(candidates.members[second]))
    of_pairs = sums.of(pairs)
    members = sparse.vstack([candidates.members, pairs], format="csr")
    of_all = np.vstack([of_singles, of_pairs])

    # 2. Test each against the rest, at its share of the level.
    words = int(candidates.is_word.sum())
    of_singles_levels = np.where(
        candidates.is_word, _SHARES["word"] / max(words, 1), _SHARES["plain"] / max(count - words, 1)
    )
    levels = level * np.r_[of_singles_levels, np.full(len(first), _SHARES["pair"] / max(count * (count - 1) / 2, 1))]
    inside = sums.gaps(of_all, members)
    contrast = inside - sums.gaps(sums.total - of_all)
    is_eligible = contrast.rows >= MIN_ROWS
    for parents in (first, second):
        remainder = sums.gaps(of_singles[parents] - of_pairs)
        narrowing = sums.gaps(of_pairs) - remainder
        spill = remainder - sums.gaps(sums.total - of_singles[parents])
        spills_over = (spill.p <= _SPILLS_OVER) & (spill.value * narrowing.value > 0)
        is_eligible[count:] &= (narrowing.p <= _NARROWER) & (narrowing.rows >= MIN_ROWS) & ~spills_over
    passes = is_eligible & (contrast.p <= levels)

    # 3. Where the better recipe is worse comes first, because that is what stops a release.
    is_reversed = is_eligible & (inside.p <= levels) & (inside.value * whole.gap < 0)
    if whole.outcome != "not settled" and is_reversed.any():
        passes = is_reversed
    if not passes.any():
        return None
    accounted = inside.rows * (among.sum() - inside.rows) * contrast.value**2
    # A slice and its opposite account for the same. The one with the larger gap is named.
    is_best = passes & (accounted >= accounted[passes].max() * (1 - 1e-9))
    best = int(np.argmax(np.where(is_best, np.abs(inside.value), -1)))
    parts = [best] if best < count else [first[best - count], second[best - count]]
    name = " and ".join(candidates.names[part] for part in parts)
    return name, members[[best]].toarray()[0] > 0, float(levels[best])


def _to_pair(contrast: Gaps, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the second slice of each pair to try."""
    order = np.argsort(np.where(contrast.rows >= MIN_ROWS, -np.abs(contrast.value) / contrast.error, 0), kind="stable")
    place_in_feature = pd.Series(features[order]).groupby(features[order]).cumcount().to_numpy()
    chosen = np.sort(order[place_in_feature < _PAIRED_OF_A_FEATURE][:_PAIRED])
    first, second = np.triu_indices(len(chosen), 1)
    return chosen[first], chosen[second]
