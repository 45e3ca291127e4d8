"""The plain sentence that each page leads with."""

from collections.abc import Sequence

import pandas as pd

from evalcore.analysis.scores import RunScore, scores_frame
from evalcore.config.training import Training
from evalcore.data.task import SPLIT_NAMES
from evalcore.notes import texts_of
from evalcore.planning.plan import Plan
from evalcore.report.words import format_duration, format_gap, format_number, join_words, pluralise
from evalcore.scheduler.progress import StudyState


def plan_sentence(plan: Plan) -> str:
    total = len(plan.jobs) + plan.later
    done = len(plan.jobs) - plan.missing
    more = f" {pluralise(len(plan.resolved.imported), 'run')} from imported files." if plan.resolved.imported else ""
    if plan.later:
        more += f" {plan.later:,} of the runs wait for what tuning picks."
    settle = plan.study.settle
    if settle:
        more += f" Open comparisons then get more seeds, up to {settle.max_seeds}."
    if not plan.missing and not plan.later:
        return ((f"{pluralise(total, 'run')}, all done already." if total else "") + more).strip()
    rest = f", of which {done:,} done already" if done else ""
    machine = plan.machine.describe({_precision(spec.training) for spec in plan.specs})
    return f"{pluralise(total, 'run')}{rest}. About {format_duration(plan.seconds)} on {machine}.{more}"


def _precision(training: Training) -> str:
    """Return a run's precision. One that only scores uses fp32 unless it asks for another."""
    return "fp32" if training.precision == "auto" and not training.epochs else training.precision


def code_notes(plan: Plan) -> list[str]:
    notes = [f"The method {name} runs {code.name} from {code.file}." for name, code in plan.resolved.methods.items()]
    notes += [f"The metric {name} runs {code.name} from {code.file}." for name, code in plan.resolved.metrics.items()]
    notes += [f"Runs read a copy of {path}, as it is now." for path in plan.resolved.files]
    return notes + unused_methods(plan)


def unused_methods(plan: Plan) -> list[str]:
    used = {name for spec in plan.specs for name in spec.methods}
    return [f"No recipe trains with the method {name}." for name in plan.resolved.methods if name not in used]


def difference_lines(plan: Plan, most: int = 12) -> list[str]:
    """List exactly the settings in which the rows differ."""
    if not plan.differences:
        return []
    lines = [f"{row}: {settings}" for row, settings in plan.differences.items()]
    if len(lines) > most:
        lines[most:] = [f"… and {len(lines) - most:,} more rows"]
    return ["The recipes differ in:", *lines]


def data_notes(plan: Plan) -> list[str]:
    notes = []
    for data in (data for data in plan.resolved.datasets if data.rows and not data.is_a_recipes_own):
        official = all(rows == data.task.rows.get(split, rows) for split, rows in data.rows.items())
        counts = {split: rows for split, rows in data.rows.items() if not (data.task.folds and split == "train")}
        names = {"validation": "cross-validated"} if data.task.folds else {}
        rows = ", ".join(
            f"{rows:,} {names.get(split, split if split in SPLIT_NAMES else 'scored')}"
            for split, rows in counts.items()
        )
        warning = "" if official else " These are not the official row counts, so its scores will be marked."
        notes.append(f"{data.task.title}: {rows} rows ({data.source}).{warning}")
        notes += texts_of([*data.task.notes, *data.notes], "data", "launch")
    notes += texts_of((note for data in plan.resolved.own_rows.values() for note in data.notes), "data", "launch")
    notes += [f"{min(note.recipes)}, {note.text}." for note in plan.notes if note.place == "recipe"]
    return list(dict.fromkeys([*notes, *texts_of(plan.notes, "launch")]))


def data_warnings(plan: Plan) -> list[str]:
    return texts_of((note for data in plan.resolved.datasets for note in data.notes), "warning")


def progress_sentence(state: StudyState) -> str:
    tally = state.counts
    total = len(state.runs)
    if state.is_searching and not state.with_status("queued", "running"):
        return f"{tally['done']:,} of {pluralise(total, 'run')} done. Working out whether more are needed."
    if tally["done"] == total:
        return f"All {total:,} runs are done." if total > 1 else "The run is done."
    others = "".join(f", {tally[status]:,} {status}" for status in ("running", "failed", "cancelled") if tally[status])
    left = f" About {format_duration(state.seconds_left)} left." if state.active else ""
    left += " More may follow." if state.is_searching else ""
    return f"{tally['done']:,} of {pluralise(total, 'run')} done{others}.{left}"


def seeds_sentence(run_scores: Sequence[RunScore]) -> str:
    scores = scores_frame(run_scores)
    cells = scores.groupby(["recipe", "column"], sort=False)["value"].agg(["min", "max", "count"])
    if cells["count"].max() < 2:
        lead = "With one run in each cell, nothing can be said of luck yet."
    else:
        recipe, column = (cells["max"] - cells["min"]).idxmax()
        low, high, _ = cells.loc[recipe, column]
        lead = f"The seed alone moves a score by up to {format_gap(high - low)}: {recipe} on {column} runs from "
        lead += f"{format_number(low)} to {format_number(high)}."
    scores = scores[scores["rows"] > 0]  # An imported score alone cannot show a collapse.
    collapsed = scores.loc[scores["collapsed"], "run"].nunique()
    total = scores["run"].nunique()
    return f"{lead} Of {pluralise(total, 'run')}, {collapsed:,} learned nothing." if collapsed else lead


def noise_sentence(errors: pd.DataFrame) -> str:
    variances = errors.assign(seeds=errors["seeds"] ** 2, examples=errors["examples"] ** 2)
    totals = variances.groupby("column", sort=False)[["seeds", "examples"]].sum()
    totals = totals[totals.sum(axis=1) > 0]
    if totals.empty:
        return "Neither the seeds nor the examples move these scores."
    shares = [
        f"{share:.0%} on {title}" for title, share in (totals["seeds"] / totals.sum(axis=1)).sort_values().items()
    ]
    amount = join_words(shares) if len(shares) < 4 else f"from {shares[0]} to {shares[-1]}"
    return f"Of the variance of a recipe's mean, seeds make up {amount}. The rest is the luck of the examples."


def series_sentence(bands: pd.DataFrame) -> str:
    """Say which score moves most from the first checkpoint to the last. It takes a `seed_band` over the steps."""
    lines = bands.sort_values("step").groupby(["panel", "line"])
    ends = lines.agg(first=("centre", "first"), last=("centre", "last"), start=("step", "first"), end=("step", "last"))
    panel, line = (ends["last"] - ends["first"]).abs().idxmax()
    first, last, start, end = ends.loc[panel, line]
    whose = f" in {line}" if bands["line"].nunique() > 1 else ""
    if start == end:
        return f"At step {start:,.0f}, {panel}{whose} is {format_number(first)}."
    most = f", the largest change of {len(ends)}" if len(ends) > 1 else ""
    return (
        f"From step {start:,.0f} to step {end:,.0f}, {panel}{whose} goes from {format_number(first)} to "
        f"{format_number(last)}{most}."
    )
