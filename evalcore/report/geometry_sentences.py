"""The sentences of the Geometry page."""

import pandas as pd

from evalcore.analysis.correlation import MIN_RECIPES, Correlation
from evalcore.analysis.geometry import OUTLIER_DEVIATIONS, OUTLIER_VARIANCE, final_snapshots, outlier_dimensions
from evalcore.report.words import join_words, pluralise


def geometry_sentence(snapshots: pd.DataFrame, layer: str) -> str:
    """Summarise one layer's snapshots on one task."""
    before = snapshots[snapshots["moment"] == "before"].groupby("recipe", sort=False)["isoscore"].mean()
    after = snapshots[snapshots["moment"] == "after"].groupby("recipe", sort=False)["isoscore"].mean().dropna()
    if len(after):
        ends = dict.fromkeys([after.idxmax(), after.idxmin()])
        figures = {recipe: (f"{before[recipe]:.3f}", f"{after[recipe]:.3f}") for recipe in ends}
        moves = [
            f"{f'stays at {end}' if start == end else f'goes from {start} to {end}'} under {recipe}"
            for recipe, (start, end) in figures.items()
        ]
        extremes = f" Those are the highest and lowest of {len(after)} recipes." if len(after) > 2 else ""
        return f"In {layer}, IsoScore {join_words(moves)}.{extremes}"
    means = final_snapshots(snapshots).groupby("recipe", sort=False)[["isoscore", "dimension"]].mean().dropna()
    parts = [
        f"{name} has IsoScore {row.isoscore:.3f} and dimension {row.dimension:.1f}" for name, row in means.iterrows()
    ]
    return (
        f"In {layer}, {join_words(parts, 3)}."
        if parts
        else f"In {layer} these points are all alike, and have no shape."
    )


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
    low, high = snapshots["points"].min(), snapshots["points"].max()
    amount = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    what = "tokens" if tokens == "all" else "pooled tokens"
    return (
        f"Measured on {amount} {what} of a fixed sample of the validation split, the same in every run of a model. "
        "With fewer points than dimensions, IsoScore and effective rank come out low."
    )


def outlier_sentence(snapshot: pd.Series) -> str:
    far, wide = (
        join_words(map(str, dimensions), 8) or "none"
        for dimensions in outlier_dimensions(snapshot["means"], snapshot["variances"])
    )
    return (
        f"Dimensions whose mean is over {OUTLIER_DEVIATIONS} standard deviations from the rest: {far}. "
        f"Dimensions with over {OUTLIER_VARIANCE} times the average variance: {wide}."
    )
