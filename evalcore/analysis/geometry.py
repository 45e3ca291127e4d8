"""Summaries of the geometry that runs record."""

import json
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import special

from evalcore import registry
from evalcore.analysis.correlation import Correlation, correlate
from evalcore.analysis.runs import StudyRun
from evalcore.analysis.scores import RunScore, scores_frame
from evalcore.analysis.statistic import ALPHA, holm
from evalcore.config.geometry_columns import MEASURES as MEASURES
from evalcore.config.run_details import FineTuneDetails
from evalcore.config.sweep import format_setting
from evalcore.config.training import Training
from evalcore.runs.result import RunResult

MEANINGS = {
    "isoscore": "How evenly the states spread over all directions. 1 is a ball, and near 0 a needle along a few.",
    "dimension": "How many numbers it takes to tell a state from its neighbours. Low means a simpler, more compressed "
    "layer.",
    "mean_cosine": "How much any two states point the same way. Near 1 they share a direction, near 0 none.",
    "mean_norm": "How far the centre of the states is from the origin. High means that all share a large offset.",
    "effective_rank": "How many directions carry the variance. High uses all of the layer's width, low little.",
}
OUTLIER_DEVIATIONS = 3
OUTLIER_VARIANCE = 5


def last_layer(snapshots: pd.DataFrame) -> pd.DataFrame:
    return snapshots[snapshots["layer"] == snapshots.groupby("run")["layer"].transform("max")]


def at_layer(snapshots: pd.DataFrame, layer: int | None) -> pd.DataFrame:
    """Keep one layer's snapshots. None means each model's last layer."""
    return last_layer(snapshots) if layer is None else snapshots[snapshots["layer"] == layer]


def final_snapshots(snapshots: pd.DataFrame) -> pd.DataFrame:
    """Keep the snapshots of the reported model: after training, or the only one for a run that does not train."""
    trained = snapshots["run"].isin(snapshots.loc[snapshots["moment"] == "after", "run"])
    return snapshots[(snapshots["moment"] == "after") | ~trained]


def before_and_after(snapshots: pd.DataFrame, centre: str) -> pd.DataFrame:
    """Return each recipe's median or mean over seeds before and after training, from one layer's snapshots."""
    ends = snapshots[snapshots["moment"] != "during"].groupby(["recipe", "moment"], sort=False)
    measures = ends[list(MEASURES)].agg(centre)
    return measures.assign(points=ends["points"].min()).reset_index().rename(columns=MEASURES)


def layer_gaps(snapshots: pd.DataFrame, one: str, other: str, measure: str) -> pd.DataFrame:
    """Return each layer's `gap` of `one` over `other`, and whether it is `beyond_seeds`.

    That is Welch's test over the seeds, at 5% with Holm's correction for the layers. It takes models of equal depth,
    of which one has several seeds. Otherwise the frame is empty.
    """
    reported = final_snapshots(snapshots[snapshots["recipe"].isin([one, other])]).dropna(subset=measure)
    a, b = (
        {layer: rows.to_numpy() for layer, rows in reported[reported["recipe"] == name].groupby("layer")[measure]}
        for name in (one, other)
    )
    if not a or a.keys() != b.keys() or max(map(len, (*a.values(), *b.values()))) < 2:
        return pd.DataFrame(columns=["gap", "beyond_seeds"])
    gaps = pd.Series({layer: a[layer].mean() - b[layer].mean() for layer in a})
    is_rounding = gaps.abs() <= 1e-4 * np.abs([values.mean() for values in a.values()])
    corrected = holm(np.array([_welch_p(a[layer], b[layer]) for layer in a]))
    return pd.DataFrame({"gap": gaps, "beyond_seeds": (corrected <= ALPHA) & ~is_rounding})


def _welch_p(a: np.ndarray, b: np.ndarray) -> float:
    """Return the p of Welch's test. Unlike SciPy's, it takes a single value, for a model that no seed changes."""
    parts = [(values.var(ddof=1) / len(values), len(values) - 1) for values in (a, b) if len(values) > 1]
    variance = sum(part for part, _ in parts)
    if not variance:
        return float(a.mean() == b.mean())
    degrees = variance**2 / sum(part**2 / count for part, count in parts)
    return float(2 * special.stdtr(degrees, -abs(a.mean() - b.mean()) / variance**0.5))


def with_scores(snapshots: pd.DataFrame, scores: Iterable[RunScore]) -> pd.DataFrame:
    """Join one layer's snapshots with one column's scores, in a row for each run."""
    measures = final_snapshots(snapshots)[["run", *MEASURES]].drop_duplicates("run")
    return scores_frame(scores).merge(measures, on="run")


def score_correlations(dots: pd.DataFrame, measure: str) -> dict[str, Correlation]:
    """Correlate a measure with the score. A run that two recipes share counts once."""
    dots = dots.dropna(subset=[measure]).drop_duplicates("run")
    x = dots[measure].to_numpy()
    y = dots["value"].to_numpy()
    recipes = dots["recipe"].nunique()
    found = {method: correlate(x, y, recipes, method) for method in ("pearson", "spearman")}
    return {method: correlation for method, correlation in found.items() if correlation}


def by_weight(dots: pd.DataFrame, runs: Sequence[StudyRun], method: str, default: float = 0) -> pd.DataFrame:
    """Add a `line` and a `weight` to each run.

    A line's runs differ only in the method's weight, with plain runs at 0.
    """
    known = {(run.recipe, run.run): run for run in runs}
    members = [known[place] for place in zip(dots["recipe"], dots["run"], strict=True)]
    terms = [run.settings.methods.get(method, {}) for run in members]
    dots = dots.assign(
        rest=[_rest(run.final_result, run.settings, method) for run in members],
        weight=[_weight(run, method, default) for run in members],
        options=[repr(term | {"weight": None}) for term in terms],
        line=[_without_weight(run.sweep, run.point, method) for run in members],
    )
    lines = []
    for (rest, _), line in dots[dots["weight"] != 0].groupby(["rest", "options"], sort=False):
        # Name the line after every recipe that adds a run to it, the largest sweep first.
        line = line.iloc[np.argsort(-line.groupby("line")["run"].transform("size").to_numpy(), kind="stable")]
        points = pd.concat([line, dots[(dots["weight"] == 0) & (dots["rest"] == rest)]]).drop_duplicates("run")
        lines.append(points.assign(line=" + ".join(line.drop_duplicates("run")["line"].unique())))
    return pd.concat(lines, ignore_index=True) if lines else dots.iloc[:0]


def _weight(run: StudyRun, method: str, default: float) -> float:
    if method in registry.METHODS:  # The method may not have applied to this model.
        details = run.final_result.details
        return details.objectives.get(method, 0.0) if isinstance(details, FineTuneDetails) else 0.0
    return run.settings.methods[method].get("weight", default) if method in run.settings.methods else 0.0


def _without_weight(sweep: str, point: dict, method: str) -> str:
    others = [f"{path}={format_setting(value)}" for path, value in point.items() if path != f"{method}.weight"]
    return f"{sweep} ({', '.join(others)})" if others else sweep


def _rest(result: RunResult, settings: Training, method: str) -> str:
    others = {name: value for name, value in settings.identity().items() if name != method}
    return json.dumps([result.provenance.revision, result.provenance.fingerprint, others], sort_keys=True)


def outlier_dimensions(means: np.ndarray, variances: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the dimensions with an outlying mean, and those with an outlying variance, the largest first."""
    deviations = np.abs(means - means.mean())
    far = np.flatnonzero(deviations > OUTLIER_DEVIATIONS * means.std())
    wide = np.flatnonzero(variances > OUTLIER_VARIANCE * variances.mean())
    return far[np.argsort(-deviations[far])].tolist(), wide[np.argsort(-variances[wide])].tolist()
