"""Find failed runs, bound how often a recipe fails, and find gaps that failed runs hide from a test of means."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from evalcore.analysis.statistic import ALPHA, Sample, difference, holm

_OUTLIER_DEVIATIONS = 5
"""A run counts as failed if it is this many standard deviations below the other seeds."""
_MIN_OTHER_SEEDS = 4
"""The number of other seeds that are needed to estimate their spread."""
_MIN_FAILURES = 3
"""With fewer failed runs than this on both sides together, no test can tell two recipes apart."""


@dataclass(frozen=True)
class Failures:
    failed: int
    runs: int

    @property
    def bound(self) -> float:
        """Return the Clopper–Pearson upper bound on the failure rate, at 95% confidence."""
        if self.failed == self.runs:
            return 1
        return float(special.betaincinv(self.failed + 1, self.runs - self.failed, 1 - ALPHA))


def less_stable(family: Sequence[tuple[Failures, Failures] | None]) -> list[bool]:
    """For each recipe and baseline, return whether the recipe fails significantly more often.

    As in Tarone's method, Holm's correction counts only the comparisons with enough failures to pass.
    """
    tested = {i: pair for i, pair in enumerate(family) if pair and pair[0].failed + pair[1].failed >= _MIN_FAILURES}
    corrected = dict(zip(tested, holm(np.array([_fails_more_p(*pair) for pair in tested.values()])), strict=True))
    return [bool(corrected.get(index, 1) <= ALPHA) for index in range(len(family))]


@cache
def _fails_more_p(recipe: Failures, baseline: Failures) -> float:
    """Return the p of Boschloo's one-sided exact test. Fisher's test could not tell 3 of 5 from 0 of 5."""
    if recipe.failed * baseline.runs <= baseline.failed * recipe.runs:
        return 1
    from scipy import stats  # slow to import, and most tables have no failed run

    table = [[recipe.failed, baseline.failed], [recipe.runs - recipe.failed, baseline.runs - baseline.failed]]
    return float(stats.boschloo_exact(table, alternative="greater").pvalue)


@dataclass(frozen=True)
class HiddenGap:
    gap: float
    """The gap between the runs that did not fail."""
    failed: tuple[int, int]
    runs: tuple[int, int]
    """The counts are the recipe's, then the baseline's."""


def win_chance(a: np.ndarray, b: np.ndarray) -> float:
    """Return the share of all pairs of runs in which `a` beats `b`. A tie is half a win."""
    return float((np.sign(a[:, None] - b).mean() + 1) / 2)


def has_failed(sample: Sample, collapsed: np.ndarray) -> np.ndarray:
    """Return a [seeds] mask of the runs that collapsed, or that are far below enough other seeds."""
    failed, order = collapsed.copy(), np.flatnonzero(~collapsed)
    order = order[np.argsort(sample.scores[order])]
    for count in range(1, min(len(order) - _MIN_OTHER_SEEDS, len(order) // 2) + 1):
        others = sample[order[count:]]
        spread = max(others.seed_variance**0.5, others.flip_variance**0.5, 0.5)
        if sample.scores[order[count - 1]] < np.median(others.scores) - _OUTLIER_DEVIATIONS * spread:
            failed[order[:count]] = True
    return failed


def hidden_gap(
    samples: tuple[Sample, Sample], collapsed: tuple[np.ndarray, np.ndarray], crashed: tuple[int, int], examples: int
) -> HiddenGap | None:
    """Test an unsettled comparison again without its failed runs. Runs that `crashed` count only as failures."""
    failed = [has_failed(sample, flags) for sample, flags in zip(samples, collapsed, strict=True)]
    if not any(map(np.any, failed)) or any(flags.any() and (~flags).sum() < 2 for flags in failed):
        return None
    found = difference(samples[0][~failed[0]], samples[1][~failed[1]], examples)
    if found.p > ALPHA:
        return None
    counts = (int(failed[0].sum()) + crashed[0], int(failed[1].sum()) + crashed[1])
    return HiddenGap(found.value, counts, (len(failed[0]) + crashed[0], len(failed[1]) + crashed[1]))
