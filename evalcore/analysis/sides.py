"""The runs on each side of a comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from evalcore.analysis.columns import Column, averaged_columns
from evalcore.analysis.runs import StudyRun, by_cell
from evalcore.analysis.scores import RunScore, scores_by_cell
from evalcore.analysis.statistic import Sample
from evalcore.analysis.table import Table
from evalcore.config.protocol import AVERAGE
from evalcore.errors import EvalcoreError

Draws = Callable[[Column, list[str]], np.ndarray]
"""Maps a column and some run ids to [runs, draws] bootstrap scores."""
Groups = Callable[[Column, str], np.ndarray | None]
"""Maps a column and a run id to each example's group, if the bootstrap draws whole groups."""
Weights = tuple[tuple[str, float], ...]
"""The title and the weight of each column in a comparison. There is one column, or several for AVG."""


@dataclass(frozen=True)
class Part:
    column: Column
    weight: float
    scores: list[RunScore]
    """In the order of their seeds."""

    @property
    def runs(self) -> list[str]:
        return [score.run for score in self.scores]


@dataclass(frozen=True)
class Side:
    """One recipe in one column, or in all the columns of AVG."""

    parts: list[Part]
    shown: float
    """Its score as the table shows it."""
    crashed: int
    earlier_looks: tuple[int, ...]
    """The seed counts that its study had before seeds were added by hand."""
    draws: Draws
    groups: Groups

    @property
    def independent_examples(self) -> int:
        """Count its examples, or its groups of examples."""
        found = ((part, self.groups(part.column, part.runs[0])) for part in self.parts)
        return sum(part.scores[0].rows if groups is None else int(groups.max()) + 1 for part, groups in found)

    @property
    def is_picked(self) -> bool:
        """Return whether its point or its epoch was picked on the rows that are scored."""
        return any(note.mark == "picked" for part in self.parts for score in part.scores for note in score.marks)

    @cached_property
    def seed_sets(self) -> set[tuple[int, ...]]:
        """Return the distinct sets of seeds among the parts that depend on a seed."""
        return {tuple(score.seed for score in part.scores) for part in self.parts if part.scores[0].seeded}

    @cached_property
    def has_predictions(self) -> bool:
        return all(part.scores[0].rows for part in self.parts)

    @cached_property
    def seed_origins(self) -> set[str]:
        return {part.scores[0].seed_origin for part in self.parts}

    @cached_property
    def scores(self) -> np.ndarray:
        """Return [seeds] scores, negated if lower is better.

        Tasks are averaged seed by seed, because a lucky seed may be lucky on all of them.
        """
        values = sum(part.weight * np.array([score.value for score in part.scores]) for part in self.parts)
        return self.sign * np.asarray(values)

    @property
    def sign(self) -> int:
        return self.parts[0].column.sign

    @cached_property
    def sample(self) -> Sample:
        drawn = sum(part.weight * self.draws(part.column, part.runs) for part in self.parts)
        return Sample(self.scores, self.sign * np.asarray(drawn), self.collapsed)

    @cached_property
    def sample_of_scores(self) -> Sample:
        """Return its sample for a comparison with runs that have no predictions."""
        return replace(Sample.of_scores(self.scores), collapsed=self.collapsed)

    @property
    def collapsed(self) -> np.ndarray:
        """Return a [seeds] mask of the runs that collapsed. AVG ignores a task on which every seed collapsed."""
        flags = np.zeros(len(self.scores), bool)
        for part in self.parts:
            of_part = np.array([score.collapsed for score in part.scores])
            if len(self.parts) == 1 or not of_part.all():
                flags |= of_part
        return flags


class Sides:
    def __init__(
        self, table: Table, runs: Sequence[StudyRun], scores: Sequence[RunScore], draws: Draws, groups: Groups
    ) -> None:
        self._cells = scores_by_cell(sorted(scores, key=lambda score: score.seed))
        self._runs = by_cell(runs)
        self._draws = draws
        self._groups = groups
        self._columns = {column.title: column for column in table.columns}
        self._shown = {row.name: row.cells for row in table.measured}
        self._averaged, _ = averaged_columns(table.columns, table.protocol)
        self._made: dict[tuple[str, Weights, int], Side] = {}

    def weights(self, recipes: Sequence[str], key: str) -> Weights:
        """Return the columns on which to compare these recipes, or none if a score is missing."""
        weights: Weights = ((key, 1.0),)
        if key == AVERAGE:
            tasks = self._averaged.values()
            weights = tuple((column.title, 1 / len(group) / len(tasks)) for group in tasks for column in group)
        return weights if all((recipe, title) in self._cells for recipe in recipes for title, _ in weights) else ()

    def _of_tasks(self, recipe: str, weights: Weights) -> list[list[StudyRun]]:
        return [self._runs[recipe, self._columns[title].task.name] for title, _ in weights]

    def looks(self, recipe: str, weights: Weights) -> tuple[int, ...]:
        """Return the seed counts at which `settle` tests it. Empty if `settle` does not apply."""
        return max(runs[0].looks for runs in self._of_tasks(recipe, weights))

    def reached(self, recipe: str, weights: Weights) -> int:
        """Return the last look whose runs have all ended, or else the first."""
        looks = self.looks(recipe, weights)
        of_tasks = [runs for runs in self._of_tasks(recipe, weights) if len(runs) > 1]
        is_over = ([run.status not in ("queued", "running") for run in runs] for runs in of_tasks)
        ended = min(([*flags, False].index(False) for flags in is_over), default=0)
        return max((look for look in looks if look <= ended), default=looks[0])

    def side(self, recipe: str, weights: Weights, look: int = 0) -> Side:
        """Return one side. At a `look`, it has those of the first `look` seeds that finished on all its tasks."""
        if (recipe, weights, look) not in self._made:
            of_tasks = [runs[: look or None] for runs in self._of_tasks(recipe, weights)]
            crashed = {run.seed for runs in of_tasks for run in runs if run.status == "failed"}
            parts = [Part(self._columns[title], weight, self._cells[recipe, title]) for title, weight in weights]
            if look:
                done = [{run.seed for run in runs if run.status == "done"} for runs in of_tasks]
                seeds = set.intersection(*done)
                kept = [[score for score in part.scores if score.seed in seeds] or part.scores[:1] for part in parts]
                parts = [Part(part.column, part.weight, scores) for part, scores in zip(parts, kept, strict=True)]
            shown = sum(weight * self._shown[recipe][title].value for title, weight in weights)
            earlier = max(runs[0].earlier_looks for runs in of_tasks)
            self._made[recipe, weights, look] = Side(parts, shown, len(crashed), earlier, self._draws, self._groups)
        return self._made[recipe, weights, look]


def noise_by_source(scores: Sequence[RunScore], columns: list[Column], draws: Draws) -> pd.DataFrame:
    """Return a row for each cell with several seeds, with the standard error due to `seeds` and to `examples`."""
    by_title = {column.title: column for column in columns}
    records = []
    for (recipe, title), cell in scores_by_cell(scores).items():
        if len(cell) > 1 and cell[0].rows:
            try:
                sample = Sample(
                    np.array([score.value for score in cell]), draws(by_title[title], [score.run for score in cell])
                )
            except EvalcoreError:  # A damaged run is reported elsewhere.
                continue
            records.append((recipe, title, (sample.seed_variance / len(cell)) ** 0.5, sample.example_variance**0.5))
    return pd.DataFrame(records, columns=["recipe", "column", "seeds", "examples"])
