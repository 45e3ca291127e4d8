"""Verdicts in words."""

import math

from evalcore.analysis.curves import Amount
from evalcore.analysis.runs import CURVE_AXES, group_by
from evalcore.analysis.verdicts import Verdict
from evalcore.config.protocol import AVERAGE
from evalcore.config.sweep import format_setting
from evalcore.report.failure_words import failure_words
from evalcore.report.sheet import TYPICAL_RUN, Sheet
from evalcore.report.words import format_gap, join_words, pluralise

_AFTER_IS = {"no verdict": "without a verdict"}
_MOST_DROPS = 2
UNSEEN_FAILURES = (
    f"A verdict is about a typical run: {TYPICAL_RUN}. If 1 run in 20 goes wrong, five seeds miss that "
    "three times in four."
)


def comparison_sentence(sheet: Sheet) -> str:
    """Say how the primary comparison came out, and which runs went wrong. The card and the table have the rest."""
    verdicts = sheet.verdicts_on_scores
    if not any(verdict.difference for verdict in verdicts):
        return _leader(sheet) + (f" There is no verdict: {verdicts[0].reason}." if verdicts else "")
    on_curves = curves_sentence(sheet)
    if on_curves:
        return on_curves
    primary = [verdict for verdict in verdicts if verdict.key == sheet.primary_key]
    drops = {column.title: column for column in sheet.columns if column.drop_between}
    of_drops = [v for v in verdicts if v.key in drops and v.outcome in ("better", "worse") and v not in primary]
    lasting = [_headline(sheet, verdict) for verdict in of_drops[:_MOST_DROPS]]
    if len(primary) > 1:
        return " ".join([_by_outcome(sheet, primary), *lasting])
    verdict = primary[0]
    sentences = [_headline(sheet, verdict), *(f"{text[0].upper()}{text[1:]}." for text in bad_runs(verdict))]
    # A reader must not leave with the primary comparison alone if a task says something else.
    for outcome in ("better", "worse", "less stable"):
        alike = [v for v in verdicts if v.outcome == outcome and v.recipe == verdict.recipe and v.key not in drops]
        tasks = [sheet.short_title(v.key) for v in alike]
        if tasks and outcome != verdict.outcome:
            sentences.append(f"{verdict.recipe} is {outcome} on {join_words(tasks, 3)}.")
    return " ".join([*sentences, *lasting])


def _headline(sheet: Sheet, verdict: Verdict) -> str:
    recipe = verdict.recipe
    baseline = verdict.baseline
    where = _where(sheet, verdict.key)
    edited = next((one.drop_between[1] for one in sheet.columns if one.title == verdict.key and one.drop_between), None)
    if edited and verdict.outcome in ("better", "worse"):
        amount = f"{_tested_gap(sheet, verdict)} points {'less' if verdict.outcome == 'better' else 'more'}"
        return f"{recipe} loses {amount} than {baseline} under {sheet.titles.get(edited.title, edited.title)}."
    if verdict.outcome in ("better", "worse"):
        where += "" if verdict.tests_table_gap else ", in a typical run"
        where += ", over seeds only" if verdict.over_seeds_only else ""
        return f"{recipe} is {_tested_gap(sheet, verdict)} points {verdict.outcome} than {baseline} {where}."
    if verdict.outcome == "less stable":
        return f"{recipe} is less stable than {baseline} {where}."
    if verdict.outcome == "equivalent":
        return f"{recipe} is equivalent to {baseline} {where}, within {verdict.margin:g}."
    if verdict.outcome == "identical":
        return f"{recipe} gives the same predictions as {baseline} {where}."
    if verdict.outcome == "no verdict":
        return f"{recipe} has no verdict {where}: {verdict.reason}."
    if verdict.only_here:
        here = f"{recipe} is {verdict.only_here} than {baseline} {where} for these examples"
        return f"{here}, and not settled for new ones: {_why_open(sheet, verdict)}."
    return f"The gap between {recipe} and {baseline} {where} is not settled: {_why_open(sheet, verdict)}."


def _where(sheet: Sheet, key: str) -> str:
    return "on average" if sheet.short_title(key) == AVERAGE else f"on {sheet.short_title(key)}"


def bad_runs(verdict: Verdict, is_in_own_row: bool = False) -> list[str]:
    """In a recipe's own row, its name goes without saying."""
    sides = zip(("" if is_in_own_row else verdict.recipe, verdict.baseline), verdict.failures or (), strict=False)
    return [failure_words(failures, name) for name, failures in sides if failures.failed]


def _by_outcome(sheet: Sheet, verdicts: list[Verdict]) -> str:
    best_first = sorted(verdicts, key=lambda verdict: -verdict.sign * verdict.gap)
    outcomes = group_by(best_first, lambda verdict: verdict.outcome)
    parts = []
    for outcome, same in sorted(outcomes.items(), key=lambda pair: pair[0] in ("not settled", "no verdict")):
        recipes = join_words((verdict.recipe for verdict in same), 2)
        parts.append(f"{recipes} {'are' if same[1:] else 'is'} {_AFTER_IS.get(outcome, outcome)}")
    return f"Against {sheet.baseline} {_where(sheet, verdicts[0].key)}: {'; '.join(parts)}."


def short_answer(sheet: Sheet) -> str:
    """Say in one line how the primary comparison came out."""
    verdicts = [verdict for verdict in sheet.shown_verdicts if verdict.key == sheet.primary_key]
    if not sheet.table.columns:
        return "It measures geometry only."
    if not any(verdict.difference for verdict in verdicts):
        return _leader(sheet)
    marks = {note.mark for row in sheet.table.rows for cell in row.cells.values() for note in cell.marks}
    caveat = " Some of its runs are outdated." if "outdated" in marks else ""
    return _by_outcome(sheet, verdicts) + caveat


def curves_sentence(sheet: Sheet) -> str:
    """Say at which points each curve parts from the baseline's."""
    on_curves = [(verdict, verdict.on_curves) for verdict in sheet.shown_verdicts if verdict.on_curves]
    key = next((verdict.key for verdict, _ in on_curves if verdict.is_primary), on_curves and on_curves[0][0].key)
    sentences = []
    for curve, points in group_by(
        (pair for pair in on_curves if pair[0].key == key), lambda pair: pair[1].curve
    ).items():
        by_outcome = group_by(sorted(points, key=lambda pair: pair[1].amount), lambda pair: pair[0].outcome)
        parts = [
            f"{_AFTER_IS.get(outcome, outcome)} at {_amounts([place.amount for _, place in same])}"
            for outcome, same in by_outcome.items()
        ]
        verdict, place = points[0]
        sentences.append(
            f"On {sheet.short_title(verdict.key)}, {curve} against {place.baseline_curve} is {join_words(parts)}."
        )
    return " ".join(sentences)


def _amounts(amounts: list[Amount]) -> str:
    values = [amount.value for amount in amounts]
    if amounts[0].setting not in CURVE_AXES:
        return f"{amounts[0].setting} {join_words(map(format_setting, values))}"
    unit = CURVE_AXES[amounts[0].setting] + ("" if values == [1] else "s")
    return f"{join_words(f'{value:,}' if math.isfinite(value) else 'all' for value in values)} {unit}"


def _leader(sheet: Sheet) -> str:
    primary = (v.key for v in sheet.shown_verdicts if v.is_primary and sheet.table.ranking(v.key))
    key = next(primary, sheet.table.leading_key)
    if key is None:
        return "No run has a score yet."
    (name, figure), *others = sheet.table.ranking(key)
    title = sheet.short_title(key)
    score = sheet.number(figure.value)
    if not others:
        return f"{name} scores {score} on {title}."
    second = others[0][0]
    its_score = sheet.number(others[0][1].value)
    if score == its_score:
        return f"{name} and {second} are level on {title}, at {score}."
    return f"{name} has the highest {title} score, {score}, before {second} at {its_score}."


def _gap(sheet: Sheet, value: float) -> str:
    return format_gap(value) if sheet.decimals is None else sheet.number(value)


def _shown_gap(sheet: Sheet, verdict: Verdict) -> str:
    """Return the size of the gap between the printed scores. If they print alike, give more decimals."""
    gap = abs(sheet.gap(verdict))
    return sheet.number(gap) if gap else _gap(sheet, abs(verdict.gap))


def _tested_gap(sheet: Sheet, verdict: Verdict) -> str:
    return _shown_gap(sheet, verdict) if verdict.tests_table_gap else _gap(sheet, abs(verdict.typical_gap))


def _why_open(sheet: Sheet, verdict: Verdict) -> str:
    gap = f"a gap of {_shown_gap(sheet, verdict)}"
    # The advice is about the typical runs. Quote the table's gap only if it is about the same size as theirs.
    if abs(verdict.gap - verdict.typical_gap) > max(abs(verdict.typical_gap), 0.005):
        gap = "the gap between the typical runs"
    elif abs(verdict.gap) < 0.005:
        return "the scores are the same"
    if verdict.is_negligible:
        return f"{gap} is too small to matter"
    if verdict.seeds_needed:
        return f"{gap} would take about {verdict.seeds_needed} seeds each"
    if verdict.over_seeds_only:
        return f"{gap} is too small beside the spread of seeds"
    return f"{verdict.examples:,} examples are too few for {gap}"


def open_sentence(sheet: Sheet, verdict: Verdict) -> str:
    title = sheet.short_title(verdict.key)
    cause = _why_open(sheet, verdict) + (f" ({'; '.join(bad_runs(verdict))})" if verdict.has_failed_runs else "")
    if verdict.only_here:
        here = f"{verdict.only_here} on these {verdict.examples:,} examples"
        return f"On {title} it is {here}, and not settled for new ones: {cause}."
    return f"{title} is not settled: {cause}."


def settling_sentence(sheet: Sheet, verdict: Verdict, is_going_on: bool) -> str:
    """Say where a primary comparison of `settle` stands."""
    if verdict.reason or not verdict.difference:
        return f"{verdict.recipe} has no verdict: {verdict.reason}."
    seeds = pluralise(verdict.look, "seed")
    if verdict.outcome != "not settled":
        return f"After {seeds}: {_headline(sheet, verdict)}"
    if verdict.next_seeds:
        following = f"It goes on to {verdict.next_seeds}." if is_going_on else "Settling was stopped."
        return f"{verdict.recipe} is still open after {seeds}. {following}"
    most = max(verdict.difference.looks, default=0)
    why = "the most that are allowed" if verdict.look >= most else f"since even {most} are unlikely to settle it"
    return f"The test of {verdict.recipe} stopped at {seeds}, {why}. {open_sentence(sheet, verdict)}"
