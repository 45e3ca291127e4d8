"""A sweep over one number is a curve. Two curves on the same axis are compared point by point."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from evalcore.analysis.runs import CURVE_AXES, StudyRun, first_of_each_recipe
from evalcore.analysis.series import checkpoint_places
from evalcore.config.sweep import format_point

STEP = "step"
"""The axis of a training's checkpoints."""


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


def find_curves(runs: Iterable[StudyRun]) -> Curves:
    """Group the rows that differ only in one number. A curve is named like its rows, without that number.

    A sweep over the amount of data is always a curve. Any other is one only if another has the very same points.
    """
    firsts = first_of_each_recipe(runs)
    checkpoints = checkpoint_places(firsts)
    curves: dict[str, dict[Amount, str]] = {}
    for run in firsts:
        setting = _axis(run.point)
        if run.recipe in checkpoints and setting not in CURVE_AXES:
            name, step = checkpoints[run.recipe]
            curves.setdefault(name, {})[Amount(STEP, step)] = run.recipe
        elif setting:
            value = run.point[setting]
            amount = Amount(setting, math.inf if value is None else value)
            curves.setdefault(_name_without(run, setting), {})[amount] = run.recipe
    sharing = Counter(map(frozenset, curves.values()))
    return {
        name: curve
        for name, curve in curves.items()
        if min(curve).setting in CURVE_AXES or (len(curve) > 1 and sharing[frozenset(curve)] > 1)
    }


def _axis(point: Mapping[str, object]) -> str | None:
    """Return the amount of data if that is swept, and else the one swept number, if there is just one."""
    swept = [setting for setting in point if setting != "model"]
    amounts = [setting for setting in CURVE_AXES if setting in swept]
    if amounts:
        return amounts[0]
    return swept[0] if len(swept) == 1 and type(point[swept[0]]) in (int, float) else None


def _name_without(run: StudyRun, setting: str) -> str:
    written = format_point({setting: run.point[setting]})
    name = run.recipe
    for part in (f" ({written})", f"{written}, ", f", {written}"):
        name = name.replace(part, "")
    return name


def rivals_of_curve(rows: Sequence[str], curves: Curves, baseline: str) -> list[Rivals]:
    """Pair each other row with the baseline's row at the same place.

    A row that has no such place is paired with the most data or steps. On another axis, it gets the first point.
    """
    points = curves[baseline]
    matched = {
        row: Rivals(row, points[amount], OnCurves(name, baseline, amount))
        for name, curve in curves.items()
        for amount, row in curve.items()
        if amount in points
    }
    last = max(points)
    usual = points[last] if last.setting in (*CURVE_AXES, STEP) else next(iter(points.values()))
    return [matched.get(row) or Rivals(row, usual) for row in rows if row not in points.values()]
