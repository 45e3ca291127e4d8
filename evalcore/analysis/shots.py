"""Sweeps over `shots` as learning curves. Two curves are compared point by point."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from evalcore.analysis.runs import StudyRun, first_of_each_recipe

Curves = Mapping[str, Mapping[int, str]]
"""The row of each number of shots, by the name of its curve."""


class OnCurves(NamedTuple):
    """Where on two curves a comparison is."""

    curve: str
    baseline_curve: str
    shots: int


class Rivals(NamedTuple):
    recipe: str
    baseline: str
    on_curves: OnCurves | None = None


def shot_curves(runs: Iterable[StudyRun]) -> Curves:
    """Group the rows that differ only in their shots. A curve is named like its rows, without the shots."""
    curves: dict[str, dict[int, str]] = {}
    for run in first_of_each_recipe(runs):
        shots = run.point.get("shots")
        if shots is not None:
            name = run.recipe
            for part in (f" (shots={shots})", f"shots={shots}, ", f", shots={shots}"):
                name = name.replace(part, "")
            curves.setdefault(name, {})[shots] = run.recipe
    return curves


def rivals_of_curve(rows: Sequence[str], curves: Curves, baseline: str) -> list[Rivals]:
    """Pair each other row with the baseline's row of the same shots, or else with its row of the most shots."""
    points = curves[baseline]
    matched = {
        row: Rivals(row, points[shots], OnCurves(name, baseline, shots))
        for name, curve in curves.items()
        for shots, row in curve.items()
        if shots in points
    }
    return [matched.get(row) or Rivals(row, points[max(points)]) for row in rows if row not in points.values()]
