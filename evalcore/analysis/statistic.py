"""Whether a difference is more than the luck of seeds and of examples."""

import bisect
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize, special

ALPHA = 0.05
MAX_SEEDS = 1000
_ASSUMED_CORRELATION = 0.2
"""Between runs that are known to share a seed. With it, pairing pays from 8 seeds on."""
_LEAST_CORRELATION = 0.1


@dataclass(frozen=True)
class Sample:
    """One recipe's runs on one set of examples."""

    scores: np.ndarray
    """[seeds]"""
    draws: np.ndarray
    """[seeds, draws]: the scores under a bootstrap over examples."""

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> "Sample":
        """For runs without predictions, whose examples cannot be drawn."""
        return cls(scores, np.repeat(scores[:, None], 2, axis=1))

    def __getitem__(self, seeds: np.ndarray | slice) -> "Sample":
        return Sample(self.scores[seeds], self.draws[seeds])

    def __sub__(self, other: "Sample") -> "Sample":
        return Sample(self.scores - other.scores, self.draws - other.draws)

    @cached_property
    def mean_draws(self) -> np.ndarray:
        return self.draws.mean(axis=0)

    @cached_property
    def seed_variance(self) -> float:
        """0 for a single run, which is right only for a recipe that no seed changes."""
        return float(self.scores.var(ddof=1)) if len(self.scores) > 1 else 0.0

    @cached_property
    def flip_variance(self) -> float:
        """The part of the variance over seeds that comes from their being right on different examples."""
        apart = self.draws - self.mean_draws
        return float(apart.var(axis=1, ddof=1).sum()) / max(len(self.scores) - 1, 1)

    @property
    def example_variance(self) -> float:
        """What another draw of examples would do to the mean of endlessly many seeds."""
        return max(float(self.mean_draws.var(ddof=1)) - self.flip_variance / len(self.scores), 0)


@dataclass(frozen=True)
class Difference:
    value: float
    seed_parts: tuple[tuple[float, int], ...]
    """The variance of one seed and the number of seeds: of each side, or once if they are paired."""
    example_variance: float
    examples: int
    looks: tuple[int, ...] = ()
    """Every number of seeds at which a sequential test may stop."""
    span: float = math.inf
    """The largest gap that the metric allows."""

    @property
    def is_paired(self) -> bool:
        return len(self.seed_parts) == 1

    @property
    def on_these_examples(self) -> "Difference":
        return replace(self, example_variance=0)

    def with_seeds(self, count: int) -> "Difference":
        """As it would be with this many seeds or more, if the gap and the variances stayed as they are."""
        return replace(self, seed_parts=tuple((variance, max(seeds, count)) for variance, seeds in self.seed_parts))

    @cached_property
    def error(self) -> float:
        """Its standard error."""
        return math.sqrt(self.example_variance + sum(variance / seeds for variance, seeds in self.seed_parts))

    @cached_property
    def degrees(self) -> float:
        """Satterthwaite's."""
        denominator = self.example_variance**2 / max(self.examples - 1, 1)
        denominator += sum((variance / seeds) ** 2 / max(seeds - 1, 1) for variance, seeds in self.seed_parts)
        return self.error**4 / denominator if self.error > 1e-9 else math.inf

    @cached_property
    def _slopes(self) -> np.ndarray:
        """√((1 − ρ) / (1 + ρ)), for the correlation ρ of each look's estimate with the one before."""
        variances = self.example_variance + sum(variance for variance, _ in self.seed_parts) / np.array(self.looks)
        correlations = np.sqrt(variances[1:] / variances[:-1])
        return np.sqrt((1 - correlations) / (1 + correlations))

    def _tail(self, distance: float) -> float:
        """The chance of an estimate this far above the truth, at any of the looks."""
        if self.error <= 1e-9:
            return float(distance <= 1e-9)
        p = float(special.stdtr(self.degrees, -distance / self.error))
        if self.looks:  # Hunter's bound: each look adds the chance that it passes where the one before did not
            p += 2 * float(special.owens_t(max(-special.ndtri(p), 0), self._slopes).sum())
        return min(p, 1)

    @cached_property
    def p(self) -> float:
        return min(2 * self._tail(abs(self.value)), 1)

    def equivalence_p(self, margin: float) -> float:
        """Of two one-sided tests that the gap is within the margin, each at half the level, as the interval is."""
        return min(2 * self._tail(margin - abs(self.value)), 1)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """It holds at all looks at once."""
        half = float(special.stdtrit(self.degrees, 1 - ALPHA / 2)) * self.error
        if self.looks[1:] and self._tail(half) > ALPHA / 2 + 1e-9:
            widest = float(special.stdtrit(self.degrees, 1 - ALPHA / 4 / len(self.looks))) * self.error
            half = optimize.brentq(lambda distance: self._tail(distance) - ALPHA / 2, half, widest)
        return max(self.value - half, -self.span), min(self.value + half, self.span)


def difference(a: Sample, b: Sample, examples: int, paired: bool = False) -> Difference:
    """The mean of `a` less the mean of `b`. If `paired`, they have the same seeds in the same order."""
    sides = [a - b] if paired else [a, b]
    # Flips are in the bootstrap's variance and in the seeds' too. They are counted once, with the seeds.
    flips = sum(side.flip_variance / len(side.scores) for side in sides)
    example_variance = max(float((a.mean_draws - b.mean_draws).var(ddof=1)) - flips, 0)
    # A few seeds can agree by chance. The flips, known from many examples, are a floor under their variance.
    seed_parts = tuple((max(side.seed_variance, side.flip_variance), len(side.scores)) for side in sides)
    return Difference(float(a.scores.mean() - b.scores.mean()), seed_parts, example_variance, examples)


def pairing_pays(a: Sample, b: Sample, share_randomness: bool) -> bool:
    """Whether pairing runs of the same seeds gains more in variance than it loses in degrees of freedom.

    The scores have no say, since taking whichever test looks better would raise the false rate. The correlation is
    read from whether the two runs of a seed flip on the same examples.
    """
    seeds, apart = len(a.scores), a.flip_variance + b.flip_variance
    correlation = 1 - (a - b).flip_variance / apart if apart > 1e-12 else 0
    if share_randomness:
        correlation = max(correlation, _ASSUMED_CORRELATION)
    if seeds < 2 or correlation < _LEAST_CORRELATION:
        return False
    paired, unpaired = special.stdtrit([seeds - 1, 2 * seeds - 2], 1 - ALPHA / 2)
    return bool((1 - correlation) * paired**2 < unpaired**2)


def seeds_to_settle(found: Difference, alpha: float) -> int | None:
    """The seeds per recipe at which a difference of this size would pass, or None if the examples are too few."""
    counts = range(max(min(seeds for _, seeds in found.seed_parts), 2) + 1, MAX_SEEDS + 1)

    def passes(seeds: int) -> bool:
        return found.with_seeds(seeds).p <= alpha

    if not counts or not passes(counts[-1]):
        return None
    return counts[bisect.bisect_left(counts, True, key=passes)]


def holm(p_values: np.ndarray) -> np.ndarray:
    """[comparisons] → the same, corrected for their number."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """[comparisons] → the least false discovery rate at which each passes."""
    order = np.argsort(p_values)[::-1]
    corrected = np.empty(len(order))
    corrected[order] = np.minimum.accumulate(p_values[order] * len(order) / np.arange(len(order), 0, -1))
    return corrected
