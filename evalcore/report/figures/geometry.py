"""Charts of geometry's summary measures. Bands span the seeds, from lowest to highest."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.geometry import MEASURES
from evalcore.analysis.scores import seed_band
from evalcore.config.geometry_columns import SIMILARITY
from evalcore.config.sweep import format_setting
from evalcore.report.escape import chart
from evalcore.report.figures.base import Panels
from evalcore.report.palette import NEUTRAL, Palette

RELATED = ("isoscore", "dimension")
"""The measures that are plotted against the score."""


def by_layer(snapshots: pd.DataFrame, centre: str, palette: Palette) -> go.Figure:
    panels = Panels(list(MEASURES.values()), palette, height=220)
    trained = set(snapshots.loc[snapshots["moment"] == "after", "recipe"])
    for panel, measure in enumerate(MEASURES):
        bands = seed_band(snapshots[snapshots["moment"] != "during"], ["recipe", "moment", "layer"], measure, centre)
        for (recipe, moment), points in bands.groupby(["recipe", "moment"], sort=False):
            if moment == "before" and recipe in trained:
                panels.add_band(panel, recipe, points, "layer", legend=False, mode="lines", line={"dash": "dot"})
            else:
                panels.add_band(panel, recipe, points, "layer")
    if trained:
        panels.key("before fine-tuning", mode="lines", line={"dash": "dot"})
    panels.figure.update_xaxes(dtick=max(snapshots["layer"].max() // 6, 1))
    return panels.finish("layer (0: embeddings)")


def probes(scores: pd.DataFrame, title: str, snapshots: pd.DataFrame, centre: str, palette: Palette) -> go.Figure:
    """Plot how well a linear model reads the task from each layer, beside that layer's isotropy.

    `scores` is a `seed_band` over `recipe` and `layer`.
    """
    panels = Panels([title, MEASURES["isoscore"]], palette, height=280)
    for panel, bands in enumerate([scores, seed_band(snapshots, ["recipe", "layer"], "isoscore", centre)]):
        for recipe, points in bands.groupby("recipe", sort=False):
            panels.add_band(panel, recipe, points, "layer")
    panels.figure.update_xaxes(dtick=max(scores["layer"].max() // 6, 1))
    return panels.finish("layer (0: embeddings)")


def over_training(snapshots: pd.DataFrame, centre: str, palette: Palette) -> go.Figure:
    """Plot one layer's measures over training."""
    panels = Panels(list(MEASURES.values()), palette, height=220)
    for panel, measure in enumerate(MEASURES):
        for recipe, points in seed_band(snapshots, ["recipe", "progress"], measure, centre).groupby(
            "recipe", sort=False
        ):
            panels.add_band(panel, recipe, points, "progress")
    panels.figure.update_xaxes(tickformat=".0%", dtick=1 / 3)
    return panels.finish("share of training")


def against_score(dots: pd.DataFrame, score: str, palette: Palette) -> go.Figure:
    panels = Panels([""] * len(RELATED), palette, height=320, shared_yaxes=True)
    for panel, measure in enumerate(RELATED):
        for recipe, points in dots.groupby("recipe", sort=False):
            panels.add(
                panel,
                recipe,
                x=points[measure].tolist(),
                y=points["value"].tolist(),
                mode="markers",
                marker={
                    "size": 10,
                    "symbol": ["x" if fell else palette.symbol(recipe) for fell in points["collapsed"]],
                },
                text=[f"seed {run.seed}{(', collapsed' if run.collapsed else '')}" for run in points.itertuples()],
                hovertemplate=f"{chart(recipe)}, %{{text}}<br>%{{x:.4g}}, score %{{y:.2f}}<extra></extra>",
            )
    if dots["collapsed"].any():
        panels.key("a run that learned nothing", mode="markers", marker={"size": 9, "symbol": "x"})
    for panel, measure in enumerate(RELATED):
        panels.figure.update_xaxes(title_text=MEASURES[measure], **panels.place(panel))
    return panels.finish(y_title=score)


def against_weight(lines: pd.DataFrame, score: str, centre: str, palette: Palette) -> go.Figure:
    """Plot the score and geometry against a method's weight, with the cosine and mean norm that CosReg moves."""
    measures = {"value": score} | {name: MEASURES[name] for name in (*RELATED, "mean_cosine", "mean_norm")}
    panels = Panels(list(measures.values()), palette, height=220)
    for name, points in lines.groupby("line", sort=False):
        palette.alias(name, points["recipe"].iloc[0])
    weights = np.sort(lines["weight"].unique())
    sizes = np.abs(weights[weights != 0])
    is_logarithmic = sizes.max() >= 10 * sizes.min()
    # A logarithmic axis has no 0 and no negative side, so the places are computed here.
    decades = np.log10(np.abs(weights).clip(min=sizes.min()) / sizes.min())
    places = np.sign(weights) * (1 + decades) if is_logarithmic else weights
    lines = lines.assign(place=lines["weight"].map(dict(zip(weights, places, strict=True))))
    for panel, measure in enumerate(measures):
        bands = seed_band(lines, ["line", "place"], measure, centre)
        for name, points in bands.groupby("line", sort=False):
            panels.add_band(panel, name, points, "place")
    panels.figure.update_xaxes(tickvals=places.tolist(), ticktext=list(map(format_setting, weights.tolist())))
    return panels.finish(f"λ ({'logarithmic; ' if is_logarithmic else ''}0 is the plain run)")


def similarity(pairs: pd.DataFrame, snapshots: pd.DataFrame, centre: str, palette: Palette) -> go.Figure:
    """Plot the CKA between runs, and each run's with its own start. `pairs` comes from `similarities`."""
    to_start = seed_band(snapshots[snapshots["moment"] == "after"], ["recipe", "layer"], SIMILARITY, centre)
    titles = ["Between runs"] * bool(len(pairs)) + ["With the model before training"] * bool(len(to_start))
    panels = Panels(titles, palette, height=300)
    for (one, other), band in seed_band(pairs, ["recipe", "other", "layer"], "cka", centre).groupby(
        ["recipe", "other"], sort=False
    ):
        if one == other:
            panels.add_band(0, one, band, "layer")
        else:
            look = {"line": {"color": NEUTRAL, "dash": "dash"}, "marker": {"color": NEUTRAL, "symbol": "x"}}
            panels.add_band(0, f"{one} with {other}", band, "layer", **look)
    for recipe, band in to_start.groupby("recipe", sort=False):
        panels.add_band(len(titles) - 1, recipe, band, "layer")
    panels.figure.update_xaxes(dtick=max(snapshots["layer"].max() // 6, 1))
    return panels.finish("layer (0: embeddings)", "linear CKA")
