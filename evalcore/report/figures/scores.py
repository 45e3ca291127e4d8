"""Charts of scores: by task, against a baseline, and seed by seed."""

import statistics
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.marks import symbols
from evalcore.analysis.table import Table
from evalcore.analysis.verdicts import Verdict
from evalcore.report.escape import chart
from evalcore.report.figures.base import RecipeRows
from evalcore.report.palette import NEUTRAL, Palette


def _titles(table: Table, keys: list[str]) -> list[str]:
    return [f"{heading.title} ({heading.detail})" for heading in table.headings if heading.key in keys]


def by_task(table: Table, palette: Palette) -> go.Figure:
    """Dots, not bars: the axis need not start at 0."""
    keys = [heading.key for heading in table.headings]
    panels = RecipeRows(_titles(table, keys), [row.name for row in table.rows], palette)
    for panel, key in enumerate(keys):
        for row in table.rows:
            if figure := row.figures.get(key):
                colour = NEUTRAL if row.source else palette.colour(row.name)
                notes = "".join(f"<br>{chart(str(mark))}" for mark in figure.marks)
                panels.add(
                    panel,
                    row.name,
                    legend=False,
                    x=[figure.value],
                    y=[panels.row[row.name]],
                    error_x={"array": [figure.spread], "color": colour, "width": 4} if figure.spread else None,
                    mode="markers+text",
                    text=[f"{figure.value:z.1f}{symbols(figure.marks)}"],
                    textposition="top center",
                    textfont={"size": 11},
                    cliponaxis=False,
                    marker={"size": 10, "color": colour} | ({"symbol": "diamond-open"} if row.source else {}),
                    hovertemplate=f"{chart(row.name)}: %{{x:.2f}}{notes}<extra></extra>",
                )
    return panels.finish()


def differences(table: Table, verdicts: list[Verdict], palette: Palette) -> go.Figure:
    keys = [heading.key for heading in table.headings if any(verdict.key == heading.key for verdict in verdicts)]
    panels = RecipeRows(_titles(table, keys), list(dict.fromkeys(verdict.recipe for verdict in verdicts)), palette)
    for verdict in verdicts:
        half = verdict.difference.interval[1] - verdict.gap if verdict.difference else None
        settled = verdict.outcome in ("better", "worse")
        panels.add(
            keys.index(verdict.key),
            verdict.recipe,
            legend=False,
            x=[verdict.gap],
            y=[panels.row[verdict.recipe]],
            error_x={"array": [half], "color": palette.colour(verdict.recipe), "width": 4} if half else None,
            mode="markers",
            marker={"size": 11, "symbol": "circle" if settled else "circle-open", "line": {"width": 2 * (not settled)}},
            hovertemplate=f"{chart(verdict.recipe)}: %{{x:+.2f}}, {verdict.outcome}<extra></extra>",
        )
    panels.figure.update_xaxes(zeroline=True, zerolinecolor=NEUTRAL, zerolinewidth=1.5, rangemode="tozero")
    panels.key("settled", mode="markers", marker={"size": 10})
    panels.key("not settled, or no verdict", mode="markers", marker={"size": 10, "symbol": "circle-open"})
    return panels.finish()


def seeds(table: Table, scores: pd.DataFrame, palette: Palette) -> go.Figure:
    keys = [heading.key for heading in table.headings if heading.key in set(scores["column"])]
    panels = RecipeRows(_titles(table, keys), [row.name for row in table.measured], palette)
    figures = {row.name: row.figures for row in table.rows}
    cells = defaultdict(list)
    for run in scores.itertuples():
        cells[run.recipe, run.column].append(run)
    for (recipe, key), cell in cells.items():
        panel, y, figure = keys.index(key), panels.row[recipe], figures[recipe][key]
        mean, spread = statistics.fmean(run.value for run in cell), figure.spread or 0
        quiet: dict[str, Any] = {"legend": False, "mode": "lines", "hoverinfo": "skip"}
        panels.add(panel, recipe, x=[mean - spread, mean + spread], y=[y, y], line={"width": 18}, opacity=0.2, **quiet)
        panels.add(panel, recipe, x=[figure.value] * 2, y=[y - 0.36, y + 0.36], **quiet)
        notes = "".join(f"<br>{chart(str(mark))}" for mark in figure.marks if mark.kind != "collapsed")
        panels.add(
            panel,
            recipe,
            legend=False,
            x=[run.value for run in cell],
            y=(y + np.linspace(-0.2, 0.2, len(cell)) * (len(cell) > 1)).tolist(),  # so that equal scores stay apart
            mode="markers",
            marker={"size": 9, "symbol": ["x" if run.collapsed else "circle" for run in cell]},
            text=[f"seed {run.seed}{', collapsed' * run.collapsed}" for run in cell],
            hovertemplate=f"{chart(recipe)}, %{{text}}: %{{x:.2f}}{notes}<extra></extra>",
        )
    panels.key("a seed", mode="markers", marker={"size": 9})
    panels.key("a collapsed run", mode="markers", marker={"size": 9, "symbol": "x"})
    panels.key(
        table.protocol.centre, mode="markers", marker={"symbol": "line-ns-open", "size": 12, "line": {"width": 2}}
    )
    panels.key("mean ± standard deviation", mode="lines", line={"width": 10}, opacity=0.4)
    return panels.finish()


def noise(table: Table, errors: pd.DataFrame, palette: Palette) -> go.Figure:
    keys = [heading.key for heading in table.headings if heading.key in set(errors["column"])]
    panels = RecipeRows(_titles(table, keys), list(errors["recipe"].unique()), palette)
    for key, own in errors.groupby("column", sort=False):
        for source, offset, opacity in (("seeds", -0.17, 1), ("examples", 0.17, 0.4)):
            bars = go.Bar(
                name=source,
                x=own[source].tolist(),
                y=[panels.row[recipe] + offset for recipe in own["recipe"]],
                orientation="h",
                width=0.32,
                marker={"color": list(map(palette.colour, own["recipe"])), "opacity": opacity},
                showlegend=False,
                hovertemplate=f"from {source}: %{{x:.2f}}<extra></extra>",
            )
            panels.figure.add_trace(bars, **panels.place(keys.index(key)))
    panels.key("from seeds", mode="lines", line={"width": 10})
    panels.key("from examples", mode="lines", line={"width": 10}, opacity=0.4)
    panels.figure.update_layout(barmode="overlay")
    return panels.finish("standard error of the mean")
