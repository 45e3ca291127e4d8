"""Add the scores of a study's further columns to its runs: further metrics, averages, drops and geometry."""

import hashlib
import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from evalcore.analysis.columns import GEOMETRY, ExtraColumns
from evalcore.analysis.geometry import final_snapshots
from evalcore.analysis.runs import StudyRun
from evalcore.config.geometry_columns import COLUMN_MEASURES, GeometryColumn
from evalcore.config.study import Study
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.optional_metrics import OPTIONAL_METRICS, logits_column
from evalcore.data.task import SPLIT_NAMES, Task
from evalcore.errors import EvalcoreError
from evalcore.plugins.metrics import table_name
from evalcore.results.run_files import RunFiles
from evalcore.runs.code import CopiedCode
from evalcore.runs.result import SplitResult
from evalcore.store import files
from evalcore.store.resolved_inputs import ResolvedInputs

_NO_PROBABILITIES = "they have no probabilities."


def extra_columns(loaded: Sequence[tuple[Study, ResolvedInputs]]) -> dict[str, ExtraColumns]:
    """Return what any of these studies asks for, by task."""
    extras = {task: ExtraColumns() for _, resolved in loaded for task in resolved.tasks}
    for study, resolved in loaded:
        for task in study.tasks:
            extra = extras[task]
            schema = resolved.tasks[task]
            wants_precision = any(isinstance(goal, dict) for goal in study.values_of("pick_threshold"))
            for name in (*study.columns, *(("precision", "recall") if wants_precision else ())):
                if name in OPTIONAL_METRICS and OPTIONAL_METRICS[name].suits(schema):
                    extra.metrics[name] = OPTIONAL_METRICS[name].lower_is_better
            for name in study.metrics_of(task):
                code = resolved.metrics[name]
                if not code.takes_states:
                    extra.metrics[name] = study.metrics[name].lower_is_better
                if extra.user_metrics.setdefault(name, code).identity != code.identity:
                    raise _conflict(f"The metric '{name}' has different code", study)
            extra.geometry.update(study.geometry_columns(task))
            for name, data in resolved.evaluation_sets.get(task, {}).items():
                if extra.sets.setdefault(name, data.task).labels != data.task.labels:
                    raise _conflict(f"The set '{name}' has different classes", study)
            for name, settings in study.evaluate_on.get(task, {}).items():
                if settings.average and extra.averages.setdefault(name, settings.average) != settings.average:
                    raise _conflict(f"The average '{name}' covers different sets", study)
    return extras


def _conflict(problem: str, study: Study) -> EvalcoreError:
    return EvalcoreError(f"{problem} in '{study.name}', so the studies cannot share a table.")


def with_extra_scores(run: StudyRun, run_files: RunFiles, task: Task, extra: ExtraColumns) -> StudyRun:
    """Return the run with these scores in its result. For a metric that it cannot have, `metric_errors` says why."""
    result = run.result
    if not (result and result.splits and run.run_type.has_predictions):
        return run
    splits = dict(result.splits)
    errors = {}
    folder = run_files.folder
    own_splits = tuple(split for split in result.splits if split in SPLIT_NAMES)
    for name in extra.metrics:
        try:
            code = extra.user_metrics.get(name)
            if code and run_files.shared:
                raise EvalcoreError("it was computed on rows that the other version lacks.")
            if code:
                values = {split: float(scores[0]) for split, scores in read_user_metric(code, folder).items()}
            elif not OPTIONAL_METRICS[name].suits(task):
                raise EvalcoreError(f"it needs {OPTIONAL_METRICS[name].requirement}.")
            elif OPTIONAL_METRICS[name].needs_probabilities and not run.run_type.has_class_probabilities:
                raise EvalcoreError(_NO_PROBABILITIES)
            else:
                values = _optional_metric(run_files, task.model_dump_json(), own_splits, name)
        except EvalcoreError as error:
            errors[name] = str(error)
        else:
            for split, value in values.items():
                splits[split] = splits[split].model_copy(update={"metrics": splits[split].metrics | {name: value}})
    for name, parts in extra.averages.items():
        if all(part in splits for part in parts):
            splits[name] = _average([splits[part] for part in parts])
    for name, (original, edited) in extra.drops.items():
        if original in splits and edited in splits and splits[original].rows == splits[edited].rows:
            splits[name] = _drop(splits[original], splits[edited])
    if extra.geometry and result.has_geometry:
        measures = {}
        for name, column in extra.geometry.items():
            try:
                measures[name] = _measure(folder, run, column, extra.user_metrics.get(column.measure))
            except EvalcoreError as error:
                errors[name] = str(error)
        learned_nothing = next(iter(result.splits.values())).collapsed
        splits[GEOMETRY] = SplitResult(metrics=measures, collapsed=learned_nothing, rows=0, fingerprint="")
    return replace(run, result=result.model_copy(update={"splits": splits}), metric_errors=errors)


@lru_cache(maxsize=50_000)
def _optional_metric(run_files: RunFiles, task: str, splits: tuple[str, ...], metric: str) -> dict[str, float]:
    schema = Task.model_validate_json(task)
    values = {}
    for split in splits:
        rows = run_files.predictions(split)
        has_probabilities = logits_column(schema) in rows and rows[logits_column(schema)].notna().all()
        if has_probabilities or not OPTIONAL_METRICS[metric].needs_probabilities:
            values[split] = scorer_of(schema).scorer(metric, [rows])(np.ones((1, len(rows)))).item()
    if not values:
        raise EvalcoreError(_NO_PROBABILITIES)
    return values


def _average(parts: Sequence[SplitResult]) -> SplitResult:
    shared = [metric for metric in parts[0].metrics if all(metric in part.metrics for part in parts)]
    return SplitResult(
        metrics={metric: statistics.fmean(part.metrics[metric] for part in parts) for metric in shared},
        collapsed=all(part.collapsed for part in parts),
        rows=sum(part.rows for part in parts),
        fingerprint=hashlib.sha256("".join(part.fingerprint for part in parts).encode()).hexdigest()[:20],
        subset="a part of its sets" if any(part.subset for part in parts) else "",
    )


def _drop(original: SplitResult, edited: SplitResult) -> SplitResult:
    shared = [metric for metric in edited.metrics if metric in original.metrics]
    lost = {metric: original.metrics[metric] - edited.metrics[metric] for metric in shared}
    return _Drop(**edited.model_dump() | {"metrics": lost, "collapsed": original.collapsed})


class _Drop(SplitResult):
    @property
    def collapsed(self) -> bool:
        """A drop in a correlation is no correlation, so it cannot overrule what the unedited rows say."""
        return self.is_trivial


def _measure(folder: Path, run: StudyRun, column: GeometryColumn, code: CopiedCode | None) -> float:
    if run.final_result.has_outdated_geometry:
        raise EvalcoreError("their geometry is outdated. `evalcore retrain --all` measures it again.")
    if code:
        table = pd.DataFrame(read_user_metric(code, folder))
    else:
        table = _reported_geometry(folder, run.finished).rename(columns={column.measure: "value"})
    table = table[table["tokens"] == column.tokens]
    values = table.loc[table["layer"] == (table["layer"].max() if column.layer is None else column.layer), "value"]
    if values.empty:
        raise EvalcoreError(f"they have no layer {column.layer}.")
    if not np.isfinite(values.iloc[0]):
        raise EvalcoreError("it is not defined for their states.")
    return float(values.iloc[0])


@lru_cache(maxsize=8192)
def _reported_geometry(folder: Path, _finished: float | None) -> pd.DataFrame:
    table = files.read_run_table(folder, "geometry", ["moment", "tokens", "layer", *COLUMN_MEASURES])
    return final_snapshots(table.assign(run=""))


def read_user_metric(code: CopiedCode, folder: Path) -> dict[str, np.ndarray]:
    """Return the score and then each draw's, by split. If there are none, the error says why."""
    if not _metric_file(code, folder).exists():
        raise EvalcoreError(
            "their own study does not name it, or has not been launched since."
            if code.trusted
            else "its code came in an archive, and is not trusted yet."
        )
    return _read_user_metric(folder, table_name(code), _metric_file(code, folder).stat().st_mtime_ns)


def _metric_file(code: CopiedCode, folder: Path) -> Path:
    return folder / f"{table_name(code)}.parquet"


@lru_cache(maxsize=8192)
def _read_user_metric(folder: Path, name: str, _stamp: int) -> dict[str, np.ndarray]:
    table = files.read_run_table(folder, name)
    if "error" in table:
        raise EvalcoreError(table["error"][0])
    return {split: table[split].to_numpy() for split in table}
