"""Where a gap lies: in a sentence, and as a table."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from evalcore.analysis.columns import metric_title
from evalcore.analysis.explanation import SliceGap
from evalcore.config.protocol import AVERAGE
from evalcore.errors import EvalcoreError
from evalcore.report.sheet import Sheet
from evalcore.report.words import join_words
from evalcore.results.explaining import ExplainedGap, explain_gap, explainable_columns, gaps_in_named_slices
from evalcore.results.protocol_results import ProtocolResults

_OF_GAPS = "A gap is between the two recipes' means over seeds. Its interval counts the luck of seeds and examples."
NOTE = (
    f"{_OF_GAPS} A slice is named only if its gap differs from that of the rest, at 5% with Bonferroni's correction "
    "for every slice, recipe and task."
)
NAMED_NOTE = f"{_OF_GAPS} It is at 5%, with Bonferroni's correction for every named slice, recipe and task."
_MOST_IN_THE_REST = 0.2
"""The share of the gap that the rest may have by chance, if all of it is said to lie in the slices."""
_EXAMPLES = 3
_MOST_UNDER_A_VERDICT = 3
_COLUMNS = ("task", "recipe", "baseline", "slice", "rows", "metric", "gap", "gap low", "gap high", "confidence %")


def gap_sentence(sheet: Sheet, gap: ExplainedGap) -> str:
    found = gap.explanation
    if found is None:
        return f"Where the gap lies cannot be told: {gap.reason}."
    is_settled = found.whole.outcome != "not settled"
    if not found.slices:
        evenly = "The gap is spread evenly" if is_settled else "No slice stands out from the rest"
        return f"{evenly}, as far as {len(found.whole.rows):,} rows can show."

    def listed(slices: Iterable[SliceGap]) -> str:
        return join_words(f"in {one.name} ({sheet.number(one.gap, sign=True)})" for one in slices)

    is_own_metric = gap.metric == metric_title(gap.column.task, gap.column.metric)
    metric = "" if is_own_metric else f" Those gaps are in {gap.metric}."
    against = [one for one in found.slices if one.outcome not in (found.whole.outcome, "not settled")]
    if is_settled and against:
        others = [*(one for one in found.slices if one not in against), found.rest]
        recipe = sheet.names.get(gap.recipe, gap.recipe)
        return f"{recipe} is {against[0].outcome} {listed(against)}, and not {listed(others)}.{metric}"
    in_the_rest = abs(found.rest.gap * len(found.rest.rows)) / abs(
        sum(one.gap * len(one.rows) for one in found.slices) or 1e-9
    )
    has_one_direction = len({one.outcome for one in found.slices}) == 1 and found.slices[0].outcome != "not settled"
    if has_one_direction and found.rest.outcome == "not settled" and in_the_rest <= _MOST_IN_THE_REST:
        return f"All of the gap is {listed(found.slices)}; none is seen {listed([found.rest])}.{metric}"
    return f"The gap is not the same {listed(found.slices)} as {listed([found.rest])}.{metric}"


def _pairs(sheet: Sheet, protocol_results: ProtocolResults, baseline: str | None) -> list[tuple[str, str]]:
    """Return each shown recipe with its baseline, by their original names."""
    if baseline is None:
        originals = {name: recipe for recipe, name in sheet.names.items()}
        verdicts = (verdict for verdict in sheet.verdicts if verdict.recipe in originals)
        pairs = [(originals[one.recipe], originals.get(one.baseline, one.baseline)) for one in verdicts]
        baseline = None if pairs else protocol_results.default_baseline
    if baseline is not None:
        pairs = [
            (recipe, other) for recipe, other, _ in protocol_results.whole.rivals(baseline) if recipe in sheet.names
        ]
    return list(dict.fromkeys(pairs))


def explained_gaps(
    sheet: Sheet, protocol_results: ProtocolResults, baseline: str | None = None, slices: Sequence[str] = ()
) -> list[tuple[ExplainedGap, list[SliceGap]]]:
    """Return each shown recipe's gap on each shown task, with the slices that are found, or those that are named.

    The baseline defaults to that of the sheet's verdicts, and then to the study's or the first row.
    """
    pairs = _pairs(sheet, protocol_results, baseline)
    shown = {(column.task.name, column.split) for column in sheet.columns}
    columns = [one for one in explainable_columns(protocol_results) if (one.task.name, one.split) in shown]
    if not (pairs and columns):
        raise EvalcoreError("Saying where a gap lies takes two recipes with predictions on the same task.")
    if slices:
        return gaps_in_named_slices(protocol_results, pairs, columns, slices)
    gaps = [explain_gap(protocol_results.whole, *pair, column.title) for column in columns for pair in pairs]
    return [(gap, table_rows(gap)) for gap in gaps]


def table_rows(gap: ExplainedGap) -> list[SliceGap]:
    found = gap.explanation
    if found is None:
        return []
    return [*found.slices, found.rest] if found.slices else [found.whole]


def sentences_under_verdicts(sheet: Sheet, protocol_results: ProtocolResults) -> list[str]:
    """Explain the primary comparisons with the largest gaps. For AVG, that is on the task with the largest gap."""
    explainable = {column.title for column in explainable_columns(protocol_results)}
    keys = {column.title for column in sheet.columns} if sheet.primary_key == AVERAGE else {sheet.primary_key}
    verdicts = [v for v in sheet.shown_verdicts if v.key in keys & explainable and v.is_tested and v.examples]
    largest = {v.recipe: v for v in sorted(verdicts, key=lambda verdict: abs(verdict.gap))}
    originals = {name: recipe for recipe, name in sheet.names.items()}
    sentences = []
    for verdict in sorted(largest.values(), key=lambda verdict: -abs(verdict.gap))[:_MOST_UNDER_A_VERDICT]:
        names = (originals.get(name, name) for name in (verdict.recipe, verdict.baseline))
        gap = explain_gap(protocol_results.whole, *names, verdict.key)
        whose = [verdict.recipe] * (len(largest) > 1) + [sheet.short_title(verdict.key)] * (
            sheet.primary_key == AVERAGE
        )
        if gap.explanation:
            sentences.append(f"{' on '.join(whose)}{': ' if whose else ''}{gap_sentence(sheet, gap)}")
    return sentences


def example_texts(gap: ExplainedGap, one: SliceGap) -> list[str]:
    assert gap.examples is not None
    rows = gap.examples.iloc[one.rows[:_EXAMPLES]].filter(["text", "text2"])
    return [" / ".join(texts) for texts in rows.itertuples(index=False)]


def explanation_frame(sheet: Sheet, gaps: Iterable[tuple[ExplainedGap, list[SliceGap]]]) -> pd.DataFrame:
    """Return a row for each slice. A gap that cannot be explained has one row, with the reason."""
    records: list[dict[str, Any]] = []
    for gap, slices in gaps:
        about: dict[str, Any] = {
            "task": sheet.titles.get(gap.column.title, gap.column.title),
            "recipe": sheet.names.get(gap.recipe, gap.recipe),
            "baseline": sheet.names.get(gap.baseline, gap.baseline),
            "sentence": gap_sentence(sheet, gap) if gap.explanation or gap.reason else "",
        }
        records += [about] if not slices else []
        for one in slices:
            figures = (one.name, len(one.rows), gap.metric, one.gap, *one.interval, 100 - 100 * one.level)
            examples = {f"example {number}": text for number, text in enumerate(example_texts(gap, one), start=1)}
            records.append(about | dict(zip(_COLUMNS[3:], figures, strict=True)) | {"verdict": one.outcome} | examples)
    columns = [*_COLUMNS, "verdict", "sentence", *(f"example {number + 1}" for number in range(_EXAMPLES))]
    return pd.DataFrame(records, columns=columns).astype({"rows": "Int64"})


def printed_rows(sheet: Sheet, slices: Iterable[SliceGap]) -> list[list[str]]:
    """Return the text of a table of slices, with its headings first."""
    rows = [["Slice", "Rows", "Gap", "Interval", "Verdict"]]
    for one in slices:
        interval = sheet.ends(one.interval, one.outcome != "not settled", sign=True)
        rows.append([one.name, f"{len(one.rows):,}", sheet.number(one.gap, sign=True), interval, one.outcome])
    return rows
