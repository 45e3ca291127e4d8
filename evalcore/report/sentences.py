"""The plain sentence with which each page leads."""

import pandas as pd

from evalcore.analysis.columns import AVERAGE
from evalcore.analysis.correlation import MIN_RECIPES, Correlation
from evalcore.analysis.geometry import final
from evalcore.analysis.table import Table
from evalcore.analysis.verdicts import Verdict
from evalcore.jobs.plan import Plan
from evalcore.jobs.watch import State
from evalcore.report.words import count, duration, listed, number, small


def plan_sentence(plan: Plan) -> str:
    total, done = len(plan.jobs), len(plan.jobs) - plan.missing
    if not plan.missing:
        return f"{count(total, 'run')}, all done already."
    rest = f", of which {done:,} done already" if done else ""
    return f"{count(total, 'run')}{rest}. About {duration(plan.seconds)} on {plan.machine}."


def progress_sentence(state: State) -> str:
    tally, total = state.counts, len(state.runs)
    if tally["done"] == total:
        return f"All {total:,} runs are done." if total > 1 else "The run is done."
    others = "".join(f", {tally[status]:,} {status}" for status in ("running", "failed", "cancelled") if tally[status])
    left = f" About {duration(state.seconds_left)} left." if state.active else ""
    return f"{tally['done']:,} of {count(total, 'run')} done{others}.{left}"


def leader_sentence(table: Table) -> str:
    for key in [AVERAGE, *(column.title for column in table.columns)]:
        if ranking := table.ranking(key):
            name, figure = ranking[0]
            if len(ranking) == 1:
                return f"{name} scores {number(figure.value)} on {key}."
            second, other = ranking[1]
            if number(figure.value) == number(other.value):
                return f"{name} and {second} are level on {key}, at {number(figure.value)}."
            return f"{name} has the highest {key} score, {number(figure.value)}, before {second} at {number(other.value)}."
    return "No run has a score yet."


def verdict_sentence(verdicts: list[Verdict], limit: int = 3) -> str:
    """One recipe against the baseline: what is settled, the surest first, then what is not."""
    recipe, baseline = verdicts[0].recipe, verdicts[0].baseline
    ordered = sorted(verdicts, key=lambda v: (v.key != AVERAGE, v.difference.p if v.difference else 1))
    sentences = []
    for outcome, verb in (("better", "beats"), ("worse", "trails")):
        if settled := [f"on {v.key} by {small(abs(v.gap))} {_interval(v)}" for v in ordered if v.outcome == outcome]:
            sentences.append(f"{'It' if sentences else recipe} {verb} {baseline} {listed(settled, limit)}.")
    unsettled = [verdict for verdict in ordered if verdict.outcome == "not settled"]
    if unsettled and not sentences:
        sentences.append(f"No difference between {recipe} and {baseline} is settled.")
    sentences += map(open_sentence, unsettled[:limit])
    if unsettled[limit:]:
        sentences.append(f"Also not settled: {listed(verdict.key for verdict in unsettled[limit:])}.")
    for reason in dict.fromkeys(verdict.reason for verdict in verdicts if verdict.reason):
        sentences.append(f"No verdict on {listed(v.key for v in verdicts if v.reason == reason)}: {reason}.")
    return " ".join(sentences)


def _interval(verdict: Verdict) -> str:
    assert verdict.difference is not None
    low, high = sorted(map(abs, verdict.difference.interval))
    return f"(95%: {small(low)} to {small(high)})"


def open_sentence(verdict: Verdict) -> str:
    gap = small(abs(verdict.gap))
    if abs(verdict.gap) < 0.005:
        return f"{verdict.key} is not settled: the means are the same."
    if verdict.seeds_needed:
        return f"{verdict.key} is not settled: a gap of {gap} would take about {verdict.seeds_needed} seeds each."
    return f"{verdict.key} is not settled: {verdict.examples:,} examples are too few for a gap of {gap}."


def seeds_sentence(scores: pd.DataFrame) -> str:
    cells = scores.groupby(["recipe", "column"], sort=False)["value"].agg(["min", "max", "count"])
    if cells["count"].max() < 2:
        lead = "With one run in each cell, nothing can be said of luck yet."
    else:
        recipe, column = (cells["max"] - cells["min"]).idxmax()
        low, high, _ = cells.loc[recipe, column]
        lead = f"The seed alone moves a score by up to {small(high - low)}: {recipe} on {column} runs from "
        lead += f"{number(low)} to {number(high)}."
    collapsed, total = scores.loc[scores["collapsed"], "run"].nunique(), scores["run"].nunique()
    return f"{lead} {collapsed:,} of {count(total, 'run')} collapsed." if collapsed else f"{lead} No run collapsed."


def geometry_sentence(snapshots: pd.DataFrame, layer: str) -> str:
    """From one layer's snapshots on one task."""
    before = snapshots[snapshots["moment"] == "before"].groupby("recipe", sort=False)["isoscore"].mean()
    after = snapshots[snapshots["moment"] == "after"].groupby("recipe", sort=False)["isoscore"].mean().dropna()
    if len(after):
        ends = dict.fromkeys([after.idxmax(), after.idxmin()])
        moves = [f"from {before[recipe]:.3f} to {after[recipe]:.3f} under {recipe}" for recipe in ends]
        extremes = f" Those are the highest and lowest of {len(after)} recipes." if len(after) > 2 else ""
        return f"In {layer}, fine-tuning takes IsoScore {listed(moves)}.{extremes}"
    means = final(snapshots).groupby("recipe", sort=False)[["isoscore", "dimension"]].mean().dropna()
    parts = [f"{name} has IsoScore {row.isoscore:.3f} and dimension {row.dimension:.1f}" for name, row in means.iterrows()]
    return f"In {layer}, {listed(parts, 3)}." if parts else f"In {layer} these points are all alike, and have no shape."


def correlation_sentence(correlations: dict[str, Correlation], measure: str, recipes: int) -> str:
    if not correlations:
        return f"There are too few different runs to relate the score to {measure}."
    figures = "; ".join(
        f"{method.title()} {own.value:z.2f}" + (", 95%: {:z.2f} to {:z.2f}".format(*own.interval) if own.interval else "")
        for method, own in correlations.items()
    )
    covering = [method.title() for method, own in correlations.items() if own.covers_zero]
    if any(own.interval is None for own in correlations.values()):
        return (
            f"Whether the score goes with {measure} cannot be told from {count(recipes, 'recipe')} ({figures}). "
            f"Seeds of one recipe are not independent, so an interval takes at least {MIN_RECIPES} recipes."
        )
    if covering:
        which = "both intervals cover" if len(covering) > 1 else f"the interval of {covering[0]} covers"
        return f"The score is not shown to go with {measure}: {which} zero ({figures})."
    direction = "higher" if correlations["pearson"].value > 0 else "lower"
    return f"Across {recipes} recipes, a higher score goes with {direction} {measure} ({figures})."
