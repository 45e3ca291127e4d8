"""Test whether the gap between two recipes' median runs is more than the luck of seeds and of examples.

A score has two sources of noise: other seeds would train other models, and other examples would score them differently.
Each recipe has a matrix of [seeds, draws] scores, where a draw is one bootstrap sample of the examples. Both recipes
use the same draws. The test is a t-test whose variance adds both sources:
1. Seed variance is the variance of a median. `Sample.spread` reads it from the sorted scores, once upwards and once
   downwards, because real seeds trail off to one side. If runs are paired by seed, it reads the seeds' gaps instead.
2. Example variance is the variance over draws of the gap between the two recipes.
3. These overlap. Seeds disagree on single examples ("flips"), and that noise is in both. It is estimated from the
   matrix, and subtracted from the example variance so that it counts once.
4. A few seeds can agree by chance. Flips are known precisely, so they are a floor under the seed variance.
5. Some metrics are biased on a finite sample, such as calibration error, and more so for one model than for another.
   The square of the gap's estimated bias is added to the example variance.
6. The degrees of freedom are Satterthwaite's. When `settle` tests at several seed counts ("looks"), the p-value also
   includes the chance of passing at any of them.

`failures.py` first takes out the runs that collapsed. More seeds shrink only the first part. That is why some gaps
cannot be settled without more examples. `docs/explanation/verdicts.md` has the measured false rates.
"""

import bisect
import math
import statistics
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

ALPHA = 0.05
MAX_SEEDS = 1000
_ASSUMED_CORRELATION = 0.2
"""The correlation assumed between runs that are known to share a seed. With it, pairing pays off from 8 seeds."""
_MIN_CORRELATION = 0.1
_FEW_SEEDS = 4
"""With this many seeds or fewer, more than one study in twenty has all of them above the true median."""
_SHARE_OF_BIAS_SEEN = 0.25
"""The share of a metric's bias that its bootstrap is taken to show.

For an absolute error whose true value is 0, that is √2 − 1 on average. It is less where the error happens to be large,
which is where false verdicts arise.
"""


def widen_for_folds(draws: np.ndarray) -> np.ndarray:
    """Double the variance of [runs, draws] scores that come from cross-validation.

    The bootstrap takes the rows as independent. But each row also trains the models of the other folds, so two rows
    that agree help each other. Every such pair counts in both directions, which about doubles the variance at worst.
    """
    centres = draws.mean(axis=1, keepdims=True)
    return centres + math.sqrt(2) * (draws - centres)


def _median_variance(seeds: int) -> float:
    """Return the variance of the median of this many normal scores, if that of one score is 1."""
    return math.pi / (2 * seeds + 1)


@cache
def _rank_of_limit(seeds: int) -> float:
    """Return where in the sorted scores, counted from 0, the median's 95% interval begins.

    Each seed is below the true median with a chance of one half, whatever the distribution, so the rank is binomial.
    Between two ranks this interpolates as Hettmansperger and Sheather do. Five seeds give their lowest score, at 94%.
    """
    chances = special.bdtr(np.arange(seeds), seeds, 0.5)
    rank = int((chances <= ALPHA / 2).sum())
    if not rank:
        return 0
    share = (ALPHA / 2 - chances[rank - 1]) / (chances[rank] - chances[rank - 1])
    return rank - 1 + float((seeds - rank) * share / (rank + (seeds - 2 * rank) * share))


@dataclass(frozen=True)
class Sample:
    """One recipe's runs on one set of examples."""

    scores: np.ndarray
    """The [seeds] scores."""
    draws: np.ndarray
    """The [seeds, draws] scores under a bootstrap over examples."""
    collapsed: np.ndarray | bool = False
    """A [seeds] mask of the runs whose predictions say nothing about the labels."""
    left_out: int = 0
    """The number of collapsed runs that have been taken out."""

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> "Sample":
        """Build a sample for runs without predictions, whose examples cannot be resampled."""
        return cls(scores, np.repeat(scores[:, None], 2, axis=1))

    def __getitem__(self, seeds: np.ndarray | slice) -> "Sample":
        collapsed = self.collapsed if isinstance(self.collapsed, bool) else self.collapsed[seeds]
        return Sample(self.scores[seeds], self.draws[seeds], collapsed)

    def __sub__(self, other: "Sample") -> "Sample":
        return Sample(self.scores - other.scores, self.draws - other.draws, left_out=self.left_out)

    @property
    def without_collapsed(self) -> "Sample":
        stays = ~np.broadcast_to(self.collapsed, len(self.scores))
        return replace(self[stays], left_out=int((~stays).sum()))

    @cached_property
    def mean_draws(self) -> np.ndarray:
        return self.draws.mean(axis=0)

    @property
    def bootstrap_bias(self) -> float:
        return float(self.mean_draws.mean() - self.scores.mean())

    @cached_property
    def seed_variance(self) -> float:
        """Return the variance over seeds.

        It is 0 for a single run, which is right only if no seed changes the recipe.
        """
        return float(self.scores.var(ddof=1)) if len(self.scores) > 1 else 0.0

    @cached_property
    def flip_variance(self) -> float:
        """Return the part of the seed variance that comes from seeds being right on different examples."""
        apart = self.draws - self.mean_draws
        return float(apart.var(axis=1, ddof=1).sum()) / max(len(self.scores) - 1, 1)

    @property
    def example_variance(self) -> float:
        """Return the variance over example sets of the mean of infinitely many seeds."""
        return max(float(self.mean_draws.var(ddof=1)) - self.flip_variance / len(self.scores), 0)

    @cached_property
    def median(self) -> float:
        return statistics.median(self.scores.tolist())

    def spread(self, estimate: float) -> np.ndarray:
        """Return the variance of one run, as judged from the scores below an estimate of the median, and above it.

        Each is the variance at which Student's interval would end where the median's own interval does.
        """
        seeds = len(self.scores)
        variances = np.full(2, self.seed_variance)
        if seeds > _FEW_SEEDS:
            rank = _rank_of_limit(seeds)
            low, high = np.interp([rank, seeds - 1 - rank], np.arange(seeds), np.sort(self.scores))
            errors = np.maximum([estimate - low, high - estimate], 0) / special.stdtrit(seeds - 1, 1 - ALPHA / 2)
            variances = errors**2 / _median_variance(seeds)
        return np.maximum(variances, self.flip_variance)


class SeedPart(NamedTuple):
    """What one recipe's seeds add to the variance of a gap, or both recipes' seeds if they are paired."""

    variance: float
    """That of one run."""
    seeds: int
    left_out: int = 0

    def of_median(self, is_sequential: bool) -> float:
        """Return the variance of their median.

        A few seeds may all miss a second, lower cluster of scores, and look stable. So the median of three counts as a
        single run, and that of four as the mean of two. A sequential test doubles that variance. It then stops so
        rarely at a few seeds that it need not count those looks.
        """
        if self.seeds + self.left_out > _FEW_SEEDS:
            return self.variance * _median_variance(self.seeds)
        return self.variance / max(self.seeds - 2, 0.5) * (2 if is_sequential else 1)


@dataclass(frozen=True)
class Noise:
    """How far an estimate may lie from the truth, in one direction."""

    seed_parts: tuple[SeedPart, ...]
    example_variance: float
    examples: int
    looks: tuple[int, ...]

    @cached_property
    def error(self) -> float:
        """Return the standard error."""
        return math.sqrt(self.example_variance + sum(part.of_median(bool(self.looks)) for part in self.seed_parts))

    @cached_property
    def degrees(self) -> float:
        """Return Satterthwaite's degrees of freedom."""
        denominator = self.example_variance**2 / max(self.examples - 1, 1)
        for part in self.seed_parts:
            denominator += part.of_median(bool(self.looks)) ** 2 / max(part.seeds - 1, 1)
        return self.error**4 / denominator if self.error > 1e-9 else math.inf

    @cached_property
    def _slopes(self) -> np.ndarray:
        """Return √((1 − ρ) / (1 + ρ)), where ρ is the correlation of each look's estimate with the previous one."""
        of_one_run = sum(part.variance for part in self.seed_parts)
        shares = np.array([_median_variance(look) for look in self.looks if look > _FEW_SEEDS])
        variances = self.example_variance + of_one_run * shares
        correlations = np.sqrt(variances[1:] / variances[:-1])
        return np.sqrt((1 - correlations) / (1 + correlations))

    def tail(self, distance: float) -> float:
        """Return the chance of an estimate this far from the truth, at any of the looks."""
        if self.error <= 1e-9:
            return float(distance <= 1e-9)
        p = float(special.stdtr(self.degrees, -distance / self.error))
        # Hunter's bound: each look adds the chance that it passes when the previous one did not. For two correlated
        # normal estimates, that chance is twice Owen's T.
        if self.looks:
            p += 2 * float(special.owens_t(max(-special.ndtri(p), 0), self._slopes).sum())
        return min(p, 1)

    def limit(self, level: float) -> float:
        """Return the distance from the estimate to this end of the interval whose confidence is 1 − `level`."""
        nearest = float(special.stdtrit(self.degrees, 1 - level / 2)) * self.error
        if not self.looks[1:] or self.tail(nearest) <= level / 2 + 1e-9:
            return nearest
        farthest = float(special.stdtrit(self.degrees, 1 - level / 4 / len(self.looks))) * self.error
        return optimize.brentq(lambda distance: self.tail(distance) - level / 2, nearest, farthest)


@dataclass(frozen=True)
class Difference:
    """The gap between two recipes' medians, with the parts of its variance."""

    value: float
    seeds_below: tuple[SeedPart, ...]
    """How far below `value` the seeds leave room for the true gap."""
    seeds_above: tuple[SeedPart, ...]
    example_variance: float
    examples: int
    looks: tuple[int, ...] = ()
    """Every number of seeds at which a sequential test may stop."""
    span: float = math.inf
    """The largest gap that the metric allows."""

    def __neg__(self) -> "Difference":
        return replace(self, value=-self.value, seeds_below=self.seeds_above, seeds_above=self.seeds_below)

    def __abs__(self) -> "Difference":
        return -self if self.value < 0 else self

    @property
    def is_paired(self) -> bool:
        return len(self.seeds_below) == 1

    @property
    def on_these_examples(self) -> "Difference":
        return replace(self, example_variance=0)

    def with_seeds(self, count: int) -> "Difference":
        """Project the difference to this many seeds, if the gap and the variances stayed the same."""
        below, above = (
            tuple(part._replace(seeds=max(part.seeds, count)) for part in parts)
            for parts in (self.seeds_below, self.seeds_above)
        )
        return replace(self, seeds_below=below, seeds_above=above)

    @cached_property
    def below(self) -> Noise:
        return Noise(self.seeds_below, self.example_variance, self.examples, self.looks)

    @cached_property
    def above(self) -> Noise:
        return Noise(self.seeds_above, self.example_variance, self.examples, self.looks)

    @cached_property
    def p(self) -> float:
        towards_zero = self.below if self.value > 0 else self.above
        return min(2 * towards_zero.tail(abs(self.value)), 1)

    def equivalence_p(self, margin: float) -> float:
        """Return the p of two one-sided tests that the gap is within the margin, each at half the level."""
        return min(2 * max(self.below.tail(margin + self.value), self.above.tail(margin - self.value)), 1)

    def interval(self, level: float = ALPHA) -> tuple[float, float]:
        """Return the interval whose confidence is 1 − `level`. It holds at all looks at once."""
        low = self.value - self.below.limit(level)
        high = self.value + self.above.limit(level)
        return max(low, -self.span), min(high, self.span)


def difference(a: Sample, b: Sample, examples: int, paired: bool = False) -> Difference:
    """Estimate the median of `a` minus the median of `b`.

    If `paired`, they have the same seeds in the same order, and the interval is that for the median of the seeds' gaps.
    It is stretched to hold the estimate, so that no verdict can point against the two medians.
    """
    value = a.median - b.median
    sides = [a - b] if paired else [a, b]
    # Flips are in both the bootstrap's variance and the seeds'. Count them once, with the seeds.
    flips = sum(side.flip_variance / len(side.scores) for side in sides)
    example_variance = max(float((a.mean_draws - b.mean_draws).var(ddof=1)) - flips, 0)
    example_variance += ((a.bootstrap_bias - b.bootstrap_bias) / _SHARE_OF_BIAS_SEEN) ** 2
    # The true gap is lower if `a` is lower or if `b` is higher, so the directions of `b` are swapped.
    spreads = [sides[0].spread(value)] if paired else [a.spread(a.median), b.spread(b.median)[::-1]]
    below, above = (
        tuple(
            SeedPart(float(spread[direction]), len(side.scores), side.left_out)
            for spread, side in zip(spreads, sides, strict=True)
        )
        for direction in (0, 1)
    )
    return Difference(value, below, above, example_variance, examples)


def pairing_pays(a: Sample, b: Sample, share_randomness: bool) -> bool:
    """Return whether pairing runs by seed gains more in variance than it loses in degrees of freedom.

    The scores are not used, because picking the test that looks better would raise the false rate. The correlation
    comes from whether the two runs of a seed flip on the same examples.
    """
    seeds = len(a.scores)
    apart = a.flip_variance + b.flip_variance
    correlation = 1 - (a - b).flip_variance / apart if apart > 1e-12 else 0
    if share_randomness:
        correlation = max(correlation, _ASSUMED_CORRELATION)
    if seeds < 2 or correlation < _MIN_CORRELATION:
        return False
    paired, unpaired = special.stdtrit([seeds - 1, 2 * seeds - 2], 1 - ALPHA / 2)
    return bool((1 - correlation) * paired**2 < unpaired**2)


def seeds_to_settle(found: Difference, alpha: float) -> int | None:
    """Return the seeds per recipe at which a gap of this size would pass, or None if there are too few examples."""
    now = max(min(part.seeds for part in found.seeds_below), 2)
    counts = range(now + 1, MAX_SEEDS + 1)

    def passes(seeds: int) -> bool:
        looks = tuple(sorted({*(found.looks or [now]), seeds}))  # Testing again with more seeds is one more look.
        return replace(found.with_seeds(seeds), looks=looks).p <= alpha

    if not counts or not passes(counts[-1]):
        return None
    return counts[bisect.bisect_left(counts, True, key=passes)]


def holm(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's correction to [comparisons] p-values."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """Return the lowest false discovery rate at which each of [comparisons] p-values passes."""
    order = np.argsort(p_values)[::-1]
    corrected = np.empty(len(order))
    corrected[order] = np.minimum.accumulate(p_values[order] * len(order) / np.arange(len(order), 0, -1))
    return corrected
