"""Charts of where recipes are wrong."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.explanation import SliceGap
from evalcore.report.escape import chart
from evalcore.report.figures.base import Panels, RecipeRows
from evalcore.report.palette import NEUTRAL, Palette, translucent
from evalcore.report.sheet import Sheet
from evalcore.results.explaining import ExplainedGap

_MOST_CLASSES_WITH_TEXT = 12


def confusion(matrices: Mapping[str, np.ndarray], labels: Sequence[str], palette: Palette) -> go.Figure:
    """Plot confusion matrices, shaded by each cell's share of its true class."""
    panels = Panels(list(matrices), palette, height=min(200 + 30 * len(labels), 700), across=2, horizontal_spacing=0.16)
    names = list(map(chart, labels))
    for panel, (recipe, counts) in enumerate(matrices.items()):
        colour = palette.colour(recipe)
        heatmap = go.Heatmap(
            name=chart(recipe),
            z=(counts / counts.sum(axis=1, keepdims=True).clip(min=1)).tolist(),
            text=counts.round(1).tolist(),
            texttemplate="%{text:,}" if len(labels) <= _MOST_CLASSES_WITH_TEXT else "",
            x=names,
            y=names,
            zmin=0,
            zmax=1,
            xgap=2,
            ygap=2,
            colorscale=[[0, translucent(colour, 0.06)], [1, translucent(colour, 0.75)]],
            showscale=False,
            hovertemplate="true %{y}, predicted %{x}: %{text:,} (%{z:.0%})<extra></extra>",
        )
        panels.figure.add_trace(heatmap, **panels.place(panel))
    panels.figure.update_xaxes(type="category").update_yaxes(type="category", autorange="reversed", showgrid=False)
    return panels.finish("predicted", "true")


def calibration(bins: Mapping[str, pd.DataFrame], palette: Palette) -> go.Figure:
    panels = Panels([""], palette, height=380)
    low = min(of_recipe["confidence"].min() for of_recipe in bins.values()) - 0.05
    panels.key("perfectly calibrated", x=[low, 1], y=[low, 1], mode="lines", line={"dash": "dot"}, hoverinfo="skip")
    for recipe, of_recipe in bins.items():
        panels.add(
            0,
            recipe,
            x=of_recipe["confidence"].tolist(),
            y=of_recipe["right"].tolist(),
            customdata=of_recipe["examples"].tolist(),
            mode="lines+markers",
            marker={"size": (6 + 16 * (of_recipe["examples"] / of_recipe["examples"].sum()) ** 0.5).tolist()},
            hovertemplate="confidence %{x:.0%}, right %{y:.0%}, %{customdata:,} predictions<extra></extra>",
        )
    panels.figure.update_xaxes(tickformat=".0%").update_yaxes(tickformat=".0%")
    return panels.finish("confidence", "share that is right")


def slice_gaps(sheet: Sheet, gaps: Sequence[tuple[ExplainedGap, list[SliceGap]]]) -> go.Figure:
    """Plot each slice's gap with its interval, for the recipes of one task."""
    lines = [(sheet.names.get(gap.recipe, gap.recipe), one) for gap, slices in gaps for one in slices]
    names = [f"{recipe}: " * (len(gaps) > 1) + f"{one.name} ({len(one.rows):,})" for recipe, one in lines]
    first = gaps[0][0]
    panels = RecipeRows([f"{first.column.title} ({first.metric})"], names, sheet.palette)
    for name, (recipe, one) in zip(names, lines, strict=True):
        low, high = one.interval
        bars = {"array": [high - one.gap], "arrayminus": [one.gap - low], "color": sheet.palette.colour(recipe)}
        panels.add(
            0,
            recipe,
            legend=False,
            x=[one.gap],
            y=[panels.row[name]],
            error_x=bars | {"width": 4},
            mode="markers",
            marker={"size": 11},
            hovertemplate=f"{chart(name)}: {sheet.number(one.gap, sign=True)}<extra></extra>",
        )
    panels.axes["x"] |= {"zeroline": True, "zerolinecolor": NEUTRAL, "zerolinewidth": 1.5, "rangemode": "tozero"}
    return panels.finish(caption=f"The gap to {sheet.names.get(first.baseline, first.baseline)}")
