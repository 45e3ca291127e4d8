"""Each recipe against a baseline, in each column of a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from evalcore.analysis.columns import AVERAGE, Column, averaged
from evalcore.analysis.statistic import ALPHA, Difference, Sample, difference, holm, seeds_to_settle
from evalcore.analysis.table import Table
from evalcore.errors import EvalcoreError

Draws = Callable[[Column, pd.DataFrame], np.ndarray]
"""A column and the `per_run` rows of one cell → [runs, draws] bootstrap scores."""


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


def compare(table: Table, scores: pd.DataFrame, baseline: str, draws: Draws) -> list[Verdict]:
    """All of a table's comparisons are corrected together, with Holm's method."""
    cells = dict(iter(scores.groupby(["recipe", "column"], sort=False)))
    weights = {column.title: [(column, 1.0)] for column in table.columns}
    tasks, _ = averaged(table.columns, table.protocol)
    weights[AVERAGE] = [(column, 1 / len(own) / len(tasks)) for own in tasks.values() for column in own]
    verdicts, samples = [], {}
    for recipe in (row.name for row in table.measured if row.name != baseline):
        for key in (heading.key for heading in table.headings):
            if not all((name, column.title) in cells for name in (recipe, baseline) for column, _ in weights[key]):
                continue
            sides = [[(c, w, cells[name, c.title]) for c, w in weights[key]] for name in (recipe, baseline)]
            own, other = (sum(weight * cell["value"].mean() for _, weight, cell in side) for side in sides)
            verdict = Verdict(recipe, baseline, key, float(own - other), "no verdict")
            try:
                _check_pairing(*sides)
                a, b = (_sample(side, draws) for side in sides)
            except EvalcoreError as error:
                verdicts.append(replace(verdict, reason=str(error)))
                continue
            examples = sum(int(cell["rows"].iloc[0]) for _, _, cell in sides[0])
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


_Side = list[tuple[Column, float, pd.DataFrame]]


def _check_pairing(own: _Side, other: _Side) -> None:
    for (_, _, a), (_, _, b) in zip(own, other, strict=True):
        if a["fingerprint"].iloc[0] != b["fingerprint"].iloc[0]:
            raise EvalcoreError("the two were scored on different rows, so their examples cannot be paired")
    for side in (own, other):
        trained = [cell for _, _, cell in side if cell["trained"].iloc[0]]
        if any(len(cell) < 2 for cell in trained):
            raise EvalcoreError("one seed says nothing of the luck of seeds")
        if len({frozenset(cell["seed"]) for cell in trained}) > 1:
            raise EvalcoreError("its tasks do not all have the same finished seeds")


def _sample(side: _Side, draws: Draws) -> Sample:
    """Tasks are averaged seed by seed, because a lucky seed may be lucky on all of them."""
    cells = [(column, weight, cell.sort_values("seed")) for column, weight, cell in side]
    scores = sum(weight * cell["value"].to_numpy() for _, weight, cell in cells)
    return Sample(np.asarray(scores), np.asarray(sum(weight * draws(column, cell) for column, weight, cell in cells)))
