"""Charts of cost, and of scores by class or by a column of the user's file."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.cost import COSTS, comparable
from evalcore.report.escape import chart
from evalcore.report.figures.base import Panels, RecipeRows
from evalcore.report.palette import Palette

_UNITS = {
    "size": ("MB", 1e6),
    "parameters": ("millions", 1e6),
    "training_seconds": ("seconds", 1),
    "latency": ("ms", 1e-3),
}
_MAX_ROWS = 40


def score_against_cost(found: pd.DataFrame, score: str, palette: Palette) -> go.Figure:
    """Plot the result of `recipe_costs`. Times that cannot be compared are left out."""
    costs = [cost for cost in COSTS if len(comparable(found, cost))]
    titles = [f"{COSTS[cost]} ({_UNITS[cost][0]})" if cost in _UNITS else COSTS[cost] for cost in costs]
    panels = Panels(titles, palette, height=260, across=3, shared_yaxes=True, horizontal_spacing=0.03)
    for panel, cost in enumerate(costs):
        for row in comparable(found, cost).to_dict("records"):
            hover = f"{chart(row['recipe'])}<br>%{{x:,.3~f}}, score %{{y:.2f}}<extra></extra>"
            x = row[cost] / _UNITS.get(cost, ("", 1))[1]
            dot: dict[str, Any] = {
                "mode": "markers",
                "marker": {"size": 11},
                "hovertemplate": hover,
                "cliponaxis": False,
            }
            panels.add(panel, row["recipe"], x=[x], y=[row["score"]], **dot)
    panels.axes["x"] = {"rangemode": "tozero", "nticks": 5, "showgrid": True}
    return panels.finish(y_title=score)


def breakdown(found: pd.DataFrame, part: str, figures: Mapping[str, str], palette: Palette) -> go.Figure:
    """Plot one panel for each of the `figures`, with a row for each of the largest values of `part`."""
    sizes = found.groupby(part, sort=False)["examples"].first()
    names = [name for name in sizes.index if name in sizes.nlargest(_MAX_ROWS).index]
    panels = RecipeRows(list(figures.values()), names, palette)
    recipes = list(found["recipe"].unique())
    for panel, figure in enumerate(figures):
        for recipe, rows in found[found[part].isin(names)].groupby("recipe", sort=False):
            offset = 0.6 * (recipes.index(recipe) + 0.5) / len(recipes) - 0.3
            panels.add(
                panel,
                recipe,
                x=rows[figure].tolist(),
                y=[panels.row[name] + offset for name in rows[part]],
                error_x={"array": rows[f"{figure} sd"].fillna(0).tolist(), "color": palette.colour(recipe), "width": 0},
                mode="markers",
                marker={"size": 9},
                text=list(map(chart, rows[part])),
                hovertemplate=f"{chart(recipe)}, %{{text}}: %{{x:.1f}}<extra></extra>",
            )
    return panels.finish()


def learning_curves(bands: pd.DataFrame, palette: Palette, x_title: str) -> go.Figure:
    """Plot a `seed_band` over `panel`, `line` and `train_rows`."""
    panels = _lines(bands, "train_rows", palette)
    ticks = sorted(bands["train_rows"].unique().tolist())
    panels.axes["x"] = {"type": "log" if ticks[0] else "linear", "tickvals": ticks, "tickformat": ","}
    return panels.finish(x_title)


def by_step(
    bands: pd.DataFrame, chances: Mapping[str, float | None], palette: Palette, axis: str = "pre-training steps"
) -> go.Figure:
    """Plot a `seed_band` over `panel`, `line` and `step`. `chances` has each panel's score of guessing, if known."""
    panels = _lines(bands, "step", palette)
    for panel, (title, band) in enumerate(bands.groupby("panel", sort=False)):
        level = chances.get(title)
        if level is not None:
            panels.chance(panel, level, [float(band["step"].min()), float(band["step"].max())])
    return panels.finish(axis)


def _lines(bands: pd.DataFrame, x: str, palette: Palette) -> Panels:
    titles = list(bands["panel"].unique())
    panels = Panels(titles, palette)
    for (title, line), band in bands.groupby(["panel", "line"], sort=False):
        panels.add_band(titles.index(title), line, band, x)
    return panels
