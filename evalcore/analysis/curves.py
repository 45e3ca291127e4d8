"""Sweeps over the amount of training data are learning curves. Two curves are compared point by point."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from evalcore.analysis.runs import CURVE_AXES, StudyRun, first_of_each_recipe
from evalcore.config.sweep import format_point


class Amount(NamedTuple):
    """A place on a curve's axis."""

    setting: str
    value: float
    """Infinite for all of the training rows."""


Curves = Mapping[str, Mapping[Amount, str]]
"""The row at each amount, by the name of its curve."""


class OnCurves(NamedTuple):
    """Where on two curves a comparison is."""

    curve: str
    baseline_curve: str
    amount: Amount


class Rivals(NamedTuple):
    recipe: str
    baseline: str
    on_curves: OnCurves | None = None


def learning_curves(runs: Iterable[StudyRun]) -> Curves:
    """Group the rows that differ only in their amount of data. A curve is named like its rows, without the amount."""
    curves: dict[str, dict[Amount, str]] = {}
    for run in first_of_each_recipe(runs):
        setting = next((setting for setting in CURVE_AXES if setting in run.point), None)
        if setting:
            value = run.point[setting]
            written = format_point({setting: value})
            name = run.recipe
            for part in (f" ({written})", f"{written}, ", f", {written}"):
                name = name.replace(part, "")
            curves.setdefault(name, {})[Amount(setting, math.inf if value is None else value)] = run.recipe
    return curves


def rivals_of_curve(rows: Sequence[str], curves: Curves, baseline: str) -> list[Rivals]:
    """Pair each other row with the baseline's row of the same amount, or else with its row of the most."""
    points = curves[baseline]
    matched = {
        row: Rivals(row, points[amount], OnCurves(name, baseline, amount))
        for name, curve in curves.items()
        for amount, row in curve.items()
        if amount in points
    }
    return [matched.get(row) or Rivals(row, points[max(points)]) for row in rows if row not in points.values()]
