"""Verdicts in words."""

import math
from collections import Counter

from evalcore.analysis.curves import Amount
from evalcore.analysis.runs import CURVE_AXES, group_by
from evalcore.analysis.verdicts import Verdict
from evalcore.config.protocol import AVERAGE
from evalcore.report.sheet import TYPICAL_RUN, Sheet, confidence_words
from evalcore.report.words import format_gap, join_words, pluralise

_VERBS = {"better": "beats", "worse": "trails"}
_AFTER_IS = {"no verdict": "without a verdict"}
UNSEEN_FAILURES = (
    f"A verdict is about a typical run: {TYPICAL_RUN}. Five seeds miss a failure that strikes 1 run in 20 "
    "three times in four, so read the bound on failures too."
)


def comparison_sentence(sheet: Sheet) -> str:
    """Say in at most two sentences who leads and what is settled. The table and its notes have the rest."""
    verdicts = sheet.shown_verdicts
    judged = [verdict for verdict in verdicts if verdict.difference]
    if not judged:
        return _leader(sheet) + (f" There is no verdict: {verdicts[0].reason}." if verdicts else "")
    sentence = curves_sentence(sheet)
    if sentence:
        return sentence
    recipes = list(dict.fromkeys(verdict.recipe for verdict in judged))
    if len(recipes) == 1:
        return _one_rival(sheet, judged)
    key = next((verdict.key for verdict in judged if verdict.is_primary), judged[0].key)
    place = {name: index for index, (name, _) in enumerate(sheet.table.ranking(key))}
    rival = min(judged, key=lambda verdict: (verdict.key != key, place.get(verdict.recipe, len(place))))
    outcomes: Counter[str] = Counter(verdict.outcome for verdict in judged)
    names = ("better", "worse", "less stable", "equivalent", "identical", "not settled", "no verdict")
    tally = join_words(f"{outcomes[name]:,} {_AFTER_IS.get(name, name)}" for name in names if outcomes[name])
    claim = _claims(sheet, [rival])
    if claim:
        first = f"{rival.recipe} {claim[0]}"
    else:
        first = f"The gap between {rival.recipe} and {rival.baseline} on {sheet.short_title(rival.key)} is not settled"
    return f"{_leader(sheet)} {first}; of all {len(judged):,} comparisons shown, {tally}."


def short_answer(sheet: Sheet) -> str:
    """Say in one line how the primary comparison came out."""
    verdicts = [verdict for verdict in sheet.shown_verdicts if verdict.key == sheet.primary_key]
    if not sheet.table.columns:
        return "It measures geometry only."
    if not any(verdict.difference for verdict in verdicts):
        return _leader(sheet)
    outcomes = group_by(verdicts, lambda verdict: verdict.outcome)
    parts = []
    for outcome, same in sorted(outcomes.items(), key=lambda pair: pair[0] in ("not settled", "no verdict")):
        recipes = join_words((verdict.recipe for verdict in same), 2)
        parts.append(f"{recipes} {'are' if same[1:] else 'is'} {_AFTER_IS.get(outcome, outcome)}")
    marks = {note.mark for row in sheet.table.rows for cell in row.cells.values() for note in cell.marks}
    caveat = " Some of its runs are outdated." if "outdated" in marks else ""
    return f"Against {sheet.baseline} on {sheet.short_title(verdicts[0].key)}: {'; '.join(parts)}.{caveat}"


def curves_sentence(sheet: Sheet) -> str:
    """Say at which amounts of data each learning curve parts from the baseline's."""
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


def _claims(sheet: Sheet, verdicts: list[Verdict]) -> list[str]:
    """Return one phrase for each settled outcome of a recipe, to follow its name."""
    claims = []
    for outcome in ("better", "worse", "less stable", "equivalent", "identical"):
        settled = [verdict for verdict in verdicts if verdict.outcome == outcome]
        if not settled:
            continue
        first = settled[0]
        title = sheet.short_title(settled[0].key)
        if outcome == "identical":
            claim = f"gives the same predictions as {first.baseline} on {title}"
        elif outcome == "less stable":
            claim = f"is less stable than {first.baseline} on {title} ({_failed(first)})"
        elif outcome == "equivalent":
            claim = f"is equivalent to {first.baseline} on {title} {_about(first)}, within {first.margin:g}"
            claim += f" ({_failed(first)})" if first.has_failed_runs else ""
        else:
            claim = f"{_VERBS[outcome]} {first.baseline} {_by(sheet, first)}"
        more = join_words((sheet.short_title(verdict.key) for verdict in settled[1:]), 2)
        only = ", over seeds only" if first.over_seeds_only else ""
        claims.append(claim + (f", also on {more}" if more else "") + only)
    return claims


def _one_rival(sheet: Sheet, verdicts: list[Verdict]) -> str:
    recipe = verdicts[0].recipe
    baseline = verdicts[0].baseline
    ordered = sorted(
        verdicts, key=lambda v: (not v.is_primary, v.key != AVERAGE, v.difference.p if v.difference else 1)
    )
    first = f"No difference between {recipe} and {baseline} is settled."
    claims = _claims(sheet, ordered)
    if claims:
        first = f"{recipe} {', but '.join(claims)}."
    elif ordered[0].reason:
        return f"{recipe} has no verdict on {sheet.short_title(ordered[0].key)}: {ordered[0].reason}."
    unsettled = [verdict for verdict in ordered if verdict.outcome == "not settled"]
    if len(unsettled) > 1 and claims:
        return f"{first} Not settled: {join_words((sheet.short_title(verdict.key) for verdict in unsettled), 3)}."
    return f"{first} {open_sentence(sheet, unsettled[0])}" if unsettled else first


def _gap(sheet: Sheet, value: float) -> str:
    return format_gap(value) if sheet.decimals is None else sheet.number(value)


def _about(verdict: Verdict) -> str:
    if not all(side.has_typical_run for side in verdict.failures or ()):
        return "counting failed runs"
    return "on a typical seed" if verdict.difference and verdict.difference.is_paired else "in a typical run"


def _failed(verdict: Verdict) -> str:
    return " against ".join(f"{side.failed} of {side.runs}" for side in verdict.failures or ()) + " runs failed"


def _shown_gap(sheet: Sheet, verdict: Verdict) -> str:
    """Return the size of the gap between the printed scores. If they print alike, give more decimals."""
    gap = abs(sheet.gap(verdict))
    return sheet.number(gap) if gap else _gap(sheet, abs(verdict.gap))


def _by(sheet: Sheet, verdict: Verdict) -> str:
    assert verdict.interval is not None
    gap = _shown_gap(sheet, verdict) if verdict.tests_table_gap else _gap(sheet, abs(verdict.typical_gap))
    low, high = (_gap(sheet, end) for end in sorted(map(abs, verdict.interval)))
    failed = f"; {_failed(verdict)}" if verdict.has_failed_runs else ""
    # Two single runs have no seeds, and so no typical run.
    about = f" {_about(verdict)}" if verdict.failures else ""
    return f"on {sheet.short_title(verdict.key)} by {gap}{about} ({confidence_words(verdict)}: {low} to {high}{failed})"


def open_sentence(sheet: Sheet, verdict: Verdict) -> str:
    title = sheet.short_title(verdict.key)
    gap = f"a gap of {_shown_gap(sheet, verdict)}"
    failed = f" ({_failed(verdict)})" if verdict.has_failed_runs else ""
    # The advice is about the typical runs. Quote the table's gap only if it is about the same size as theirs.
    if abs(verdict.gap - verdict.typical_gap) > max(abs(verdict.typical_gap), 0.005):
        gap = "the gap between the typical runs"
    elif abs(verdict.gap) < 0.005:
        return f"{title} is not settled: the scores are the same{failed}."
    if verdict.is_negligible:
        cause = f"{gap} is too small to matter"
    elif verdict.seeds_needed:
        cause = f"{gap} would take about {verdict.seeds_needed} seeds each"
    elif verdict.over_seeds_only:
        cause = f"{gap} is too small beside the spread of seeds"
    else:
        cause = f"{verdict.examples:,} examples are too few for {gap}"
    if verdict.only_here:
        here = f"{verdict.only_here} on these {verdict.examples:,} examples"
        return f"On {title} it is {here}, and not settled for new ones: {cause}{failed}."
    return f"{title} is not settled: {cause}{failed}."


def settling_sentence(sheet: Sheet, verdict: Verdict, is_going_on: bool) -> str:
    """Say where a primary comparison of `settle` stands."""
    if verdict.reason or not verdict.difference:
        return f"{verdict.recipe} has no verdict: {verdict.reason}."
    seeds = pluralise(verdict.look, "seed")
    claim = _claims(sheet, [verdict])
    if claim:
        return f"{verdict.recipe} {claim[0]}, after {seeds}."
    if verdict.next_seeds:
        following = f"It goes on to {verdict.next_seeds}." if is_going_on else "Settling was stopped."
        return f"{verdict.recipe} is still open after {seeds}. {following}"
    most = max(verdict.difference.looks, default=0)
    why = "the most that are allowed" if verdict.look >= most else f"since even {most} are unlikely to settle it"
    return f"The test of {verdict.recipe} stopped at {seeds}, {why}. {open_sentence(sheet, verdict)}"
