"""The plain sentence with which each page leads."""

from typing import Any

import pandas as pd

from evalcore.analysis.columns import AVERAGE
from evalcore.analysis.table import Table
from evalcore.analysis.verdicts import Verdict
from evalcore.jobs.plan import Plan
from evalcore.jobs.pretraining import PretrainPlan, speed_and_time_left
from evalcore.jobs.watch import State
from evalcore.report.words import count, duration, listed, number, small
from evalcore.store.pretrainings import Stored


def plan_sentence(plan: Plan) -> str:
    total, done = len(plan.jobs), len(plan.jobs) - plan.missing
    imported = f" {count(len(plan.pins.imported), 'run')} from imported files." * bool(plan.pins.imported)
    if not plan.missing:
        return (f"{count(total, 'run')}, all done already." * bool(total) + imported).strip()
    rest = f", of which {done:,} done already" if done else ""
    machine = plan.machine.describe({_precision(job.spec["training"]) for job in plan.jobs})
    return f"{count(total, 'run')}{rest}. About {duration(plan.seconds)} on {machine}.{imported}"


def _precision(training: dict[str, Any]) -> str:
    """A run that only scores takes fp32 unless it asks for another."""
    return "fp32" if training["precision"] == "auto" and not training["epochs"] else training["precision"]


def pretrain_plan_sentence(plan: PretrainPlan) -> str:
    settings, files = plan.spec.settings, plan.spec.files
    corpus = f"{sum(file.size for file in files) / 1e6:,.1f} MB in {count(len(files), 'file')}"
    return (
        f"{count(settings.sized('steps'), 'step')} of {settings.tokens_per_step:,} tokens, about {plan.epochs:,.2f} "
        f"times through {corpus}. About {duration(plan.seconds)} on {plan.machine.describe([settings.precision])}."
    )


def pretrain_sentence(stored: Stored) -> str:
    if stored.result:
        first, last = (stored.result["perplexity"][str(step)] for step in (stored.steps[0], stored.steps[-1]))
        return (
            f"{stored.name} is done: held-out perplexity went from {first:,.1f} to {last:,.1f} in "
            f"{count(stored.steps[-1], 'step')} and {duration(stored.result['seconds'])}."
        )
    if stored.status == "running" and (pace := speed_and_time_left(stored)):
        latest = {name: value for point in stored.curve for name, value in point.items()}
        return (
            f"Step {latest['step']:,}: loss {latest['loss']:.2f}, held-out perplexity {latest['perplexity']:,.1f}, "
            f"{pace[0]:,.0f} tokens per second. About {duration(pace[1])} left."
        )
    state = {"queued": "is waiting for a free worker", "running": "is starting", "cancelled": "was stopped"}
    return f"{stored.name} {state.get(stored.status, 'failed')}. {stored.error}".rstrip()


def data_notes(plan: Plan) -> list[str]:
    notes = []
    for data in plan.pins.data.values():
        official = all(rows == data.task.rows.get(split, rows) for split, rows in data.rows.items())
        rows = ", ".join(f"{rows:,} {split}" for split, rows in data.rows.items())
        warning = "" if official else " These are not the official row counts, so its scores will be marked."
        notes.append(f"{data.task.title}: {rows} rows ({data.source}).{warning} {data.task.caveat}".strip())
    return notes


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
            return (
                f"{name} has the highest {key} score, {number(figure.value)}, before {second} at {number(other.value)}."
            )
    return "No run has a score yet."


def comparison_sentence(table: Table, verdicts: list[Verdict]) -> str:
    """The verdicts of the baseline's strongest rival, where there are any."""
    judged = dict.fromkeys(verdict.recipe for verdict in verdicts if verdict.difference)
    if not judged:
        return leader_sentence(table) + (f" {verdict_sentence(verdicts[:1])}" if verdicts else "")
    ranked = (name for key in [AVERAGE, *(c.title for c in table.columns)] for name, _ in table.ranking(key))
    rival = next((name for name in ranked if name in judged), next(iter(judged)))
    sentence = verdict_sentence([verdict for verdict in verdicts if verdict.recipe == rival])
    sentence += " Gaps are between means." * (table.protocol.centre == "median")
    return sentence if len(judged) == 1 else f"{leader_sentence(table)} {sentence}"


def verdict_sentence(verdicts: list[Verdict], limit: int = 3) -> str:
    """One recipe against the baseline: what is settled, the surest first, then what is not."""
    recipe, baseline = verdicts[0].recipe, verdicts[0].baseline
    ordered = sorted(verdicts, key=lambda v: (v.key != AVERAGE, v.difference.p if v.difference else 1))
    sentences: list[str] = []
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


def noise_sentence(errors: pd.DataFrame) -> str:
    variances = errors.assign(seeds=errors["seeds"] ** 2, examples=errors["examples"] ** 2)
    totals = variances.groupby("column", sort=False)[["seeds", "examples"]].sum()
    totals = totals[totals.sum(axis=1) > 0]
    shares = [f"{row.seeds / (row.seeds + row.examples):.0%} on {title}" for title, row in totals.iterrows()]
    if not shares:
        return "Neither the seeds nor the examples move these scores."
    return f"Of the variance of a recipe's mean, seeds make up {listed(shares)}. The rest is the luck of the examples."
