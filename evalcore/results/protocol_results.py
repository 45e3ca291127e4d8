"""Results under one protocol: their table and their verdicts."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache

from evalcore.analysis.columns import Column, averaged_columns, choose_columns, leading_columns
from evalcore.analysis.curves import Curves, Rivals, find_curves, rivals_of_curve
from evalcore.analysis.remarks import recipe_notes
from evalcore.analysis.runs import StudyRun, group_by
from evalcore.analysis.scores import RunScore, run_scores
from evalcore.analysis.sides import Sides, noise_by_source
from evalcore.analysis.statistic import widen_for_folds
from evalcore.analysis.sweeps import Pick, best_per_task
from evalcore.analysis.table import Table, build_table
from evalcore.analysis.verdicts import Comparison, Verdict, compare_recipes, uncorrected_verdict
from evalcore.config.protocol import AVERAGE, Protocol
from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.resampling import bootstrap_scores, groups_of, seed_of
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.results.extra_columns import read_user_metric
from evalcore.results.run_files import RunFiles
from evalcore.results.stored_runs import StoredRuns
from evalcore.store import files

_DrawsKey = tuple[RunFiles, str, str, bool]
_draws: LRUCache[_DrawsKey, np.ndarray] = LRUCache(40_000)
_draws_lock = Lock()
_PREDICTIONS_AT_ONCE = 5_000_000


class ProtocolResults:
    """Results under one protocol. With `best`, each sweep is one row, made of its best point on each task."""

    def __init__(
        self, results: StoredRuns, protocol: Protocol, best: bool, published: bool, whole: "ProtocolResults | None"
    ) -> None:
        self.results = results
        self.protocol = protocol
        self.whole: ProtocolResults = whole or self
        """The same results, including the hidden rows."""
        self.columns: list[Column]
        self.picks: list[Pick]
        self.runs: list[StudyRun]
        if whole:
            self.columns = whole.columns
            self.picks = whole.picks
            # A sweep's best row is shown for as long as any of its points is.
            row_of = attrgetter("family") if best else attrgetter("recipe")
            shown = set(map(row_of, results.runs))
            self.runs = [run for run in whole.runs if row_of(run) in shown]
        else:
            self.columns = choose_columns(results.runs, results.tasks, protocol, results.extra_columns)
            self.runs, self.picks = best_per_task(results.runs, self.columns, protocol) if best else (results.runs, [])
        self.scores = run_scores(self.runs, self.columns)
        self._published = published
        self._verdicts: dict[str, list[Verdict]] = {}
        self._groups: dict[tuple[str, str], np.ndarray | None] = {}

    @cached_property
    def table(self) -> Table:
        table = build_table(self.results.name, self.runs, self.scores, self.columns, self.protocol, self._published)
        return replace(table, recipe_notes=recipe_notes(self.runs, self.picks, self.columns))

    def scores_in(self, column: Column) -> list[RunScore]:
        return [score for score in self.scores if score.column == column.title]

    def rows_of(self, name: str) -> list[str]:
        """Return the row of this name, or else the rows of this recipe, such as `plain (best)` for `plain`."""
        rows = self.table.measured
        prefixed = f"{self.results.studies[0].name}: {name}"
        named = [row.name for row in rows if row.name in (name, prefixed)]
        return named[:1] or [row.name for row in rows if row.sweep[0] in (name, prefixed)]

    @property
    def named_baseline(self) -> str | None:
        """Return the row of the first study's baseline. A settling study that names none uses its first recipe."""
        study = self.results.studies[0]
        name = study.named_baseline or (study.recipes[0].name if study.settle else "")
        return name if name in self.baselines else next(iter(self.rows_of(name)), None)

    @cached_property
    def curves(self) -> Curves:
        return find_curves(run for run in self.whole.runs if run.run_type.has_scores)

    @cached_property
    def baselines(self) -> list[str]:
        """Return what the others can be compared with: each curve that has a rival, and each row."""
        rows = [row.name for row in self.table.measured]
        return [*(name for name, curve in self.curves.items() if set(rows) - set(curve.values())), *rows]

    @property
    def default_baseline(self) -> str | None:
        """Return the study's baseline, or else the first row with a score. A row of a curve stands for its curve."""
        first = next((row.name for row in self.table.measured if row.cells), None)
        curves = (name for name, curve in self.curves.items() if first in curve.values() and name in self.baselines)
        return self.named_baseline or next(curves, first)

    def question(self, baseline: str) -> Comparison:
        """Return the first study's primary comparison and margin."""
        study = self.results.studies[0]
        columns = leading_columns(self.columns)
        tasks = study.primary_tasks(self.results.tasks)
        is_average = len(tasks) > 1 and any(heading.key == AVERAGE for heading in self.table.headings)
        # A baseline that lacks one of the tasks has no average to compare with.
        its_tasks = {run.task for run in self.runs if baseline in (run.recipe, run.sweep)}
        if is_average and its_tasks and averaged_columns(self.columns, self.protocol)[0].keys() - its_tasks:
            is_average = False
            tasks = [task for task in tasks if task in its_tasks]
        primary = AVERAGE if is_average else next((columns[task].title for task in tasks if task in columns), "")
        return Comparison(baseline, primary, study.equivalence_margin)

    def verdicts(self, baseline: str | None = None) -> list[Verdict]:
        """Return the verdicts against this baseline, or else the study's. Hidden rows are included."""
        if self.whole is not self:
            return self.whole.verdicts(baseline)
        baseline = baseline or self.named_baseline
        if not baseline:
            return []
        if baseline not in self._verdicts:
            keys = [heading.key for heading in self.table.headings]
            rivals = self.rivals(baseline)
            question = self.question(baseline)
            self._verdicts[baseline] = compare_recipes(self._sides, rivals, keys, question, self._same)
        return self._verdicts[baseline]

    def rivals(self, baseline: str) -> list[Rivals]:
        """Return each row with the row that it is compared with."""
        recipes = [row.name for row in self.table.measured]
        if baseline in self.curves and baseline not in recipes:
            return rivals_of_curve(recipes, self.curves, baseline)
        rows = self.rows_of(baseline)
        if len(rows) != 1:
            advice = f"It is a sweep: name a point, as in '{rows[0]}', or its best with --best." if rows else ""
            raise EvalcoreError(
                f"There is no row '{baseline}' to compare with. {advice or suggest_name(baseline, recipes)}"
            )
        return [Rivals(recipe, rows[0]) for recipe in recipes if recipe != rows[0]]

    def compare(self, key: str, recipe: str, baseline: str) -> Verdict:
        """Test one gap by itself. It has no outcome, because that depends on the other comparisons."""
        return uncorrected_verdict(self._sides, recipe, key, Comparison(baseline, key), self._same)

    def earlier_looks(self, verdict: Verdict) -> list[Verdict]:
        """Return a `settle` comparison as it stood at each look so far."""
        question = self.question(verdict.baseline)
        looks = verdict.difference.looks if verdict.difference else ()
        found = (
            uncorrected_verdict(self._sides, verdict.recipe, verdict.key, question, self._same, look)
            for look in looks
            if look <= verdict.look
        )
        return [replace(earlier, level=verdict.level) for earlier in found if earlier.is_tested]

    @cached_property
    def _sides(self) -> Sides:
        return Sides(self.table, self.runs, self.scores, self.draws, self.groups)

    def _same(self, column: Column, one: str, other: str) -> bool:
        if column.parts:
            return all(self._same(part, one, other) for _, part in column.parts)
        a, b = (self.results.answers(run, column.split, ["prediction"])["prediction"] for run in (one, other))
        return all(map(np.array_equal, a, b)) if a.dtype == object else np.array_equal(a, b)

    @cached_property
    def noise(self) -> pd.DataFrame:
        return noise_by_source(self.scores, self.columns, self.draws)

    def draws(self, column: Column, run_ids: list[str]) -> np.ndarray:
        """Return the [runs, draws] scores of these runs under a bootstrap over examples."""
        if column.parts:
            return np.sum([weight * self.draws(part, run_ids) for weight, part in column.parts], axis=0)
        drawn = self._bootstrap(column, run_ids)
        return widen_for_folds(drawn) if column.is_cross_validated else drawn

    def _bootstrap(self, column: Column, run_ids: list[str]) -> np.ndarray:
        user_code = self.results.extra_columns[column.task.name].user_metrics
        if column.role == "metric":
            code = user_code.get(column.metric)
            if code:
                return np.stack(
                    [read_user_metric(code, self.results.files[run].folder)[column.split][1:] for run in run_ids]
                )
        keys = [self._key(run, column) for run in run_ids]
        with _draws_lock:
            for run, key in zip(run_ids, keys, strict=True):
                if key not in _draws:
                    self.results.answers(run, column.split, ["prediction"])  # This raises if the run is damaged.
                    self._resample(column)
            return np.stack([_draws[key] for key in keys])

    def groups(self, column: Column, run_id: str) -> np.ndarray | None:
        """Return the group of each row that a run scored, if the task has groups."""
        if column.parts:  # Its sets may be translations or edits of the same examples, so only one of them counts.
            _, first = column.parts[0]
            groups = self.groups(first, run_id)
            rows = self.results.answers(run_id, first.split, ["row"])["row"]
            return np.arange(len(rows)) if groups is None else groups
        if not (column.task.has_groups or kind_of(column.task).context_column):
            return None
        key = (column.title, self._fingerprints[column.title, run_id])
        if key not in self._groups:
            rows = self.results.answers(run_id, column.split, ["row"])["row"]
            self._groups[key] = groups_of(self.results.examples(run_id, column.split).loc[rows], column.task)
        return self._groups[key]

    @cached_property
    def _fingerprints(self) -> dict[tuple[str, str], str]:
        return {(score.column, score.run): score.fingerprint for score in self._scores_with_parts}

    @cached_property
    def _scores_with_parts(self) -> list[RunScore]:
        """The unedited side of a drop is no column of the table."""
        return self.scores + run_scores(
            self.runs, [column.drop_between[0] for column in self.columns if column.drop_between]
        )

    def _key(self, run_id: str, column: Column) -> _DrawsKey:
        return self.results.files[run_id], column.split, column.metric, column.role == "set"

    def _resample(self, column: Column) -> None:
        """Bootstrap all of a column's runs together, which is several times faster than cell by cell."""
        predicted = {
            score.run: score for score in self._scores_with_parts if score.column == column.title and score.rows
        }
        for fingerprint, alike in group_by(predicted.values(), lambda score: score.fingerprint).items():
            runs = [score.run for score in alike if self._key(score.run, column) not in _draws]
            step = _PREDICTIONS_AT_ONCE // alike[0].rows + 1
            for first in range(0, len(runs), step):
                answers: dict[Any, dict[str, np.ndarray]] = {}
                for run in runs[first : first + step]:
                    with suppress(files.DamagedRunError):
                        names = ["prediction", *scorer_of(column.task).columns_for(column.metric)]
                        names += [] if answers else [kind_of(column.task).gold_column]
                        answers[self._key(run, column)] = self.results.answers(run, column.split, names)
                        readable = run
                if answers:
                    groups = self.groups(column, readable)
                    # Sets of one size get the same draws. That keeps a row together with its translations and edits.
                    seed = alike[0].rows if column.role == "set" else seed_of(fingerprint)
                    drawn = bootstrap_scores(column.task, column.metric, list(answers.values()), seed, groups)
                    _draws.update(zip(answers, drawn, strict=True))
