"""The plain sentence with which each page leads."""

from collections import Counter
from typing import Any

import pandas as pd

from evalcore.analysis.columns import AVERAGE
from evalcore.analysis.verdicts import Verdict
from evalcore.jobs.plan import Plan
from evalcore.jobs.pretraining import PretrainPlan, speed_and_time_left
from evalcore.jobs.watch import State
from evalcore.report.sheet import Sheet
from evalcore.report.words import count, duration, listed, number, small
from evalcore.store.pretrainings import Stored

_VERBS = {"better": "beats", "worse": "trails"}


def plan_sentence(plan: Plan) -> str:
    total, done = len(plan.jobs), len(plan.jobs) - plan.missing
    imported = f" {count(len(plan.pins.imported), 'run')} from imported files." if plan.pins.imported else ""
    if not plan.missing:
        return ((f"{count(total, 'run')}, all done already." if total else "") + imported).strip()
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


def code_notes(plan: Plan) -> list[str]:
    notes = [f"The method {name} runs {code.name} from {code.file}." for name, code in plan.pins.methods.items()]
    notes += [f"The metric {name} runs {code.name} from {code.file}." for name, code in plan.pins.metrics.items()]
    return notes + unused_methods(plan)


def unused_methods(plan: Plan) -> list[str]:
    used = {name for job in plan.jobs for name in job.spec["methods"]}
    return [f"No recipe trains with the method {name}." for name in plan.pins.methods if name not in used]


def data_notes(plan: Plan) -> list[str]:
    notes = []
    for data in plan.pins.data.values():
        official = all(rows == data.task.rows.get(split, rows) for split, rows in data.rows.items())
        rows = ", ".join(f"{rows:,} {split}" for split, rows in data.rows.items())
        warning = "" if official else " These are not the official row counts, so its scores will be marked."
        notes.append(f"{data.task.title}: {rows} rows ({data.source}).{warning} {data.task.caveat}".strip())
        notes += data.notes
    for task, tokens in plan.special_tokens.items():
        title = plan.pins.data[task].task.title
        notes.append(f"Some texts of {title} spell {listed(tokens[:5])}. Special tokens in them are read as tokens.")
    return notes


def data_warnings(plan: Plan) -> list[str]:
    return [warning for data in plan.pins.data.values() for warning in data.warnings]


def progress_sentence(state: State) -> str:
    tally, total = state.counts, len(state.runs)
    if tally["done"] == total:
        return f"All {total:,} runs are done." if total > 1 else "The run is done."
    others = "".join(f", {tally[status]:,} {status}" for status in ("running", "failed", "cancelled") if tally[status])
    left = f" About {duration(state.seconds_left)} left." if state.active else ""
    return f"{tally['done']:,} of {count(total, 'run')} done{others}.{left}"


def comparison_sentence(sheet: Sheet) -> str:
    """Two sentences at most: who leads, and what is settled. The table and its notes have the rest."""
    verdicts = sheet.shown_verdicts
    judged = [verdict for verdict in verdicts if verdict.difference]
    if not judged:
        return _leader(sheet) + (f" There is no verdict: {verdicts[0].reason}." if verdicts else "")
    recipes = list(dict.fromkeys(verdict.recipe for verdict in judged))
    if len(recipes) == 1:
        return _one_rival(sheet, judged)
    key, baseline = sheet.table.leading_key or judged[0].key, judged[0].baseline
    place = {name: index for index, (name, _) in enumerate(sheet.table.ranking(key))}
    rival = min(judged, key=lambda verdict: (verdict.key != key, place.get(verdict.recipe, len(place))))
    outcomes = Counter(verdict.outcome for verdict in judged)
    tally = listed(f"{outcomes[name]:,} {name}" for name in ("better", "worse", "not settled") if outcomes[name])
    if rival.outcome == "not settled":
        first = f"The gap between {rival.recipe} and {baseline} on {sheet.short_title(rival.key)} is not settled"
    else:
        first = f"{rival.recipe} {_VERBS[rival.outcome]} {baseline} {_by(sheet, rival)}"
    return f"{_leader(sheet)} {first}; of all {len(judged):,} comparisons shown, {tally}."


def _leader(sheet: Sheet) -> str:
    if (key := sheet.table.leading_key) is None:
        return "No run has a score yet."
    (name, figure), *others = sheet.table.ranking(key)
    title, score = sheet.short_title(key), sheet.number(figure.value)
    if not others:
        return f"{name} scores {score} on {title}."
    second, its_score = others[0][0], sheet.number(others[0][1].value)
    if score == its_score:
        return f"{name} and {second} are level on {title}, at {score}."
    return f"{name} has the highest {title} score, {score}, before {second} at {its_score}."


def _one_rival(sheet: Sheet, verdicts: list[Verdict]) -> str:
    recipe, baseline = verdicts[0].recipe, verdicts[0].baseline
    ordered = sorted(verdicts, key=lambda v: (v.key != AVERAGE, v.difference.p if v.difference else 1))
    claims = []
    for outcome, verb in _VERBS.items():
        if settled := [verdict for verdict in ordered if verdict.outcome == outcome]:
            more = listed((sheet.short_title(verdict.key) for verdict in settled[1:]), 2)
            claims.append(f"{verb} {baseline} {_by(sheet, settled[0])}" + (f", also on {more}" if more else ""))
    first = f"No difference between {recipe} and {baseline} is settled."
    if claims:
        first = f"{recipe} {', but '.join(claims)}."
    unsettled = [verdict for verdict in ordered if verdict.outcome == "not settled"]
    if len(unsettled) > 1 and claims:
        return f"{first} Not settled: {listed((sheet.short_title(verdict.key) for verdict in unsettled), 3)}."
    return f"{first} {open_sentence(sheet, unsettled[0])}" if unsettled else first


def _gap(sheet: Sheet, value: float) -> str:
    return small(value) if sheet.decimals is None else sheet.number(value)


def _by(sheet: Sheet, verdict: Verdict) -> str:
    assert verdict.difference is not None
    low, high = (_gap(sheet, end) for end in sorted(map(abs, verdict.difference.interval)))
    means = "a mean of " if sheet.table.protocol.centre == "median" else ""
    return f"on {sheet.short_title(verdict.key)} by {means}{_gap(sheet, abs(verdict.gap))} (95%: {low} to {high})"


def open_sentence(sheet: Sheet, verdict: Verdict) -> str:
    title, gap = sheet.short_title(verdict.key), _gap(sheet, abs(verdict.gap))
    if abs(verdict.gap) < 0.005:
        return f"{title} is not settled: the means are the same."
    if verdict.seeds_needed:
        return f"{title} is not settled: a gap of {gap} would take about {verdict.seeds_needed} seeds each."
    return f"{title} is not settled: {verdict.examples:,} examples are too few for a gap of {gap}."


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
    if totals.empty:
        return "Neither the seeds nor the examples move these scores."
    shares = [
        f"{share:.0%} on {title}" for title, share in (totals["seeds"] / totals.sum(axis=1)).sort_values().items()
    ]
    amount = listed(shares) if len(shares) < 4 else f"from {shares[0]} to {shares[-1]}"
    return f"Of the variance of a recipe's mean, seeds make up {amount}. The rest is the luck of the examples."
