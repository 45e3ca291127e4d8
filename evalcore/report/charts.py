"""Every chart of a study, by name. A chart that does not fit the study raises an error that says why."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis import examples, geometry
from evalcore.analysis.arranging import arrange_table
from evalcore.analysis.breakdown import CLASS_METRICS
from evalcore.analysis.columns import Column, leading_columns, metric_title
from evalcore.analysis.cost import recipe_costs
from evalcore.analysis.runs import CURVE_AXES, StudyRun
from evalcore.analysis.scores import seed_band
from evalcore.analysis.series import by_any_step, by_train_rows
from evalcore.analysis.table import Heading
from evalcore.config.geometry_columns import SIMILARITY
from evalcore.config.method_info import built_in_methods
from evalcore.data.kind import kind_of
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.report import breakdowns, explanations
from evalcore.report.figures import curves, details, differences, scores, search, states
from evalcore.report.figures import examples as example_figures
from evalcore.report.figures import geometry as geometry_figures
from evalcore.report.palette import Palette
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.search.trials import best_by_budget
from evalcore.store import files


def _need(condition: object, lacking: str) -> None:
    if not condition:
        raise EvalcoreError(f"This chart needs {lacking}.")


def sheet_of(
    protocol_results: ProtocolResults, baseline: str | None, rows: Sequence[str] = (), columns: Sequence[str] = ()
) -> Sheet:
    """Build the sheet for charts. As on the pages, the baseline defaults to the study's, and then to the first row."""
    table, verdicts = arrange_table(
        protocol_results.table,
        protocol_results.verdicts(baseline or protocol_results.default_baseline),
        rows,
        columns,
        {},
    )
    return Sheet(table, verdicts=verdicts, colours=Palette.of_runs(protocol_results.results.runs))


@dataclass(frozen=True)
class Charts:
    sheet: Sheet
    protocol_results: ProtocolResults
    task: str | None = None
    """The task of the charts that show one. Defaults to the first."""
    by: str | None = None
    """A column of the user's file."""
    layer: int | None = None
    pooled: bool = False

    def draw(self, name: str) -> go.Figure:
        known = STUDY_CHARTS | TASK_CHARTS
        if name not in known:
            raise EvalcoreError(f"There is no chart '{name}'. {suggest_name(name, known)}")
        return known[name].draw(self)

    def every(self, names: Iterable[str]) -> Iterator[tuple[str, go.Figure]]:
        """Yield those of the named charts that fit the study."""
        for name in names:
            with suppress(EvalcoreError):
                yield name, self.draw(name)

    @cached_property
    def _task(self) -> str:
        tasks = {
            name: task.title
            for name, task in self.protocol_results.results.tasks.items()
            if any(run.task == name for run in self.protocol_results.runs)
        }
        _need(tasks, "a run")
        named = (name for name, title in tasks.items() if self.task is None or self.task in (name, title))
        name = next(named, None)
        if name is None:
            raise EvalcoreError(f"The study has no task '{self.task}'. {suggest_name(self.task or '', tasks)}")
        return name

    @cached_property
    def _column(self) -> Column:
        columns = leading_columns(self.protocol_results.columns)
        _need(self._task in columns, "scores")
        return columns[self._task]

    @property
    def _centre(self) -> str:
        return self.protocol_results.protocol.centre

    @property
    def _score(self) -> str:
        return f"{self.sheet.titles.get(self._column.title, self._column.title)} ({self._column.detail})"

    @cached_property
    def _measured(self) -> list[StudyRun]:
        """Return the task's shown runs that have geometry."""
        runs = [
            run
            for run in self.protocol_results.runs
            if run.task == self._task and run.result and run.result.has_geometry
        ]
        names = self.sheet.names
        if names:
            runs = [replace(run, recipe=names[run.recipe]) for run in runs if run.recipe in names]
        _need(runs, "a run whose hidden states were measured")
        return runs

    @cached_property
    def _on_curves(self) -> list[StudyRun]:
        """Return the runs of the shown rows. The row of a folded sweep stands for all of its points."""
        folded = {row.sweep for row in self.sheet.table.rows if row.points > 1}
        return [run for run in self.protocol_results.runs if run.recipe in self.sheet.names or run.family in folded]

    def _snapshots(self, columns: list[str], first: bool = False, pooled: bool = False) -> pd.DataFrame:
        snapshots, _ = self.protocol_results.results.snapshots(self._measured[: 1 if first else None], columns)
        return snapshots[snapshots["tokens"] == ("pooled" if pooled or self.pooled else "all")]

    def _of_layer(self, columns: list[str], first: bool = False, pooled: bool = False) -> pd.DataFrame:
        found = geometry.at_layer(self._snapshots(columns, first, pooled), self.layer)
        _need(len(found), f"a model with a layer {self.layer}")
        return found

    def _dots(self) -> pd.DataFrame:
        shown = self.sheet.shown(self.protocol_results.scores_in(self._column))
        return geometry.with_scores(self._of_layer(list(geometry.MEASURES)), shown)

    def _outcomes(self) -> dict[str, examples.Outcomes]:
        found = breakdowns.outcomes(self.sheet, self.protocol_results, self._column)
        return {recipe: examples.Outcomes(list(runs.values())) for recipe, runs in found.items()}

    def _panels(self, points: pd.DataFrame, lacking: str) -> pd.DataFrame:
        titles = {key: self.sheet.panel_title(key) for key in self.sheet.titles}
        points = points[points["column"].isin(titles)]
        _need(len(points), lacking)
        return points.assign(line=self._line_names(points), panel=points["column"].map(titles))

    def _line_names(self, points: pd.DataFrame) -> pd.Series:
        """A line whose rows were renamed is called by the words that their new names start with."""
        names = {}
        for variant, recipes in points.groupby("variant")["recipe"].unique().items():
            shown = [self.sheet.names.get(recipe, recipe) for recipe in recipes]
            words = zip(*map(str.split, shown), strict=False)
            shared = " ".join(same[0] for same in takewhile(lambda same: len(set(same)) == 1, words)).rstrip(",")
            names[variant] = shared if shared and shown != list(recipes) else variant
        are_distinct = len(set(names.values())) == len(names)
        return points["variant"].map(names) if are_distinct else points["variant"]

    def tasks(self) -> go.Figure:
        _need(len(self.protocol_results.scores), "scores")
        return scores.by_task(self.sheet)

    def seeds(self) -> go.Figure:
        shown = self.sheet.shown(self.protocol_results.scores)
        _need(any(score.column in self.sheet.titles for score in shown), "scores")
        return scores.seeds(self.sheet, shown)

    def noise(self) -> go.Figure:
        errors = self.protocol_results.noise
        names = self.sheet.names
        errors = errors[errors["recipe"].isin(names) & errors["column"].isin(self.sheet.titles)]
        _need(len(errors), "several seeds with predictions")
        return scores.noise(self.sheet, errors.assign(recipe=errors["recipe"].map(names)))

    def differences(self) -> go.Figure:
        _need(self.sheet.shown_verdicts, "a baseline and another recipe")
        return differences.intervals(self.sheet)

    def heat_map(self) -> go.Figure:
        _need(self.sheet.verdicts_on_scores, "a baseline and another recipe")
        return differences.heat_map(self.sheet)

    def settling(self) -> go.Figure:
        primary = [
            v for v in self.protocol_results.verdicts() if v.is_primary and v.look and v.recipe in self.sheet.names
        ]
        looks = {
            self.sheet.names[v.recipe]: found
            for v in primary
            if (found := self.protocol_results.whole.earlier_looks(v))
        }
        _need(looks, "a study with `settle`")
        return search.closing_intervals(
            looks, self.sheet.names.get(primary[0].baseline, primary[0].baseline), self.sheet.palette
        )

    def tuning(self) -> go.Figure:
        found = best_by_budget(self.sheet.shown(self.protocol_results.results.trials))
        _need(len(found), "a study with `tune`")
        return search.tuning_curves(found, self.sheet.task_titles, self.sheet.palette)

    def steps(self) -> go.Figure:
        points = self._panels(
            by_any_step(self._on_curves, self.protocol_results.scores), "checkpoints of several steps"
        )
        bands = seed_band(points, ["panel", "line", "step"], "value", self._centre)
        chances = {
            self.sheet.panel_title(c.title): c.chance for c in self.sheet.columns if c.title in self.sheet.titles
        }
        return details.by_step(bands, chances, Palette(), "the checkpoint's step")

    def learning_curve(self) -> go.Figure:
        setting = "shots" if any("shots" in run.point for run in self._on_curves) else "max_train_rows"
        points = by_train_rows(self._on_curves, self.protocol_results.scores, setting)
        points = self._panels(points, "a sweep over shots or max_train_rows")
        for recipe, line in points[["recipe", "line"]].drop_duplicates("line", keep="last").to_numpy():
            self.sheet.colours.alias(line, recipe)
        bands = seed_band(points, ["panel", "line", "train_rows"], "value", self._centre)
        return details.learning_curves(bands, self.sheet.colours, f"{CURVE_AXES[setting]}s")

    def cost(self) -> go.Figure:
        found = recipe_costs(self.sheet.table, self.protocol_results.runs, self._column)
        _need(
            len(found),
            "runs that recorded their cost",
        )
        return details.score_against_cost(found, self._score, self.sheet.palette)

    def classes(self) -> go.Figure:
        found = breakdowns.classes(self.sheet, self.protocol_results, self._column)
        return details.breakdown(found, "class", CLASS_METRICS, self.sheet.palette)

    def slices(self) -> go.Figure:
        name = self.by or next(iter(breakdowns.column_names(self.protocol_results, self._column)), "")
        _need(name, "own data with other columns")
        metric = metric_title(self._column.task, breakdowns.slice_metric(self.protocol_results, self._column))
        found = breakdowns.slices(self.sheet, self.protocol_results, self._column, name)
        return details.breakdown(found, "group", {"value": f"{metric} by {name}"}, self.sheet.palette)

    def loss(self) -> go.Figure:
        results = self.protocol_results.results
        found = [(r.recipe, r.seed, files.read_run_table(results.files[r.run].folder, "curve")) for r in self._measured]
        found = [run for run in found if len(run[2])]
        _need(found, "a run that trains")
        methods = built_in_methods() | {
            c.name: c.info for resolved in results.resolved.values() for c in resolved.methods.values()
        }
        return curves.loss_curves(
            found,
            self.sheet.task_titles.get(self._task) or results.tasks[self._task].title,
            self.sheet.palette,
            methods,
        )

    def confusion(self) -> go.Figure:
        task = self._column.task
        _need(kind_of(task).has_one_class, "a task in which each example has one class")
        matrices = {name: examples.confusion(runs, len(task.labels)) for name, runs in self._outcomes().items()}
        return example_figures.confusion(matrices, task.spelt_labels, self.sheet.palette)

    def calibration(self) -> go.Figure:
        bins = {
            name: examples.calibration(runs)[0]
            for name, runs in self._outcomes().items()
            if "confidence" in runs.runs[0]
        }
        _need(bins, "the probability of one class for each example")
        return example_figures.calibration(bins, self.sheet.palette)

    def explanation(self) -> go.Figure:
        table = replace(self.sheet.table, headings=[Heading(self._column.title, self._column.title, "")])
        gaps = explanations.explained_gaps(replace(self.sheet, table=table), self.protocol_results)
        gaps = [(gap, slices) for gap, slices in gaps if len(slices) > 1]
        _need(gaps, "a slice in which a gap differs from the rest")
        return example_figures.slice_gaps(self.sheet, gaps)

    def layers(self) -> go.Figure:
        snapshots = self._snapshots(list(geometry.MEASURES))
        _need(len(snapshots), "readable geometry")
        return geometry_figures.by_layer(snapshots, self._centre, self.sheet.palette)

    def similarity(self) -> go.Figure:
        """Compare the last recipe with the first."""
        recipes = list(dict.fromkeys(run.recipe for run in self._measured))
        runs = [
            run for name in dict.fromkeys([recipes[-1], recipes[0]]) for run in self._measured if run.recipe == name
        ]
        pairs = self.protocol_results.results.similarities(runs, "pooled" if self.pooled else "all")
        snapshots = self._snapshots([SIMILARITY])
        snapshots = snapshots[snapshots["recipe"].isin([recipes[-1], recipes[0]])]
        _need(len(pairs) or snapshots[SIMILARITY].notna().any(), "two runs, or one that trains")
        return geometry_figures.similarity(pairs, snapshots, self._centre, self.sheet.palette)

    def probes(self) -> go.Figure:
        results = self.protocol_results.results
        metric = self.protocol_results.protocol.metrics(self._column.task)[0]
        runs = [run for run in self._measured if run.settings.probe]
        _need(runs, "a recipe with a probe")
        snapshots = self._snapshots(["isoscore"])
        snapshots = snapshots[snapshots["recipe"].isin({run.recipe for run in runs})]
        title = f"Probe's {metric_title(self._column.task, metric)}"
        bands = seed_band(results.layer_probes(runs), ["recipe", "layer"], metric, self._centre)
        return geometry_figures.probes(bands, title, snapshots, self._centre, self.sheet.palette)

    def over_training(self) -> go.Figure:
        snapshots = self._of_layer(list(geometry.MEASURES))
        _need((snapshots["moment"] == "after").any(), "a run that trains")
        return geometry_figures.over_training(snapshots, self._centre, self.sheet.palette)

    def against_score(self) -> go.Figure:
        return geometry_figures.against_score(self._dots(), self._score, self.sheet.palette)

    def against_weight(self) -> go.Figure:
        methods = {n: info for n, info in self.protocol_results.results.methods.items() if info.has_weight}
        dots = self._dots()
        lines = [
            geometry.by_weight(dots, self._measured, n, info.settings["weight"].default) for n, info in methods.items()
        ]
        _need(any(map(len, lines)), "a method with a weight")
        return geometry_figures.against_weight(
            pd.concat(filter(len, lines)), self._score, self._centre, self.sheet.palette
        )

    def spectrum(self) -> go.Figure:
        return states.spectrum(self._of_layer(["spectrum"]), self.sheet.palette)

    def dimensions(self) -> go.Figure:
        snapshots = geometry.final_snapshots(self._of_layer(["means", "variances"], first=True))
        return states.dimensions(snapshots.iloc[0], self.sheet.palette)

    def projection(self) -> go.Figure:
        snapshots = self._of_layer(["rows", "x", "y"], first=True, pooled=True)
        results = self.protocol_results.results
        snapshots = snapshots.dropna(subset="x")
        _need(len(snapshots), "a layer after the embeddings")
        task = results.tasks[self._task]
        return states.projection(snapshots, results.examples(snapshots["run"].iloc[0], task.main_split), task)


class Chart(NamedTuple):
    title: str
    draw: Callable[[Charts], go.Figure]


STUDY_CHARTS = {
    "tasks": Chart("Task by task", Charts.tasks),
    "seeds": Chart("Every seed", Charts.seeds),
    "noise": Chart("Where the noise comes from", Charts.noise),
    "differences": Chart("Differences from the baseline", Charts.differences),
    "heat-map": Chart("Heat map of differences", Charts.heat_map),
    "settling": Chart("Settling", Charts.settling),
    "tuning": Chart("Best score against the budget", Charts.tuning),
    "steps": Chart("By step", Charts.steps),
    "learning-curve": Chart("Learning curve", Charts.learning_curve),
}
TASK_CHARTS = {
    "cost": Chart("Cost", Charts.cost),
    "classes": Chart("By class", Charts.classes),
    "slices": Chart("By column", Charts.slices),
    "loss": Chart("Loss", Charts.loss),
    "confusion": Chart("Confusion", Charts.confusion),
    "calibration": Chart("Calibration", Charts.calibration),
    "explanation": Chart("Where the gap lies", Charts.explanation),
    "layers": Chart("Geometry by layer", Charts.layers),
    "similarity": Chart("Similarity by layer", Charts.similarity),
    "over-training": Chart("Geometry over training", Charts.over_training),
    "against-score": Chart("Geometry against the score", Charts.against_score),
    "against-weight": Chart("Against λ", Charts.against_weight),
    "spectrum": Chart("Spectrum", Charts.spectrum),
    "dimensions": Chart("Dimensions", Charts.dimensions),
    "projection": Chart("Projection", Charts.projection),
    "probes": Chart("Probes", Charts.probes),
}
