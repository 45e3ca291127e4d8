"""Scores by class and by a column of the user's file, for all recipes of a sheet side by side."""

from contextlib import suppress

import pandas as pd

from evalcore.analysis import breakdown
from evalcore.analysis.columns import Column
from evalcore.data.kind import kind_of
from evalcore.data.readers.tables import plain
from evalcore.data.user.columns import IDS
from evalcore.errors import EvalcoreError, suggest
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import Reading
from evalcore.store.files import DamagedRunError


def outcomes(sheet: Sheet, reading: Reading, column: Column) -> dict[str, dict[str, pd.DataFrame]]:
    """Each shown recipe's predictions, by run. A damaged one is left out, and the results say so."""
    found: dict[str, dict[str, pd.DataFrame]] = {}
    for score in sheet.shown(score for score in reading.scores_in(column) if score.rows):
        with suppress(DamagedRunError):
            predictions = reading.results.outcomes(score.run, column)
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


def classes(sheet: Sheet, reading: Reading, column: Column) -> pd.DataFrame:
    """A row for each class and recipe, with the protocol's centre over seeds."""
    if not kind_of(column.task).has_classes:
        raise EvalcoreError(f"{column.task.title} is a {column.task.kind} task, which has no classes.")
    by_recipe = outcomes(sheet, reading, column)
    frames = {recipe: breakdown.by_class(list(runs.values()), column.task) for recipe, runs in by_recipe.items()}
    return _over_seeds(frames, "class", reading.protocol.centre, list(breakdown.CLASS_METRICS))


def column_names(reading: Reading, column: Column) -> list[str]:
    """Those that the user's file has beside its texts and labels."""
    datasets = (pins.data[column.task.name] for pins in reading.results.pins.values() if column.task.name in pins.data)
    names = (name for data in datasets for name in data.other_columns.get(column.split, ()))
    return [name for name in dict.fromkeys(names) if plain(name) not in IDS]


def slices(sheet: Sheet, reading: Reading, column: Column, name: str) -> pd.DataFrame:
    """A row for each group of that column and recipe. An own metric gives way to the task's."""
    if name not in (names := column_names(reading, column)):
        hint = suggest(name, names) if names else "A study that was stored without them gets them at its next launch."
        raise EvalcoreError(f"The file of {column.task.title} has no other column '{name}'. {hint}")
    frames, metric = {}, slice_metric(reading, column)
    for recipe, runs in outcomes(sheet, reading, column).items():
        data = reading.results.dataset(next(iter(runs)))
        if name in data.other_columns.get(column.split, ()):
            values = data.others.read(column.split)[name]
            frames[recipe] = breakdown.by_column(list(runs.values()), values, column.task, metric)
    if not frames:
        raise EvalcoreError(f"No recipe here was launched with the column '{name}'.")
    return _over_seeds(frames, "group", reading.protocol.centre, ["value"])


def slice_metric(reading: Reading, column: Column) -> str:
    return reading.protocol.metrics(column.task)[0] if column.is_own_metric else column.metric
