"""How `tune` picks a recipe's settings: successive halving, with one seed for each round."""

import math
from collections.abc import Callable

HOLDOUT = 0.1


FIRST_TRIAL_SEED = 1_000_001
"""Trials have their own seeds. Otherwise the luck that made a point win would be in its reported score."""


def round_sizes(points: int, budget: int) -> list[int]:
    """Return how many points each round tries: half of the previous round, but at least two."""
    sizes = [min(points, budget)]
    while (left := budget - sum(sizes)) >= 2:
        size = min(max(math.ceil(sizes[-1] / 2), 2), left)
        sizes.append(size + 1 if left - size == 1 and size < sizes[-1] else size)
    return sizes


def pick_best_point(points: int, budget: int, trial: Callable[[int, int], float | None]) -> int | None:
    """Return the point with the best mean score, or None until that is known.

    `trial(point, round)` returns a score, NaN for a run that failed, or None for one that has not finished.
    """
    totals = dict.fromkeys(range(points), 0.0)
    for turn, size in enumerate(round_sizes(points, budget)):
        scores = {point: trial(point, turn) for point in list(totals)[:size]}
        finished = {point: totals[point] + score for point, score in scores.items() if score is not None}
        if len(finished) < len(scores):
            return None
        ranked = sorted((point for point in finished if not math.isnan(finished[point])), key=lambda p: -finished[p])
        totals = {point: finished[point] for point in ranked}
        if len(totals) < 2:
            break
    return next(iter(totals), None)
