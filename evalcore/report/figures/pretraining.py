"""Charts of pre-training."""

from collections.abc import Mapping

import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.geometry import band
from evalcore.report.escape import chart
from evalcore.report.figures.base import Panels
from evalcore.report.palette import Palette

_PANELS = {"loss": "Training loss", "perplexity": "Held-out perplexity", "tokens_per_second": "Tokens per second"}


def progress(curves: Mapping[str, pd.DataFrame], palette: Palette) -> go.Figure:
    panels = Panels(list(_PANELS.values()), palette)
    for name, curve in curves.items():
        for panel, measure in enumerate(_PANELS):
            points = curve.reindex(columns=["step", measure]).dropna()
            panels.add(
                panel,
                name,
                x=points["step"].tolist(),
                y=points[measure].tolist(),
                mode="lines+markers" if measure == "perplexity" else "lines",
                hovertemplate=f"{chart(name)}<br>step %{{x}}: %{{y:,.2f}}<extra></extra>",
            )
    panels.figure.update_yaxes(type="log", dtick="D2", minorloglabels="complete", col=2).update_yaxes(
        rangemode="tozero", col=3
    )
    panels.figure.update_layout(uirevision="pretraining")
    return panels.finish("step")


def series(scores: pd.DataFrame, palette: Palette, axis: str = "pre-training steps") -> go.Figure:
    """From rows with a `line`, a `panel`, a `step` and a `value`."""
    titles = list(scores["panel"].unique())
    panels = Panels(titles, palette)
    for (title, line), points in band(scores, ["panel", "line", "step"], "value").groupby(
        ["panel", "line"], sort=False
    ):
        panels.add_band(titles.index(title), line, points, "step")
    return panels.finish(axis)
