"""Each recipe against a baseline, in each column of a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from evalcore.analysis.columns import AVERAGE, Column, averaged
from evalcore.analysis.scores import by_cell
from evalcore.analysis.statistic import ALPHA, Difference, Sample, difference, holm, seeds_to_settle
from evalcore.analysis.table import Table
from evalcore.errors import EvalcoreError

Draws = Callable[[Column, list[str]], np.ndarray]
"""A column and the ids of some runs → [runs, draws] bootstrap scores."""


@dataclass(frozen=True)
class Verdict:
    recipe: str
    baseline: str
    key: str
    """A column's title, or AVERAGE."""
    gap: float
    """The recipe's mean over seeds, less the baseline's."""
    outcome: Literal["better", "worse", "not settled", "no verdict"]
    difference: Difference | None = None
    corrected_p: float | None = None
    examples: int = 0
    seeds_needed: int | None = None
    """When not settled: the seeds per recipe that would settle a gap of this size, if any number would."""
    reason: str = ""
    """Why there is no verdict."""


@dataclass(frozen=True)
class _Cell:
    runs: list[str]
    seeds: tuple[int, ...]
    values: np.ndarray
    fingerprint: str
    examples: int
    trained: bool

    @classmethod
    def of(cls, scores: list[Any]) -> "_Cell":
        """From the `per_run` rows of one recipe and column."""
        runs, seeds, values = zip(*((score.run, score.seed, score.value) for score in scores), strict=True)
        return cls(list(runs), seeds, np.array(values), scores[0].fingerprint, scores[0].rows, scores[0].trained)


_Side = list[tuple[Column, float, _Cell]]


def compare(table: Table, scores: pd.DataFrame, baseline: str, draws: Draws) -> list[Verdict]:
    """All of a table's comparisons are corrected together, with Holm's method."""
    cells = {place: _Cell.of(runs) for place, runs in by_cell(scores.sort_values("seed")).items()}
    weights = {column.title: [(column, 1.0)] for column in table.columns}
    tasks, _ = averaged(table.columns, table.protocol)
    weights[AVERAGE] = [(column, 1 / len(of_task) / len(tasks)) for of_task in tasks.values() for column in of_task]

    def side(recipe: str, key: str) -> _Side:
        return [(column, weight, cells[recipe, column.title]) for column, weight in weights[key]]

    sample_of = cache(lambda recipe, key: _sample(side(recipe, key), draws))
    verdicts, samples = [], {}
    for recipe in (row.name for row in table.measured if row.name != baseline):
        for key in (heading.key for heading in table.headings):
            if not all((name, column.title) in cells for name in (recipe, baseline) for column, _ in weights[key]):
                continue
            sides = side(recipe, key), side(baseline, key)
            recipe_mean, other = (sum(weight * cell.values.mean() for _, weight, cell in each) for each in sides)
            verdict = Verdict(recipe, baseline, key, float(recipe_mean - other), "no verdict")
            try:
                _check_pairing(*sides)
                a, b = sample_of(recipe, key), sample_of(baseline, key)
            except EvalcoreError as error:
                verdicts.append(replace(verdict, reason=str(error)))
                continue
            examples = sum(cell.examples for _, _, cell in sides[0])
            samples[len(verdicts)] = (a, b, examples)
            verdicts.append(replace(verdict, difference=difference(a, b, examples), examples=examples))

    corrected = holm(np.array([verdict.difference.p for verdict in verdicts if verdict.difference]))
    still_open = int((corrected > ALPHA).sum())
    for (index, sample), p in zip(samples.items(), corrected.tolist(), strict=True):
        verdict = verdicts[index]
        if p <= ALPHA:
            verdicts[index] = replace(verdict, corrected_p=p, outcome="better" if verdict.gap > 0 else "worse")
        else:
            needed = seeds_to_settle(*sample, ALPHA / still_open)
            verdicts[index] = replace(verdict, corrected_p=p, outcome="not settled", seeds_needed=needed)
    return verdicts


def _check_pairing(one: _Side, other: _Side) -> None:
    for (_, _, a), (_, _, b) in zip(one, other, strict=True):
        if a.fingerprint != b.fingerprint:
            raise EvalcoreError("the two were scored on different rows, so their examples cannot be paired")
    for side in (one, other):
        trained = [cell for _, _, cell in side if cell.trained]
        if any(len(cell.seeds) < 2 for cell in trained):
            raise EvalcoreError("one seed says nothing of the luck of seeds")
        if len({cell.seeds for cell in trained}) > 1:
            raise EvalcoreError("its tasks do not all have the same finished seeds")


def _sample(side: _Side, draws: Draws) -> Sample:
    """Tasks are averaged seed by seed, because a lucky seed may be lucky on all of them."""
    scores = sum(weight * cell.values for _, weight, cell in side)
    drawn = sum(weight * draws(column, cell.runs) for column, weight, cell in side)
    return Sample(np.asarray(scores), np.asarray(drawn))
