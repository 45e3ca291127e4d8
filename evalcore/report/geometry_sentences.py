"""The sentences of the Geometry page."""

import numpy as np
import pandas as pd

from evalcore.analysis.correlation import MIN_RECIPES, Correlation
from evalcore.analysis.geometry import final_snapshots, outlier_dimensions
from evalcore.analysis.scores import seed_band
from evalcore.analysis.similarity import FEWEST_SEEDS, moved_layers
from evalcore.analysis.verdicts import Verdict
from evalcore.config.geometry_columns import SIMILARITY
from evalcore.config.sweep import format_setting
from evalcore.report.words import join_words, pluralise


def geometry_sentence(snapshots: pd.DataFrame, layer: str, centre: str) -> str:
    """Name the recipes with the highest and the lowest IsoScore in one layer's snapshots."""
    isoscores = final_snapshots(snapshots).groupby("recipe", sort=False)["isoscore"].agg(centre).dropna()
    if isoscores.empty:
        return f"In {layer} these points are all alike, and have no shape."
    if len(isoscores) == 1:
        return f"In {layer}, {isoscores.index[0]} has IsoScore {isoscores.iloc[0]:.3f}."
    return (
        f"In {layer}, IsoScore is highest for {isoscores.idxmax()}, at {isoscores.max():.3f}, and lowest for "
        f"{isoscores.idxmin()}, at {isoscores.min():.3f}."
    )


def layers_sentence(gaps: pd.DataFrame, one: str, other: str, measure: str, verdict: Verdict | None) -> str:
    """Say in which layers two recipes differ by more than their seeds do, and whether their scores differ too."""
    differing = gaps[gaps["beyond_seeds"]]
    sides = {"higher": differing.index[differing["gap"] > 0], "lower": differing.index[differing["gap"] < 0]}
    parts = [f"{side} in {_layers(list(layers))}" for side, layers in sides.items() if len(layers)]
    first = f"In no layer is {measure} shown to differ between {one} and {other}: seeds could explain the gaps."
    if parts:
        first = f"For {one}, {measure} is {join_words(parts)} than for {other}, by more than their seeds differ."
    if not verdict or verdict.outcome == "no verdict":
        return first
    if verdict.outcome == "less stable":
        return f"{first} More of the runs of {one} go wrong, which does not show that this is the cause."
    if verdict.outcome not in ("better", "worse"):
        return (
            f"{first} Their scores are not shown to differ{', so this is not seen to matter' if parts else ' either'}."
        )
    if parts:
        return f"{first} That goes with a {verdict.outcome} score, which does not show that it is the cause."
    return f"{first} Yet {one} scores {verdict.outcome}, so this measure does not show why."


def similarity_sentence(pairs: pd.DataFrame, snapshots: pd.DataFrame, recipes: list[str], centre: str) -> str:
    """Say in which layers two recipes differ more than seeds do. For one recipe, say where training moved it most."""
    if len(recipes) == 1:
        to_start = snapshots[snapshots["moment"] == "after"].groupby("layer")[SIMILARITY].agg(centre).dropna()
        if to_start.empty:
            return f"This is how alike the runs of {recipes[0]} are."
        layer = to_start.idxmin()
        return f"Training moves layer {layer} of {recipes[0]} most, to a CKA of {to_start[layer]:.2f} with its start."
    one, other = recipes
    moved = moved_layers(pairs)
    if moved is None:
        return f"Whether {one} differs from {other} by more than a new seed does takes {FEWEST_SEEDS} seeds to tell."
    if not moved:
        return f"In no layer is {one} seen to differ from {other} by more than a new seed does."
    return f"{one} differs from {other} by more than a new seed does in {_layers(moved)}."


def _layers(layers: list[int]) -> str:
    if len(layers) > 2 and layers == list(range(layers[0], layers[-1] + 1)):
        return f"layers {layers[0]} to {layers[-1]}"
    return f"layer{'s' if layers[1:] else ''} {join_words(map(str, layers))}"


def training_sentence(snapshots: pd.DataFrame, layer: str, centre: str) -> str:
    """Say under which recipe one layer's IsoScore moves most."""
    ends = snapshots.pivot_table("isoscore", "recipe", "moment", centre).reindex(columns=["before", "after"]).dropna()
    if ends.empty:
        return f"In {layer} these points are all alike, and have no shape."
    recipe = (ends["after"] - ends["before"]).abs().idxmax()
    start, end = (f"{value:.3f}" for value in ends.loc[recipe])
    if start == end:
        return f"Training leaves the IsoScore of {layer} at {end}."
    whose = f" under {recipe}" + (f", the most of {len(ends)} recipes" if len(ends) > 1 else "")
    return f"Training moves the IsoScore of {layer} from {start} to {end}{whose}."


def weight_sentence(points: pd.DataFrame, method: str, centre: str) -> str:
    """Say how the score and IsoScore change along each line."""
    sentences = []
    for name, line in points.sort_values("weight").groupby("line"):
        scores = seed_band(line, ["weight"], "value", centre)["centre"]
        isoscores = line.groupby("weight")["isoscore"].agg(centre)
        low, high = (format_setting(float(weight)) for weight in isoscores.index[[0, -1]])
        start = f"For {name}, as" if points["line"].nunique() > 1 else "As"
        sentences.append(
            f"{start} the λ of {method} goes from {low} to {high}, IsoScore goes from {isoscores.iloc[0]:.3f} to "
            f"{isoscores.iloc[-1]:.3f}, and the score from {scores.iloc[0]:.1f} to {scores.iloc[-1]:.1f}."
        )
    return " ".join(sentences)


def spectrum_sentence(snapshots: pd.DataFrame, layer: str) -> str:
    def directions(spectrum: np.ndarray) -> int:
        return int((np.cumsum(spectrum) < 0.9 * np.sum(spectrum)).sum()) + 1

    reported = final_snapshots(snapshots)
    counts = reported["spectrum"].map(directions).groupby(reported["recipe"], sort=False).median()
    ends = dict.fromkeys([counts.idxmin(), counts.idxmax()])
    needed = join_words(f"{counts[recipe]:.0f} for {recipe}" for recipe in ends)
    return f"In {layer}, 90% of the variance lies in this many directions: {needed}."


def probe_sentence(scores: pd.DataFrame, metric: str, centre: str) -> str:
    """Say in which layer each recipe's model reads the task best. For a single one, also say where it comes close."""
    bands = seed_band(scores, ["layer", "recipe"], metric, centre).sort_values("layer", kind="stable")
    by_recipe = {recipe: band.set_index("layer")["centre"] for recipe, band in bands.groupby("recipe", sort=False)}
    if len(by_recipe) > 1:
        best = (f"layer {line.idxmax()} in {recipe} ({line.max():.1f})" for recipe, line in by_recipe.items())
        return f"The task can be read best from {join_words(best)}."
    ((recipe, line),) = by_recipe.items()
    first = line.index[line >= line.max() - 1][0]
    earlier = f" Layer {first} comes within a point of that." if first != line.idxmax() else ""
    start = f" The embeddings alone give {line.iloc[0]:.1f}." if first else ""
    return f"In {recipe}, the task can be read best from layer {line.idxmax()}, at {line.max():.1f}.{earlier}{start}"


def correlation_sentence(correlations: dict[str, Correlation], measure: str, recipes: int) -> str:
    if not correlations:
        return f"There are too few different runs to relate the score to {measure}."
    figures = "; ".join(
        f"{method.title()} {correlation.value:z.2f}"
        + (", 95%: {:z.2f} to {:z.2f}".format(*correlation.interval) if correlation.interval else "")
        for method, correlation in correlations.items()
    )
    covering = [method.title() for method, correlation in correlations.items() if correlation.covers_zero]
    if any(correlation.interval is None for correlation in correlations.values()):
        return (
            f"Whether the score goes with {measure} cannot be told from {pluralise(recipes, 'recipe')} ({figures}). "
            f"Seeds of one recipe are not independent, so an interval takes at least {MIN_RECIPES} recipes."
        )
    if covering:
        which = "both intervals cover" if len(covering) > 1 else f"the interval of {covering[0]} covers"
        return f"The score is not shown to go with {measure}: {which} zero ({figures})."
    direction = "higher" if correlations["pearson"].value > 0 else "lower"
    return f"Across {recipes} recipes, a higher score goes with {direction} {measure} ({figures})."


def points_sentence(snapshots: pd.DataFrame, tokens: str) -> str:
    low = snapshots["points"].min()
    high = snapshots["points"].max()
    amount = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    what = "tokens" if tokens == "all" else "pooled states"
    return (
        f"Measured on {amount} {what} of a fixed sample of the validation split, the same in every run of a model. "
        "IsoScore and effective rank are corrected for the size of the sample."
    )


def outlier_sentence(snapshot: pd.Series) -> str:
    far, wide = outlier_dimensions(snapshot["means"], snapshot["variances"])
    outliers = list(map(str, dict.fromkeys([*far, *wide])))
    if len(outliers) < 2:
        return f"One dimension stands out: number {outliers[0]}." if outliers else "No dimension stands out."
    return f"{len(outliers)} dimensions stand out: numbers {join_words(outliers, 8)}."
