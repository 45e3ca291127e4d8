"""Charts of scores: by task, and seed by seed."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.arranging import without_empty_columns
from evalcore.analysis.scores import RunScore, scores_by_cell
from evalcore.report.escape import chart
from evalcore.report.figures.base import RecipeRows
from evalcore.report.palette import NEUTRAL
from evalcore.report.sheet import Sheet


def panel_titles(sheet: Sheet, keys: list[str]) -> list[str]:
    return [sheet.panel_title(key) for key in sheet.titles if key in keys]


def by_task(sheet: Sheet) -> go.Figure:
    """Plot each score as a dot. Unlike with bars, the axis need not start at 0."""
    table = sheet.table
    palette = sheet.palette
    keys = [heading.key for heading in without_empty_columns(table).headings]
    panels = RecipeRows(panel_titles(sheet, keys), [row.name for row in table.rows], palette, has_labels=True)
    for panel, key in enumerate(keys):
        for row in table.rows:
            figure = row.cells.get(key)
            if figure:
                colour = NEUTRAL if row.source else palette.colour(row.name)
                notes = "".join(f"<br>{chart(str(note))}" for note in figure.marks)
                panels.add(
                    panel,
                    row.name,
                    legend=False,
                    x=[figure.value],
                    y=[panels.row[row.name]],
                    error_x={"array": [figure.spread], "color": colour, "width": 4} if figure.spread else None,
                    mode="markers+text",
                    text=[sheet.number(figure.value, key=key) + sheet.marks(figure)],
                    textposition="top center",
                    textfont={"size": 11},
                    cliponaxis=False,
                    marker={"size": 10, "color": colour} | ({"symbol": "diamond-open"} if row.source else {}),
                    hovertemplate=f"{chart(row.name)}: {sheet.number(figure.value, key=key)}{notes}<extra></extra>",
                )
    return panels.finish()


def seeds(sheet: Sheet, scores: Sequence[RunScore]) -> go.Figure:
    """Plot every seed's score. `scores` must come from `sheet.shown`."""
    table = sheet.table
    scores = [score for score in scores if score.column in sheet.titles]
    keys = [key for key in sheet.titles if key in {score.column for score in scores}]
    panels = RecipeRows(panel_titles(sheet, keys), [row.name for row in table.measured], sheet.palette)
    figures = {row.name: row.cells for row in table.rows}
    for (recipe, key), cell in scores_by_cell(scores).items():
        panel = keys.index(key)
        y = panels.row[recipe]
        figure = figures[recipe][key]
        mean = statistics.fmean(run.value for run in cell)
        spread = figure.spread or 0
        quiet: dict[str, Any] = {"legend": False, "mode": "lines", "hoverinfo": "skip"}
        panels.add(panel, recipe, x=[mean - spread, mean + spread], y=[y, y], line={"width": 18}, opacity=0.2, **quiet)
        panels.add(panel, recipe, x=[figure.value] * 2, y=[y - 0.36, y + 0.36], **quiet)
        notes = "".join(f"<br>{chart(str(note))}" for note in figure.marks if note.mark != "collapsed")
        panels.add(
            panel,
            recipe,
            legend=False,
            x=[run.value for run in cell],
            # Spread the dots, so that equal scores do not overlap.
            y=(y + np.linspace(-0.2, 0.2, len(cell)) * (len(cell) > 1)).tolist(),
            mode="markers",
            marker={"size": 9, "symbol": ["x" if run.collapsed else "circle" for run in cell]},
            text=[f"seed {run.seed}{(', collapsed' if run.collapsed else '')}" for run in cell],
            hovertemplate=f"{chart(recipe)}, %{{text}}: %{{customdata}}{notes}<extra></extra>",
            customdata=[sheet.number(run.value, key=key) for run in cell],
        )
    panels.key("a seed", mode="markers", marker={"size": 9})
    panels.key("a run that learned nothing", mode="markers", marker={"size": 9, "symbol": "x"})
    panels.key(
        table.protocol.centre, mode="markers", marker={"symbol": "line-ns-open", "size": 12, "line": {"width": 2}}
    )
    panels.key("mean ± standard deviation", mode="lines", line={"width": 10}, opacity=0.4)
    return panels.finish()


def noise(sheet: Sheet, errors: pd.DataFrame) -> go.Figure:
    palette = sheet.palette
    keys = [key for key in sheet.titles if key in set(errors["column"])]
    panels = RecipeRows(panel_titles(sheet, keys), list(errors["recipe"].unique()), palette)
    for key, of_column in errors.groupby("column", sort=False):
        for source, offset, opacity in (("seeds", -0.17, 1), ("examples", 0.17, 0.4)):
            bars = go.Bar(
                name=source,
                x=of_column[source].tolist(),
                y=[panels.row[recipe] + offset for recipe in of_column["recipe"]],
                orientation="h",
                width=0.32,
                marker={"color": list(map(palette.colour, of_column["recipe"])), "opacity": opacity},
                showlegend=False,
                hovertemplate=f"from {source}: %{{x:.2f}}<extra></extra>",
            )
            panels.figure.add_trace(bars, **panels.place(keys.index(key)))
    panels.key("from seeds", mode="lines", line={"width": 10})
    panels.key("from examples", mode="lines", line={"width": 10}, opacity=0.4)
    panels.figure.update_layout(barmode="overlay")
    return panels.finish("standard error of the mean")
