"""Charts of what `settle` and `tune` have done."""

from collections.abc import Mapping

import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.verdicts import Verdict
from evalcore.report.escape import chart
from evalcore.report.figures.base import Panels
from evalcore.report.palette import NEUTRAL, Palette, translucent


def closing_intervals(looks: Mapping[str, list[Verdict]], baseline: str, palette: Palette) -> go.Figure:
    """Plot each recipe's primary comparison at each look so far."""
    panels = Panels(list(looks), palette, 190, 4 if len(looks) > 6 else 3)
    for panel, (recipe, verdicts) in enumerate(looks.items()):
        ends = [verdict.difference.interval(verdict.level) for verdict in verdicts if verdict.difference]
        planned = verdicts[-1].difference.looks if verdicts[-1].difference else ()
        margin = verdicts[-1].margin
        if margin:
            across = [planned[0] - 1, planned[-1] + 1]
            shade = {"fill": "toself", "fillcolor": translucent(NEUTRAL, 0.25), "line": {"width": 0}, "mode": "lines"}
            y = [margin, margin, -margin, -margin]
            panels.add(panel, recipe, legend=False, x=across + across[::-1], y=y, hoverinfo="skip", **shade)
        panels.add(
            panel,
            recipe,
            legend=False,
            x=[verdict.look for verdict in verdicts],
            y=[verdict.typical_gap for verdict in verdicts],
            error_y={
                "array": [high - verdict.typical_gap for verdict, (_, high) in zip(verdicts, ends, strict=True)],
                "arrayminus": [verdict.typical_gap - low for verdict, (low, _) in zip(verdicts, ends, strict=True)],
                "color": palette.colour(recipe),
            },
            customdata=ends,
            mode="lines+markers",
            hovertemplate=f"{chart(recipe)}<br>%{{x}} seeds: %{{y:+.2f}} "
            "(%{customdata[0]:.2f} to %{customdata[1]:.2f})<extra></extra>",
        )
        panels.axes["x"] = {"tickvals": list(planned), "range": [planned[0] - 1, planned[-1] + 1]}
    panels.axes["y"] = {"zeroline": True, "zerolinecolor": NEUTRAL, "zerolinewidth": 1.5, "rangemode": "tozero"}
    return panels.finish("seeds", "gap", caption=f"Each typical run minus that of {baseline}")


def tuning_curves(curves: pd.DataFrame, titles: Mapping[str, str], palette: Palette) -> go.Figure:
    """Plot the result of `best_by_budget`. `titles` has the title of each task."""
    tasks = list(curves["task"].unique())
    panels = Panels([titles[task] for task in tasks], palette)
    for (task, recipe), curve in curves.groupby(["task", "recipe"], sort=False):
        panels.add_band(tasks.index(task), recipe, curve, "tried")
    panels.axes["x"] = {"dtick": max(int(curves["tried"].max()) // 8, 1)}
    return panels.finish("trials", "best score on the holdout")
