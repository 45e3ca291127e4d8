"""Picking a recipe's settings by successive halving, with a seed for each round."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from evalcore.spec.overrides import Overrides, flatten

HOLDOUT = 0.1
FIRST_TRIAL_SEED = 1_000_001
"""Trials have seeds of their own, or the luck that made a point win would be in its reported score."""
_NOT_TUNABLE = ("holdout", "max_eval_rows", "keep_weights", "predict_test", "tokenizer", "start_from", "head_labels")


class Tuned(list[Any]):
    """Values to pick between, where a plain list is a sweep."""


def _check(settings: dict[str, Any]) -> dict[str, Any]:
    for path, values in flatten(settings).items():
        if path in (*_NOT_TUNABLE, "zero_shot", "geometry_only"):
            raise ValueError(f"{path} cannot be tuned. Set it, or sweep over it.")
        if not isinstance(values, list) or len(values) < 2:
            raise ValueError(f"{path} needs a list of two or more values to pick between.")
        if path == "epochs" and 0 in values:
            raise ValueError("epochs cannot be 0 here, since a run that does not train has no holdout.")
    return settings


Tune = Annotated[Overrides, AfterValidator(_check)]


def tuned(settings: dict[str, Any]) -> dict[str, Tuned]:
    return {path: Tuned(values) for path, values in flatten(settings).items()}


def tried_points(points: int, budget: int) -> list[int]:
    """All of a grid's points, or as many random ones as the budget allows."""
    return sorted(np.random.RandomState(0).permutation(points)[:budget].tolist())


def round_sizes(points: int, budget: int) -> list[int]:
    """How many points each round tries. Each has half of the last, but never fewer than two."""
    sizes = [min(points, budget)]
    while (left := budget - sum(sizes)) >= 2:
        size = min(max(math.ceil(sizes[-1] / 2), 2), left)
        sizes.append(size + 1 if left - size == 1 and size < sizes[-1] else size)
    return sizes


def pick(points: int, budget: int, trial: Callable[[int, int], float | None]) -> int | None:
    """The point with the best mean score, once that is known.

    `trial(point, round)` gives a score, NaN for a run that failed, or None for one that is still to finish.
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
