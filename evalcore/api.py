"""The Python API. `workspace` and `data_dir` default to EVALCORE_WORKSPACE and EVALCORE_DATA_DIR."""

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from evalcore.analysis.scores import every_metric
from evalcore.config.cluster import Cluster, Slurm
from evalcore.config.study import Study
from evalcore.config.study_file import load_study
from evalcore.errors import EvalcoreError
from evalcore.planning import plan
from evalcore.pretraining import launching as pretraining
from evalcore.pretraining.config import Pretraining, checkpoint_folder, load_pretraining
from evalcore.pretraining.report import pretrain_sentence, progress
from evalcore.pretraining.series import series_study
from evalcore.report import images
from evalcore.report.charts import OF_A_STUDY, OF_A_TASK, Charts, sheet_of
from evalcore.report.exports import mlflow
from evalcore.report.notebook import ResultsFrame
from evalcore.report.palette import Palette
from evalcore.report.sentences import code_notes, data_warnings
from evalcore.report.sheet import Sheet
from evalcore.results.loading import Results
from evalcore.scheduler import launching
from evalcore.scheduler import progress as watch
from evalcore.store import pretrainings, studies
from evalcore.store.pins import Pins
from evalcore.store.workspace import Workspace

_PRETRAINING = "pre-training"
Where = str | os.PathLike[str] | None
Studies = Study | str | Sequence[Study | str]


def launch(
    study: Study | str | os.PathLike[str],
    *,
    workspace: Where = None,
    data_dir: Where = None,
    ray: str = "",
    slurm: Mapping[str, Any] | None = None,
) -> Study:
    """Check a study or study file, queue the runs that it lacks, and return at once.

    `ray` is a cluster's address. `slurm` has the options of `evalcore run --slurm`, as in {"partition": "gpu"}.
    """
    place = Workspace.at(workspace)
    planned = _plan(place, study, data_dir, ray, slurm)
    _announce(planned)
    launching.launch(place, planned)
    return planned.study


def run(
    study: Study | str | os.PathLike[str],
    *,
    workspace: Where = None,
    data_dir: Where = None,
    ray: str = "",
    slurm: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Launch a study, wait for it and return its `scores`. Raises EvalcoreError if a run failed or was cancelled."""
    place = Workspace.at(workspace)
    planned = _plan(place, study, data_dir, ray, slurm)
    _announce(planned)
    key = launching.launch(place, planned)
    for state in watch.follow(place, key):
        if not state.active and state.steering_error:
            raise EvalcoreError(state.steering_error)
        if not state.active and (unfinished := state.unfinished):
            first = unfinished[0]
            raise EvalcoreError(
                f"{len(unfinished)} of {len(state.runs)} runs did not finish; evalcore.scores has the others. "
                f"{first.recipe} on {first.task}, seed {first.seed}: {first.error or first.status}"
            )
    return every_metric(Results.load(place, [key]).runs)


def pretrain(
    settings: Pretraining | str | os.PathLike[str],
    *,
    workspace: Where = None,
    ray: str = "",
    slurm: Mapping[str, Any] | None = None,
) -> Path:
    """Pre-train a decoder, wait, and return its last checkpoint's folder. Recipes can name it `pretrained:NAME`."""
    checked = settings if isinstance(settings, Pretraining) else load_pretraining(os.fspath(settings))
    place = Workspace.at(workspace)
    planned = pretraining.make_plan(place, checked, Cluster.of(ray, slurm))
    _warn(planned.warnings)
    if notice := pretraining.launch(place, planned):
        warnings.warn(notice, stacklevel=2)
    for stored in pretraining.follow(place, checked.name):
        if stored.status in ("failed", "cancelled"):
            raise EvalcoreError(pretrain_sentence(stored))
    return stored.folder / checkpoint_folder(stored.steps[-1])


def series(
    name: str,
    tasks: Sequence[str],
    *,
    training: dict[str, Any] | None = None,
    seeds: Sequence[int] = (1, 2, 3),
    workspace: Where = None,
) -> Study:
    """A study of every checkpoint of a pre-training: fine-tuned with `training`, or zero-shot without it."""
    return series_study(Workspace.at(workspace), name, tasks, training, seeds)


def scores(study: Studies, *, workspace: Where = None) -> pd.DataFrame:
    """A row per finished run, split and metric, for one stored study or several."""
    return every_metric(_load(study, workspace).runs)


def table(
    study: Studies,
    *,
    protocol: str | None = None,
    baseline: str | None = None,
    best: bool = False,
    published: bool = False,
    workspace: Where = None,
) -> pd.DataFrame:
    """The results table, indexed by recipe. `best` keeps each sweep's best point; `baseline` adds verdicts.

    Without one, it is the baseline that the study names, if it names any.
    """
    reading = _load(study, workspace).read(protocol, best, published)
    return ResultsFrame.of(Sheet(reading.table, verdicts=reading.verdicts(baseline)))


def figure(
    study: Studies, chart: str, *, width: int | None = None, workspace: Where = None, **options: Any
) -> go.Figure:
    """One chart by its name, laid out for `width` points if that is given. The options are those of `figures`."""
    with images.printed(width):
        if stored := _pretraining(study, workspace):
            if chart != _PRETRAINING:
                raise EvalcoreError(f"A pre-training has one chart, '{_PRETRAINING}'. Its series has 'steps'.")
            return images.on_white(progress({stored.name: pretraining.curve(stored)}, Palette()))
        return images.on_white(_charts(study, workspace, **options).draw(chart))


def figures(study: Studies, *, workspace: Where = None, **options: Any) -> dict[str, go.Figure]:
    """Every chart that fits the study, by name.

    The options are `protocol`, `baseline` and `best`, as for `table`; the `rows` and `columns` to show; the `task` of
    the charts that have one; `by`, a column of your file; and for geometry the `layer`, and `pooled`.
    """
    if _pretraining(study, workspace):
        return {_PRETRAINING: figure(study, _PRETRAINING, workspace=workspace)}
    charts = _charts(study, workspace, **options)
    return {name: images.on_white(drawn) for name, drawn in charts.every([*OF_A_STUDY, *OF_A_TASK])}


def to_mlflow(
    study: Studies, tracking_uri: str | None = None, *, experiment: str | None = None, workspace: Where = None
) -> int:
    """Write the finished runs, their settings and their curves to MLflow. Returns how many were not there yet."""
    return mlflow.to_mlflow(_load(study, workspace), tracking_uri, experiment)


def _pretraining(study: Studies, workspace: Where) -> pretrainings.Stored | None:
    place = Workspace.at(workspace)
    return (
        pretrainings.every(place).get(study) if isinstance(study, str) and study not in studies.names(place) else None
    )


def _charts(
    study: Studies,
    workspace: Where,
    protocol: str | None = None,
    baseline: str | None = None,
    best: bool = False,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    **of_a_task: Any,
) -> Charts:
    reading = _load(study, workspace).read(protocol, best)
    return Charts(sheet_of(reading, baseline, rows, columns), reading, **of_a_task)


def _plan(
    workspace: Workspace,
    study: Study | str | os.PathLike[str],
    data_dir: Where,
    ray: str,
    slurm: Mapping[str, Any] | None,
) -> plan.Plan:
    checked = study if isinstance(study, Study) else load_study(os.fspath(study))
    return plan.make_plan(
        workspace,
        checked,
        Pins(data_dir=plan.data_folder(data_dir), ray=ray, slurm=None if slurm is None else Slurm(**slurm)),
    )


def _announce(planned: plan.Plan) -> None:
    _warn([planned.machine.warning, *data_warnings(planned)], stacklevel=4)
    for note in code_notes(planned):
        print(note, file=sys.stderr)


def _warn(messages: list[str], stacklevel: int = 3) -> None:
    for message in filter(None, messages):
        warnings.warn(message, stacklevel=stacklevel)


def _load(study: Studies, workspace: Where) -> Results:
    several = [study] if isinstance(study, Study | str) else study
    return Results.load(Workspace.at(workspace), [one if isinstance(one, str) else one.name for one in several])
