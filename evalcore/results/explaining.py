"""Explain the gaps of a table, from the stored predictions and rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from evalcore.analysis.columns import Column
from evalcore.analysis.explanation import Explanation, SliceGap, explain, named_gaps
from evalcore.analysis.scores import RunScore
from evalcore.analysis.slice_statistic import RowScores
from evalcore.analysis.slices import MIN_ROWS, Slices
from evalcore.analysis.statistic import ALPHA
from evalcore.analysis.text_features import TextFeatures
from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.readers.tables import normalise_name
from evalcore.data.user.columns import IDS
from evalcore.errors import EvalcoreError
from evalcore.results.protocol_results import ProtocolResults

_FEWEST_NAMED_ROWS = 5


@dataclass(frozen=True, eq=False)
class ExplainedGap:
    recipe: str
    baseline: str
    column: Column
    metric: str = ""
    """The title of the metric in which the slices' gaps are given."""
    examples: pd.DataFrame | None = None
    """The scored rows. A slice has positions in this."""
    explanation: Explanation | None = None
    reason: str = ""
    """Why there is no explanation."""


def explainable_columns(protocol_results: ProtocolResults) -> list[Column]:
    """Return one column for each set of rows that has predictions."""
    predicted = {score.column for score in protocol_results.whole.scores if score.rows}
    first: dict[tuple[str, str], Column] = {}
    for column in protocol_results.columns:
        if column.has_rows and column.role != "metric" and column.title in predicted:
            first.setdefault((column.task.name, column.split), column)
    return list(first.values())


@lru_cache(maxsize=64)
def explain_gap(protocol_results: ProtocolResults, recipe: str, baseline: str, column_title: str) -> ExplainedGap:
    """Search for the slices in which a recipe's gap to a baseline differs.

    The level is shared by all the recipes and tasks of the table, so that a large study finds nothing by chance.
    """
    whole = protocol_results.whole
    column = next(column for column in whole.columns if column.title == column_title)
    try:
        metric, scores, run = _row_scores(whole, recipe, baseline, column)
        if len(scores.gaps) < 2 * MIN_ROWS:
            raise EvalcoreError(f"{len(scores.gaps)} rows are too few to divide into slices")
        examples, slices = _slices(whole, run, column.title)
    except EvalcoreError as error:
        return ExplainedGap(recipe, baseline, column, reason=str(error))
    comparisons = (len(whole.table.measured) - 1) * len(explainable_columns(whole))
    return ExplainedGap(
        recipe, baseline, column, metric, examples, explain(scores, slices.candidates, ALPHA / comparisons)
    )


def gaps_in_named_slices(
    protocol_results: ProtocolResults, pairs: Sequence[tuple[str, str]], columns: Sequence[Column], names: Sequence[str]
) -> list[tuple[ExplainedGap, list[SliceGap]]]:
    """Test each recipe against its baseline in these slices, on every column that has them. One must."""
    whole = protocol_results.whole
    tested = []
    problems = {}
    for column in columns:
        scored = {score.recipe for score in whole.scores_in(column)}
        for recipe, baseline in (pair for pair in pairs if scored.issuperset(pair)):
            try:
                metric, scores, run = _row_scores(whole, recipe, baseline, column)
            except EvalcoreError as error:
                raise EvalcoreError(f"The slices of {recipe} on {column.title} cannot be tested: {error}.") from error
            examples, slices = _slices(whole, run, column.title)
            masks = {}
            for name in names:
                try:
                    masks[name] = _named(slices, name)
                except EvalcoreError as error:
                    problems[name] = error
            if masks:
                tested.append((ExplainedGap(recipe, baseline, column, metric, examples), scores, masks))
    for name in names:
        if not any(name in masks for *_, masks in tested):
            raise problems.get(name) or EvalcoreError("Slices need two recipes with predictions on the same rows.")
    return [(gap, named_gaps(scores, masks, ALPHA / len(tested))) for gap, scores, masks in tested]


def _named(slices: Slices, name: str) -> np.ndarray:
    has_row = slices.named(name)
    if has_row.sum() < _FEWEST_NAMED_ROWS:
        raise EvalcoreError(f"The slice '{name}' has too few of the scored rows to test: {has_row.sum()}.")
    return has_row


def _row_scores(whole: ProtocolResults, recipe: str, baseline: str, column: Column) -> tuple[str, RowScores, str]:
    """Return the title of the metric, the scores, and the id of one of the runs."""
    in_column = whole.scores_in(column)
    sides = _typical_runs([[score for score in in_column if score.recipe == name] for name in (recipe, baseline)])
    if not all(side and side[0].rows for side in sides):
        raise EvalcoreError("it takes the predictions of both recipes")
    if len({score.fingerprint for side in sides for score in side}) > 1:
        raise EvalcoreError("the two were scored on different rows, so their examples cannot be paired")
    if any(side[0].seeded and len(side) < 2 for side in sides):
        raise EvalcoreError("one seed says nothing of the luck of seeds")

    names = ["prediction", kind_of(column.task).gold_column]
    answers = [whole.results.answers(score.run, column.split, names) for side in sides for score in side]
    metric, of_runs = scorer_of(column.task).row_scores(column.metric, answers)
    run = next(score.run for score in in_column if score.fingerprint == sides[0][0].fingerprint and score.rows)
    of_recipe, of_baseline = np.split(of_runs, [len(sides[0])])
    return metric, RowScores(of_recipe, of_baseline, whole.groups(column, run), column.is_cross_validated), run


def _typical_runs(sides: list[list[RunScore]]) -> list[list[RunScore]]:
    """Leave out the runs that learned nothing, unless that is half of either recipe's. A verdict does the same."""
    learned = [[score for score in side if not score.collapsed] for side in sides]
    return learned if all(2 * len(kept) > len(side) for kept, side in zip(learned, sides, strict=True)) else sides


@lru_cache(maxsize=4)
def _slices(whole: ProtocolResults, run: str, column_title: str) -> tuple[pd.DataFrame, Slices]:
    column = next(column for column in whole.columns if column.title == column_title)
    results = whole.results
    rows = results.answers(run, column.split, ["row"])["row"]
    examples = results.examples(run, column.split).loc[rows]
    others = results.dataset(run, column.split).read_other_columns(column.split.partition(":")[0]).loc[rows]
    others = others[[name for name in others if normalise_name(name) not in IDS]]
    classes = scorer_of(column.task).row_classes(examples.reset_index(drop=True))
    texts = TextFeatures(examples, results.dataset(run).read("train"), column.is_cross_validated)
    return examples, Slices(others, classes.explode() if classes.dtype == object else classes, texts)
