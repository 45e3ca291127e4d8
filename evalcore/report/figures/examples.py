"""Charts of where recipes are wrong."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.scores import seed_band
from evalcore.report.escape import chart
from evalcore.report.figures.base import Panels
from evalcore.report.palette import Palette, translucent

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


def by_length(scores: Mapping[str, pd.DataFrame], title: str, centre: str, palette: Palette) -> go.Figure:
    panels = Panels([title], palette, height=340)
    for recipe, of_recipe in scores.items():
        panels.add_band(0, recipe, seed_band(of_recipe, ["group"], "value", centre), "group")
        groups = of_recipe.drop_duplicates("group")
        ticks = [f"{row.words}<br>({row.examples:,})" for row in groups.itertuples()]
        panels.figure.update_xaxes(tickvals=groups["group"].tolist(), ticktext=ticks)
    return panels.finish("words in the input (examples)")
