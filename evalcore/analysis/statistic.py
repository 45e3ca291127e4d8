"""Whether a difference is more than the luck of seeds and of examples."""

import bisect
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

ALPHA = 0.05
MAX_SEEDS = 1000


@dataclass(frozen=True)
class Sample:
    """One recipe's runs on one set of examples."""

    scores: np.ndarray
    """[seeds]"""
    draws: np.ndarray
    """[seeds, draws]: the scores under a bootstrap over examples."""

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
    error: float
    """Its standard error."""
    degrees: float

    @property
    def interval(self) -> tuple[float, float]:
        half = float(special.stdtrit(self.degrees, 1 - ALPHA / 2)) * self.error
        return self.value - half, self.value + half

    @property
    def p(self) -> float:
        if not self.error:
            return float(self.value == 0)
        return float(2 * special.stdtr(self.degrees, -abs(self.value) / self.error))


def difference(a: Sample, b: Sample, examples: int) -> Difference:
    """The mean of `a` less the mean of `b`."""
    return _difference(a, b, examples, len(a.scores), len(b.scores))


def _difference(a: Sample, b: Sample, examples: int, seeds_a: float, seeds_b: float) -> Difference:
    """As it would be with these numbers of seeds, if the means and variances stayed as they are."""
    # Flips are in the bootstrap's variance and in the seeds' too. They are counted once, with the seeds.
    flips = a.flip_variance / len(a.scores) + b.flip_variance / len(b.scores)
    variance = max(float((a.mean_draws - b.mean_draws).var(ddof=1)) - flips, 0)
    satterthwaite_denominator = variance**2 / (examples - 1)
    for sample, seeds in ((a, seeds_a), (b, seeds_b)):
        # A few seeds can agree by chance. The flips, known from many examples, are a floor under their variance.
        part = max(sample.seed_variance, sample.flip_variance) / seeds
        variance, satterthwaite_denominator = variance + part, satterthwaite_denominator + part**2 / max(seeds - 1, 1)
    degrees = variance**2 / satterthwaite_denominator if variance > 1e-18 else examples - 1  # Satterthwaite
    return Difference(float(a.scores.mean() - b.scores.mean()), float(np.sqrt(variance)), degrees)


def seeds_to_settle(a: Sample, b: Sample, examples: int, alpha: float) -> int | None:
    """The seeds per recipe at which a difference of this size would pass, or None if the examples are too few."""
    counts = range(max(min(len(a.scores), len(b.scores)), 2) + 1, MAX_SEEDS + 1)

    def passes(seeds: int) -> bool:
        return _difference(a, b, examples, max(seeds, len(a.scores)), max(seeds, len(b.scores))).p <= alpha

    if not counts or not passes(counts[-1]):
        return None
    return counts[bisect.bisect_left(counts, True, key=passes)]


def holm(p_values: np.ndarray) -> np.ndarray:
    """[comparisons] → the same, corrected for their number."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)
