"""Charts of one layer's states: their spectrum, their dimensions and their projection."""

import textwrap

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.geometry import final_snapshots, outlier_dimensions
from evalcore.data.kind import Kind, kind_of
from evalcore.data.kind_display import display_of
from evalcore.data.task import Task
from evalcore.report.escape import chart
from evalcore.report.figures.base import Panels
from evalcore.report.palette import NEUTRAL, Palette

_MOMENTS = {"before": "Before fine-tuning", "after": "After fine-tuning"}
_NAMED = 5


def spectrum(snapshots: pd.DataFrame, palette: Palette) -> go.Figure:
    panels = Panels(["Each eigenvalue's share of the variance", "Their running total"], palette, height=280)
    reported = final_snapshots(snapshots)
    before = snapshots[(snapshots["moment"] == "before") & ~snapshots.index.isin(reported.index)]
    for rows, style in ((before, {"legend": False, "line": {"dash": "dot"}}), (reported, {})):
        for recipe, of_recipe in rows.groupby("recipe", sort=False):
            values = np.stack(of_recipe["spectrum"].tolist())
            if not values.sum(axis=1).all():
                continue
            shares = values / values.sum(axis=1, keepdims=True)
            # Smaller shares are rounding error, and would stretch the axis.
            shares = shares[:, shares.min(axis=0) > 1e-7]
            for panel, series in enumerate((shares, shares.cumsum(axis=1))):
                summary = {"centre": series.mean(axis=0), "low": series.min(axis=0), "high": series.max(axis=0)}
                band = pd.DataFrame({"rank": np.arange(series.shape[1]) + 1, **summary})
                panels.add_band(panel, recipe, band, "rank", mode="lines", **style)
    if len(before):
        panels.key("before fine-tuning", mode="lines", line={"dash": "dot"})
    panels.figure.update_xaxes(type="log", dtick=1).update_yaxes(
        type="log", dtick=1, exponentformat="power", **panels.place(0)
    )
    return panels.finish("rank")


def dimensions(snapshot: pd.Series, palette: Palette) -> go.Figure:
    """Plot one run's snapshot, with its outlying dimensions labelled."""
    panels = Panels(["Mean of each dimension", "Variance of each dimension"], palette, height=260)
    named = outlier_dimensions(snapshot["means"], snapshot["variances"])
    for panel, (values, marked) in enumerate(zip((snapshot["means"], snapshot["variances"]), named, strict=True)):
        panels.add(
            panel,
            snapshot["recipe"],
            legend=False,
            y=values.tolist(),
            mode="markers+text",
            marker={"size": [9 if index in marked else 4 for index in range(len(values))]},
            text=[str(index) if index in marked[:_NAMED] else "" for index in range(len(values))],
            textposition="middle right",
            hovertemplate="dimension %{x}: %{y:.4g}<extra></extra>",
        )
    return panels.finish("dimension, counted from 0")


def projection(snapshots: pd.DataFrame, examples: pd.DataFrame, task: Task) -> go.Figure:
    """Plot one run's pooled tokens on their first two principal components. Each panel has its own components."""
    kind = kind_of(task)
    palette = Palette(task.spelt_labels)
    panels = Panels([_MOMENTS[moment] for moment in snapshots["moment"]], palette, height=400)
    for panel, snapshot in enumerate(snapshots.itertuples()):
        points = examples.loc[snapshot.rows].assign(x=snapshot.x, y=snapshot.y)
        points["hover"] = [_hover(row, kind) for _, row in points.iterrows()]
        for name, group in points.groupby(display_of(task).label_groups(points["label"]), sort=True):
            scale = {"color": group["label"].tolist(), "coloraxis": "coloraxis"} if kind.is_continuous else {}
            panels.add(
                panel,
                name,
                legend=not scale,
                x=group["x"].tolist(),
                y=group["y"].tolist(),
                mode="markers",
                marker={"opacity": 0.85, "line": {"width": 0.5, "color": NEUTRAL}} | scale,
                text=group["hover"].tolist(),
                hovertemplate="%{text}<extra></extra>",
            )
    panels.figure.update_layout(coloraxis={"colorscale": "Viridis", "colorbar_title": "label"}, hoverlabel_align="left")
    return panels.finish("first component", "second component")


def _hover(row: pd.Series, kind: Kind) -> str:
    texts = [row[name] for name in ("text", "text2") if name in row]
    lines = [chart(line) for text in texts for line in textwrap.wrap(text, 70, max_lines=4, placeholder=" …")]
    return "<br>".join(lines + ([f"label: {row['label']:g}"] if kind.is_continuous else []))
