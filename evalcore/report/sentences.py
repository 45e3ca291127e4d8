"""The plain sentence with which each page leads."""

from collections.abc import Sequence

import pandas as pd

from evalcore.analysis.scores import RunScore, scores_frame
from evalcore.config.training import Training
from evalcore.planning.plan import Plan
from evalcore.report.words import count, duration, listed, number, small
from evalcore.scheduler.progress import State


def plan_sentence(plan: Plan) -> str:
    total, done = len(plan.jobs) + plan.later, len(plan.jobs) - plan.missing
    more = f" {count(len(plan.pins.imported), 'run')} from imported files." if plan.pins.imported else ""
    if plan.later:
        more += f" {plan.later:,} of the runs wait for what tuning picks."
    if settle := plan.study.settle:
        more += f" Open comparisons then get more seeds, up to {settle.max_seeds}."
    if not plan.missing and not plan.later:
        return ((f"{count(total, 'run')}, all done already." if total else "") + more).strip()
    rest = f", of which {done:,} done already" if done else ""
    machine = plan.machine.describe({_precision(spec.training) for spec in plan.specs})
    return f"{count(total, 'run')}{rest}. About {duration(plan.seconds)} on {machine}.{more}"


def _precision(training: Training) -> str:
    """A run that only scores takes fp32 unless it asks for another."""
    return "fp32" if training.precision == "auto" and not training.epochs else training.precision


def code_notes(plan: Plan) -> list[str]:
    notes = [f"The method {name} runs {code.name} from {code.file}." for name, code in plan.pins.methods.items()]
    notes += [f"The metric {name} runs {code.name} from {code.file}." for name, code in plan.pins.metrics.items()]
    notes += [f"Runs read a copy of {path}, as it is now." for path in plan.pins.files]
    return notes + unused_methods(plan)


def unused_methods(plan: Plan) -> list[str]:
    used = {name for spec in plan.specs for name in spec.methods}
    return [f"No recipe trains with the method {name}." for name in plan.pins.methods if name not in used]


def data_notes(plan: Plan) -> list[str]:
    notes = []
    for data in (data for data in plan.pins.data.values() if data.rows):
        official = all(rows == data.task.rows.get(split, rows) for split, rows in data.rows.items())
        rows = ", ".join(f"{rows:,} {split}" for split, rows in data.rows.items())
        warning = "" if official else " These are not the official row counts, so its scores will be marked."
        notes.append(f"{data.task.title}: {rows} rows ({data.source}).{warning} {data.task.caveat}".strip())
        notes += data.notes
    for task, tokens in plan.special_tokens.items():
        title = plan.pins.data[task].task.title
        notes.append(f"Some texts of {title} spell {listed(tokens[:5])}. Special tokens in them are read as tokens.")
    return notes + plan.notes


def data_warnings(plan: Plan) -> list[str]:
    return [warning for data in plan.pins.data.values() for warning in data.warnings]


def progress_sentence(state: State) -> str:
    tally, total = state.counts, len(state.runs)
    if state.is_steered and not state.having("queued", "running"):
        return f"{tally['done']:,} of {count(total, 'run')} done. Working out whether more are needed."
    if tally["done"] == total:
        return f"All {total:,} runs are done." if total > 1 else "The run is done."
    others = "".join(f", {tally[status]:,} {status}" for status in ("running", "failed", "cancelled") if tally[status])
    left = f" About {duration(state.seconds_left)} left." if state.active else ""
    left += " More may follow." if state.is_steered else ""
    return f"{tally['done']:,} of {count(total, 'run')} done{others}.{left}"


def seeds_sentence(run_scores: Sequence[RunScore]) -> str:
    scores = scores_frame(run_scores)
    cells = scores.groupby(["recipe", "column"], sort=False)["value"].agg(["min", "max", "count"])
    if cells["count"].max() < 2:
        lead = "With one run in each cell, nothing can be said of luck yet."
    else:
        recipe, column = (cells["max"] - cells["min"]).idxmax()
        low, high, _ = cells.loc[recipe, column]
        lead = f"The seed alone moves a score by up to {small(high - low)}: {recipe} on {column} runs from "
        lead += f"{number(low)} to {number(high)}."
    if not (scores := scores[scores["rows"] > 0]).size:  # a score alone does not show a collapse
        return lead
    collapsed, total = scores.loc[scores["collapsed"], "run"].nunique(), scores["run"].nunique()
    return f"{lead} {collapsed:,} of {count(total, 'run')} collapsed." if collapsed else f"{lead} No run collapsed."


def noise_sentence(errors: pd.DataFrame) -> str:
    variances = errors.assign(seeds=errors["seeds"] ** 2, examples=errors["examples"] ** 2)
    totals = variances.groupby("column", sort=False)[["seeds", "examples"]].sum()
    totals = totals[totals.sum(axis=1) > 0]
    if totals.empty:
        return "Neither the seeds nor the examples move these scores."
    shares = [
        f"{share:.0%} on {title}" for title, share in (totals["seeds"] / totals.sum(axis=1)).sort_values().items()
    ]
    amount = listed(shares) if len(shares) < 4 else f"from {shares[0]} to {shares[-1]}"
    return f"Of the variance of a recipe's mean, seeds make up {amount}. The rest is the luck of the examples."
