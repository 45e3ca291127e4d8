"""Say what twice the training rows would likely give, from a learning curve.

Scores rise about evenly with each doubling of the rows, and then level off. So the next doubling is expected to give a
little less than the last two did on average. The interval runs from no gain to half as much again, and is widened by
the luck of seeds and examples in the last step. `benchmarks/forecast.py` measures how often it holds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalcore.analysis.verdicts import Verdict

FEWEST_POINTS = 3
_LIKELY_SHARE = 0.8
_LARGEST_SHARE = 1.5
_WIDEST = 30
"""In points. A wider interval says nothing."""


class Point(NamedTuple):
    rows: int
    recipe: str
    score: float
    has_collapsed_runs: bool


@dataclass(frozen=True)
class Forecast:
    curve: str
    column: str
    last: Point
    score: float = math.nan
    interval: tuple[float, float] | None = None
    reason: str = ""
    """Why the curve cannot tell."""


def forecast(curve: str, column: str, points: Sequence[Point], compare: Callable[[str, str], Verdict]) -> Forecast:
    """`points` are in the order of their rows, and `compare` tests the gap between two of their recipes."""
    last = points[-1]

    def cannot_tell(reason: str) -> Forecast:
        return Forecast(curve, column, last, reason=reason)

    def doublings(point: Point) -> float:
        return math.log2(last.rows / point.rows)

    # Take the points that are nearest to a half and to a quarter of the rows.
    if len(points) < FEWEST_POINTS or doublings(points[0]) < 1.5:
        return cannot_tell(f"that takes {FEWEST_POINTS} points, from a third of the rows or less")
    middle = min(points[1:-1], key=lambda point: abs(doublings(point) - 1))
    first = min(points[: points.index(middle)], key=lambda point: abs(doublings(point) - 2))
    if any(point.has_collapsed_runs for point in (middle, last)):
        return cannot_tell("some runs at its last points learned nothing")
    step = compare(last.recipe, middle.recipe)
    if not step.difference:
        return cannot_tell(step.reason)

    low, high = step.difference.interval() if step.is_tested else (0, 0)
    luck = (high - low) / 2 / min(doublings(middle), 1)
    gain = max((last.score - first.score) / doublings(first), 0)
    if (last.score - middle.score) / doublings(middle) > _LARGEST_SHARE * gain + luck:
        return cannot_tell("it is still getting steeper")
    interval = (last.score - luck, min(last.score + _LARGEST_SHARE * gain + luck, 100))
    if interval[1] - interval[0] > _WIDEST:
        return cannot_tell("it is too steep or too noisy")
    return Forecast(curve, column, last, min(last.score + _LIKELY_SHARE * gain, 100), interval)
