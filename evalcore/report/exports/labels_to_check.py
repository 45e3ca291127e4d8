"""The rows whose label the models doubt most."""

from contextlib import suppress

import numpy as np
import pandas as pd

from evalcore.analysis.columns import Column, leading_columns
from evalcore.analysis.label_errors import pooled_probabilities, rank_labels
from evalcore.analysis.runs import group_by
from evalcore.analysis.scores import RunScore
from evalcore.data.kind import kind_of
from evalcore.errors import EvalcoreError
from evalcore.report.exports.csv import frame_csv
from evalcore.report.exports.predictions import example_columns
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults

_COLUMNS = ("task", "row", "label", "suggested", "probability of label", "probability of suggested")


def _voting_runs(sheet: Sheet, protocol_results: ProtocolResults, column: Column) -> list[RunScore]:
    """Return the shown runs that have learned something, on the most rows."""
    if not kind_of(column.task).has_one_class:
        return []
    scores = [score for score in sheet.shown(protocol_results.scores_in(column)) if score.rows and not score.collapsed]
    return max(group_by(scores, lambda score: score.fingerprint).values(), key=lambda same: same[0].rows, default=[])


def can_check_labels(protocol_results: ProtocolResults, column: Column) -> bool:
    scores = _voting_runs(Sheet(protocol_results.table), protocol_results, column)
    one_of_each = {score.recipe: score.run for score in scores}
    return any(protocol_results.results.probabilities(run, column.split) is not None for run in one_of_each.values())


def labels_to_check(sheet: Sheet, protocol_results: ProtocolResults, column: Column) -> pd.DataFrame:
    """Return the rows of a column, the most doubted label first. It uses every shown run with probabilities."""
    results = protocol_results.results
    task = column.task
    scores = _voting_runs(sheet, protocol_results, column)
    recipes = []
    for of_recipe in group_by(scores, lambda score: score.recipe).values():
        found = [results.probabilities(score.run, column.split) for score in of_recipe]
        known = [probabilities for probabilities in found if probabilities is not None]
        if known:
            recipes.append(np.mean(known, axis=0))
    if not recipes:
        raise EvalcoreError(
            f"Labels to check need a run on {column.title} that gives each example's class a probability."
        )
    predictions = results.predictions(scores[0].run, column.split)
    labels = predictions["label"].to_numpy()
    names = np.array(task.spelt_labels)
    pooled = pooled_probabilities(recipes, labels)
    ranked = rank_labels(pooled, labels)
    values = (
        task.title,
        predictions["row"].to_numpy()[ranked],
        names[labels[ranked]],
        names[pooled[ranked].argmax(axis=1)],
        pooled[ranked, labels[ranked]],
        pooled[ranked].max(axis=1),
    )
    examples = example_columns(results.dataset(scores[0].run, column.split), column.split, _COLUMNS)
    return pd.DataFrame(dict(zip(_COLUMNS, values, strict=True))).join(examples, on="row")


def to_labels_to_check(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    frames = []
    for column in leading_columns([column for column in sheet.columns if column.has_rows]).values():
        with suppress(EvalcoreError):
            frames.append(labels_to_check(sheet, protocol_results, column))
    if not frames:
        raise EvalcoreError("Labels to check need a run that gives each example's class a probability.")
    return frame_csv(pd.concat(frames, ignore_index=True))
