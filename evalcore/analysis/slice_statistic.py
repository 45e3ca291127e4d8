"""Test a gap between two recipes on thousands of slices at once.

Each run has a score on each row, and a slice's gap is that between the two recipes' means over its rows and their
seeds. As in `statistic.py`, the variance adds the luck of examples and of seeds, and counts flips once. Here each part
follows from sums over the slice, so one sparse matrix product gives them all.

1. The variance of a row's gap is at least that over all rows. Otherwise a slice whose few rows happen to agree would
   look certain.
2. Seeds differ between slices too: one run prefers a class, and another the other. What the seeds' spread has beyond
   their flips is added, with its few degrees of freedom.
3. The rows of one group are alike. The variance grows by Kish's design effect.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special


@dataclass(frozen=True)
class RowScores:
    recipe: np.ndarray
    """[seeds, rows]. There is one seed only if no seed changes the recipe."""
    baseline: np.ndarray
    groups: np.ndarray | None = None
    """Each row's group, numbered from 0, if rows are not independent."""
    is_cross_validated: bool = False

    @cached_property
    def gaps(self) -> np.ndarray:
        return self.recipe.mean(axis=0) - self.baseline.mean(axis=0)

    @cached_property
    def terms(self) -> np.ndarray:
        """Return [rows, 3 + runs]: 1, the squared gap, the variance of that gap from flips, and each run's score."""
        sides = (self.recipe, self.baseline)
        flips = sum((side.var(axis=0, ddof=1) / len(side) for side in sides if len(side) > 1), np.zeros(len(self.gaps)))
        return np.column_stack([np.ones(len(flips)), self.gaps**2, flips, self.recipe.T, self.baseline.T])

    @cached_property
    def group_correlation(self) -> float:
        """Return the mean correlation between the gaps of two rows of one group."""
        assert self.groups is not None
        centred = self.gaps - self.gaps.mean()
        sizes = np.bincount(self.groups)
        pairs = float(sizes @ (sizes - 1))
        if not (pairs and centred.any()):
            return 0
        products = np.square(np.bincount(self.groups, centred)).sum() - centred @ centred
        # Centring on the sample's own mean takes away one group's worth.
        return float(np.clip(products / pairs / centred.var() * len(sizes) / max(len(sizes) - 1, 1), 0, 1))


@dataclass(frozen=True)
class Gaps:
    """The gaps of several slices, or the differences between such gaps. Every array starts with [slices]."""

    recipe: np.ndarray
    """[slices, seeds] scores."""
    baseline: np.ndarray
    example_variance: np.ndarray
    flip_variance: np.ndarray
    rows: np.ndarray
    """For a difference: those of its smaller side."""
    groups: float
    """The number of independent groups among all rows."""

    def __sub__(self, other: "Gaps") -> "Gaps":
        return Gaps(
            self.recipe - other.recipe,
            self.baseline - other.baseline,
            self.example_variance + other.example_variance,
            self.flip_variance + other.flip_variance,
            np.minimum(self.rows, other.rows),
            self.groups,
        )

    @cached_property
    def value(self) -> np.ndarray:
        return self.recipe.mean(axis=1) - self.baseline.mean(axis=1)

    @cached_property
    def _seed_parts(self) -> list[tuple[np.ndarray, int]]:
        """Return the variance of each seeded recipe's mean, with its degrees of freedom."""
        seeded = [side for side in (self.recipe, self.baseline) if side.shape[1] > 1]
        return [(side.var(axis=1, ddof=1) / side.shape[1], side.shape[1] - 1) for side in seeded]

    @cached_property
    def error(self) -> np.ndarray:
        beyond_flips = sum(variance for variance, _ in self._seed_parts) - self.flip_variance
        return np.sqrt(self.example_variance + beyond_flips.clip(min=0)).clip(min=1e-9)

    @cached_property
    def degrees(self) -> np.ndarray:
        """Return Satterthwaite's degrees of freedom."""
        denominator = self.example_variance**2 / (self.rows.clip(max=self.groups) - 1).clip(min=1)
        denominator += sum(variance**2 / degrees for variance, degrees in self._seed_parts)
        return (self.error**4 / denominator.clip(min=1e-60)).clip(min=1)

    @cached_property
    def p(self) -> np.ndarray:
        return 2 * special.stdtr(self.degrees, -np.abs(self.value) / self.error)

    def interval(self, index: int, level: float) -> tuple[float, float]:
        distance = -special.stdtrit(self.degrees[index], level / 2) * self.error[index]
        return float(self.value[index] - distance), float(self.value[index] + distance)


class SliceSums:
    """Sums over slices, among some of the rows."""

    def __init__(self, scores: RowScores, among: np.ndarray) -> None:
        self._scores = scores
        self._among = among
        self._terms = scores.terms * among[:, None]
        self.total = self._terms.sum(axis=0)[None]
        self._least_variance = float(scores.gaps.var())

    def of(self, members: sparse.csr_array) -> np.ndarray:
        """Return the [slices, terms] sums for [slices, rows] members."""
        return members @ self._terms

    def gaps(self, sums: np.ndarray, members: sparse.csr_array | None = None) -> Gaps:
        """Without their `members`, slices are taken to hold whole groups, which is the safe side."""
        scores = self._scores
        rows = sums[:, 0].clip(min=1)
        means = sums / rows[:, None]
        recipe, baseline = np.split(means[:, 3:], [len(scores.recipe)], axis=1)
        gaps = recipe.mean(axis=1) - baseline.mean(axis=1)
        variances = ((means[:, 1] - gaps**2) * rows / (rows - 1).clip(min=1)).clip(min=self._least_variance)
        variances *= 2 if scores.is_cross_validated else 1  # See `widen_for_folds`.
        groups = np.inf
        if scores.groups is not None:
            groups = scores.groups.max() + 1
            variances *= 1 + scores.group_correlation * (self._group_sizes(members, rows) - 1).clip(min=0)
        return Gaps(recipe, baseline, variances / rows, means[:, 2] / rows, sums[:, 0], groups)

    def _group_sizes(self, members: sparse.csr_array | None, rows: np.ndarray) -> np.ndarray:
        """Return how many rows of its own group a row has in each slice, on average."""
        groups = self._scores.groups
        assert groups is not None
        if members is None:
            sizes = np.bincount(groups, self._among)
            return rows.clip(max=sizes @ sizes / sizes.sum())
        in_group = sparse.csr_array((self._among.astype(float), (np.arange(len(groups)), groups)))
        return (members @ in_group).power(2).sum(axis=1) / rows
