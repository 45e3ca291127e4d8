"""Split a comparison into two claims: how good a typical run is, and how often a run fails.

A few seeds cannot show the mean of a recipe that fails once in twenty runs, because they usually miss the failure. They
can show its median run, and they can bound how often it fails.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import special

from evalcore.analysis.statistic import ALPHA, Difference, Sample, difference, holm, pairing_pays

_OUTLIER_DEVIATIONS = 5
"""A run counts as failed only if it is at least this many standard deviations below the other seeds."""
_OUTLIER_CHANCE = 1e-4
"""A few seeds can agree by chance. So the distance must also be this unlikely under Student's t for their number."""
_MIN_SPREAD = 0.5
"""The smallest standard deviation that is assumed, in points."""
_MIN_OTHER_SEEDS = 4
"""The number of other seeds that are needed to estimate their spread."""
_MIN_FAILURES = 3
"""With fewer failed runs than this on both sides together, no test can tell two recipes apart."""


@dataclass(frozen=True)
class Failures:
    failed: int
    """The runs that crashed, collapsed, or ended far below the others."""
    runs: int
    crashed: int = field(default=0, compare=False)
    collapsed: int = field(default=0, compare=False)

    @property
    def has_typical_run(self) -> bool:
        """Return whether most runs did not fail. Otherwise a comparison uses all runs of both recipes."""
        return 2 * self.failed < self.runs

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


def win_chance(a: np.ndarray, b: np.ndarray) -> float:
    """Return the share of all pairs of runs in which `a` beats `b`. A tie is half a win."""
    return float((np.sign(a[:, None] - b).mean() + 1) / 2)


def has_failed(sample: Sample) -> np.ndarray:
    """Return a [seeds] mask of the runs that collapsed, or that are far below enough other seeds.

    Real seeds often trail off downwards, and the end of such a tail is no failure. So there must be a wide empty
    stretch below the worst of the other runs, and a wider one for each further run that has failed.
    """
    failed = np.zeros(len(sample.scores), bool) | sample.collapsed
    order = np.flatnonzero(~failed)
    order = order[np.argsort(sample.scores[order])]
    ascending = sample.scores[order]
    for count in range(1, min(len(order) - _MIN_OTHER_SEEDS, len(order) // 2) + 1):
        others = ascending[count:]
        distance = ascending[count] - ascending[count - 1]
        deviations = count * max(_OUTLIER_DEVIATIONS, special.stdtrit(len(others) - 1, 1 - _OUTLIER_CHANCE))
        is_far = distance > deviations * _MIN_SPREAD and distance > deviations * others.std(ddof=1)
        if is_far and (distance / _OUTLIER_DEVIATIONS) ** 2 > sample[order[count:]].flip_variance:
            failed[order[:count]] = True
    return failed


def count_failures(sample: Sample, crashed: int = 0) -> Failures:
    """Count a recipe's failed runs. Runs that `crashed` have no score, and so are not in the sample."""
    collapsed = int(np.broadcast_to(sample.collapsed, len(sample.scores)).sum())
    return Failures(int(has_failed(sample).sum()) + crashed, len(sample.scores) + crashed, crashed, collapsed)


def is_bad_luck_likely(sample: Sample) -> bool:
    """Return whether there are only two seeds, with a collapse among them.

    A recipe that collapses in three runs of ten does so in both of two once in eleven times.
    """
    return len(sample.scores) == 2 and bool(np.any(sample.collapsed))


def typical_difference(
    a: Sample, b: Sample, examples: int, same_seeds: bool, share_randomness: bool, crashed: tuple[int, int] = (0, 0)
) -> Difference:
    """Estimate the median of the runs of `a` that did not collapse, minus that of `b`.

    A run that is only far below the others stays in. It cannot drag a median along, and it may be the one sign that
    many of the recipe's seeds train badly.

    If either has no typical run, both are judged on all runs. Dropping only the other side's failures would make a gap
    out of two recipes that fail alike.
    """
    has_collapsed = np.any(a.collapsed) or np.any(b.collapsed)
    if has_collapsed and all(count_failures(*side).has_typical_run for side in zip((a, b), crashed, strict=True)):
        same_seeds = same_seeds and bool(np.all(a.collapsed == b.collapsed))
        a = a.without_collapsed
        b = b.without_collapsed
    return difference(a, b, examples, same_seeds and pairing_pays(a, b, share_randomness))
