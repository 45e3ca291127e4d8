"""The rows whose label the models doubt most."""

from contextlib import suppress

import numpy as np
import pandas as pd

from evalcore.analysis.columns import Column, leading_columns
from evalcore.analysis.label_errors import pooled_probabilities, rank_labels
from evalcore.analysis.runs import group_by
from evalcore.data.kind import kind_of
from evalcore.errors import EvalcoreError
from evalcore.report.exports.csv import frame_csv
from evalcore.report.exports.predictions import example_columns
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults

_COLUMNS = ("task", "row", "label", "suggested", "probability of label", "probability of suggested")


def labels_to_check(sheet: Sheet, protocol_results: ProtocolResults, column: Column) -> pd.DataFrame:
    """Return the rows of a column, the most doubted label first. It uses every shown run with probabilities."""
    results = protocol_results.results
    task = column.task
    scores = [score for score in sheet.shown(protocol_results.scores_in(column)) if score.rows and not score.collapsed]
    scores = max(group_by(scores, lambda score: score.fingerprint).values(), key=lambda same: same[0].rows, default=[])
    recipes = []
    for of_recipe in group_by(scores if kind_of(task).has_one_class else (), lambda score: score.recipe).values():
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
    for column in leading_columns([column for column in sheet.columns if not column.averages]).values():
        with suppress(EvalcoreError):
            frames.append(labels_to_check(sheet, protocol_results, column))
    if not frames:
        raise EvalcoreError("Labels to check need a run that gives each example's class a probability.")
    return frame_csv(pd.concat(frames, ignore_index=True))
