"""Scores by class, and by a column of the user's file, for all recipes side by side."""

from contextlib import suppress

import pandas as pd

from evalcore.analysis import breakdown
from evalcore.analysis.columns import Column
from evalcore.data.kind import kind_of
from evalcore.data.readers.tables import normalise_name
from evalcore.data.user.columns import IDS
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.store.files import DamagedRunError


def outcomes(sheet: Sheet, protocol_results: ProtocolResults, column: Column) -> dict[str, dict[str, pd.DataFrame]]:
    """Return each shown recipe's predictions, by run. Damaged runs are left out, and recorded in the results."""
    found: dict[str, dict[str, pd.DataFrame]] = {}
    for score in sheet.shown(score for score in protocol_results.scores_in(column) if score.rows):
        with suppress(DamagedRunError):
            predictions = protocol_results.results.outcomes(score.run, column)
            found.setdefault(score.recipe, {})[score.run] = predictions
    if not found:
        raise EvalcoreError(f"No run has predictions for {column.title}.")
    return found


def _over_seeds(frames: dict[str, pd.DataFrame], part: str, centre: str, figures: list[str]) -> pd.DataFrame:
    groups = pd.concat(frames, names=["recipe"]).reset_index(level=0).groupby([part, "recipe"], sort=False)
    spreads = {f"{name} sd": (name, "std") for name in figures}
    found = groups.agg(
        examples=("examples", "first"), seeds=("examples", "size"), **{n: (n, centre) for n in figures}, **spreads
    )
    return found.reset_index()


def classes(sheet: Sheet, protocol_results: ProtocolResults, column: Column) -> pd.DataFrame:
    """Return a row for each class and recipe, with the protocol's median or mean over seeds."""
    if not kind_of(column.task).has_classes:
        raise EvalcoreError(f"{column.task.title} is a {column.task.kind} task, which has no classes.")
    by_recipe = outcomes(sheet, protocol_results, column)
    frames = {recipe: breakdown.by_class(list(runs.values()), column.task) for recipe, runs in by_recipe.items()}
    return _over_seeds(frames, "class", protocol_results.protocol.centre, list(breakdown.CLASS_METRICS))


def column_names(protocol_results: ProtocolResults, column: Column) -> list[str]:
    """Return the columns that the user's file has besides its texts and labels."""
    stored = protocol_results.results.resolved.values()
    datasets = (data for resolved in stored for data in resolved.datasets if data.task.name == column.task.name)
    names = (name for data in datasets for name in data.other_columns.get(column.split, ()))
    return [name for name in dict.fromkeys(names) if normalise_name(name) not in IDS]


def slices(sheet: Sheet, protocol_results: ProtocolResults, column: Column, name: str) -> pd.DataFrame:
    """Return a row for each group of a column and each recipe. A further metric is replaced by the task's."""
    names = column_names(protocol_results, column)
    if name not in names:
        hint = (
            suggest_name(name, names) if names else "A study that was stored without them gets them at its next launch."
        )
        raise EvalcoreError(f"The file of {column.task.title} has no other column '{name}'. {hint}")
    frames = {}
    metric = slice_metric(protocol_results, column)
    for recipe, runs in outcomes(sheet, protocol_results, column).items():
        data = protocol_results.results.dataset(next(iter(runs)), column.split)
        if name in data.other_columns.get(column.split, ()):
            values = data.others.read(column.split)[name]
            frames[recipe] = breakdown.by_column(list(runs.values()), values, column.task, metric)
    if not frames:
        raise EvalcoreError(f"No recipe here was launched with the column '{name}'.")
    return _over_seeds(frames, "group", protocol_results.protocol.centre, ["value"])


def slice_metric(protocol_results: ProtocolResults, column: Column) -> str:
    return protocol_results.protocol.metrics(column.task)[0] if column.role == "metric" else column.metric
