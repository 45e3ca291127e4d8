"""A run that went wrong can hide a gap from a test of means."""

from dataclasses import dataclass

import numpy as np

from evalcore.analysis.statistic import ALPHA, Sample, difference

_FAR = 5
"""How many standard deviations below the other seeds a run is taken to have failed."""


@dataclass(frozen=True)
class HiddenGap:
    gap: float
    """Between the runs that did not fail."""
    failed: tuple[int, int]
    runs: tuple[int, int]
    """Of the recipe and of the baseline."""


def win_chance(a: np.ndarray, b: np.ndarray) -> float:
    """[seeds] and [seeds] → the share of all pairs of runs that `a` wins. A tie is half a win."""
    return float((np.sign(a[:, None] - b).mean() + 1) / 2)


def _has_failed(sample: Sample, collapsed: np.ndarray) -> np.ndarray:
    """[seeds]: those that collapsed, and the worst if it is far below the rest."""
    failed, worst = collapsed.copy(), int(sample.scores.argmin())
    if len(others := np.delete(sample.scores, worst)) > 1:
        spread = max(others.std(ddof=1), sample.flip_variance**0.5, 0.5)
        failed[worst] |= sample.scores[worst] < np.median(others) - _FAR * spread
    return failed


def hidden_gap(
    samples: tuple[Sample, Sample], collapsed: tuple[np.ndarray, np.ndarray], crashed: tuple[int, int], examples: int
) -> HiddenGap | None:
    """For a comparison that is not settled. Runs that `crashed` have no score, and count only as failures."""
    failed = [_has_failed(sample, flags) for sample, flags in zip(samples, collapsed, strict=True)]
    if not any(map(np.any, failed)) or any(flags.any() and (~flags).sum() < 2 for flags in failed):
        return None
    found = difference(samples[0][~failed[0]], samples[1][~failed[1]], examples)
    if found.p > ALPHA:
        return None
    counts = (int(failed[0].sum()) + crashed[0], int(failed[1].sum()) + crashed[1])
    return HiddenGap(found.value, counts, (len(failed[0]) + crashed[0], len(failed[1]) + crashed[1]))
