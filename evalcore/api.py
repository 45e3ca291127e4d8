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
from evalcore.pretraining.report import divergence_warning, pretrain_sentence, pretraining_chart
from evalcore.pretraining.series import series_study
from evalcore.report import images
from evalcore.report.charts import STUDY_CHARTS, TASK_CHARTS, Charts, sheet_of
from evalcore.report.explanations import explained_gaps, explanation_frame
from evalcore.report.exports import mlflow
from evalcore.report.exports.forecast import forecast_frame
from evalcore.report.exports.geometry import geometry_frame, states_frame
from evalcore.report.exports.predictions import prediction_frames
from evalcore.report.notebook import ResultsFrame
from evalcore.report.palette import Palette
from evalcore.report.sentences import code_notes, data_warnings
from evalcore.report.sheet import Sheet
from evalcore.results.loading import Results
from evalcore.scheduler import launching
from evalcore.scheduler import progress as watch
from evalcore.store import pretrainings, studies
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace

_PRETRAINING = "pre-training"
OptionalPath = str | os.PathLike[str] | None
Studies = Study | str | Sequence[Study | str]


def launch(
    study: Study | str | os.PathLike[str],
    *,
    workspace: OptionalPath = None,
    data_dir: OptionalPath = None,
    ray: str = "",
    slurm: Mapping[str, Any] | None = None,
) -> Study:
    """Check a study, queue the runs that it still needs, and return at once.

    Args:
        study: A study, or the path of a study file.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.
        data_dir: A folder with the files of built-in tasks. Defaults to `EVALCORE_DATA_DIR`, and then to the hub.
        ray: The address of a Ray cluster to train on.
        slurm: Options for Slurm, named like those of `evalcore run --slurm`.

    Returns:
        The study as it was stored.

    Example:
        ```python
        evalcore.launch("study.yaml", slurm={"partition": "gpu", "time": 120})
        ```
    """
    planned, _ = _launch(Workspace.at(workspace), study, data_dir, ray, slurm)
    return planned.study


def run(
    study: Study | str | os.PathLike[str],
    *,
    workspace: OptionalPath = None,
    data_dir: OptionalPath = None,
    ray: str = "",
    slurm: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Launch a study and wait for it to finish. Interrupting the wait does not stop the training.

    Args:
        study: A study, or the path of a study file.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.
        data_dir: A folder with the files of built-in tasks. Defaults to `EVALCORE_DATA_DIR`, and then to the hub.
        ray: The address of a Ray cluster to train on.
        slurm: Options for Slurm, named like those of `evalcore run --slurm`.

    Returns:
        The same data frame as `scores`.

    Raises:
        EvalcoreError: If a run failed or was cancelled. `scores` still returns the other runs.

    Example:
        ```python
        scores = evalcore.run(evalcore.preset("quick-start"))
        ```
    """
    opened = Workspace.at(workspace)
    _, key = _launch(opened, study, data_dir, ray, slurm)
    for state in watch.follow_study(opened, key):
        if not state.active and state.search_error:
            raise EvalcoreError(state.search_error)
        if not state.active:
            unfinished = state.unfinished
            if unfinished:
                first = unfinished[0]
                raise EvalcoreError(
                    f"{len(unfinished)} of {len(state.runs)} runs did not finish; evalcore.scores has the others. "
                    f"{first.recipe} on {first.task}, seed {first.seed}: {first.error or first.status}"
                )
    return every_metric(Results.load(opened, [key]).runs)


def pretrain(
    settings: Pretraining | str | os.PathLike[str],
    *,
    workspace: OptionalPath = None,
    ray: str = "",
    slurm: Mapping[str, Any] | None = None,
) -> Path:
    """Pre-train a decoder, or adapt an encoder, and wait for it. Recipes can then name it as `pretrained:NAME`.

    Args:
        settings: The settings, or the path of a file that has them.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.
        ray: The address of a Ray cluster to train on.
        slurm: Options for Slurm, named like those of `evalcore run --slurm`.

    Returns:
        The folder of the last checkpoint.

    Example:
        ```python
        folder = evalcore.pretrain("pretrain-books.yaml")
        ```
    """
    checked = settings if isinstance(settings, Pretraining) else load_pretraining(os.fspath(settings))
    opened = Workspace.at(workspace)
    cluster = Cluster.of(ray, slurm)
    with pretraining.expecting_pretraining(opened, cluster):
        planned = pretraining.make_plan(opened, checked, cluster)
        _warn(planned.warnings)
        notice = pretraining.launch(opened, planned)
    if notice:
        warnings.warn(notice, stacklevel=2)
    for stored in pretraining.follow(opened, checked.name):
        if stored.status in ("failed", "cancelled"):
            raise EvalcoreError(pretrain_sentence(stored))
    _warn([divergence_warning(stored)])
    return stored.folder / checkpoint_folder(stored.steps[-1])


def series(
    name: str,
    tasks: Sequence[str],
    *,
    training: dict[str, Any] | None = None,
    seeds: Sequence[int] = (1, 2, 3),
    workspace: OptionalPath = None,
) -> Study:
    """Build a study that scores every checkpoint of a pre-training.

    Args:
        name: The name of the pre-training.
        tasks: The tasks to score on.
        training: Settings for fine-tuning each checkpoint. Without them, the checkpoints are scored zero-shot.
        seeds: The seeds for fine-tuning.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.

    Returns:
        A study with one recipe for each checkpoint. It has not been launched.

    Example:
        ```python
        evalcore.run(evalcore.series("books", ["sst2"], training={"epochs": 3}))
        ```
    """
    return series_study(Workspace.at(workspace), name, tasks, training, seeds)


def scores(study: Studies, *, workspace: OptionalPath = None) -> pd.DataFrame:
    """Load the scores of every finished run.

    Args:
        study: A stored study or its name, or a list of them.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.

    Returns:
        A data frame with one row for each run, split and metric.

    Example:
        ```python
        evalcore.scores("mine").query("metric == 'accuracy'")
        ```
    """
    return every_metric(_load(study, workspace).runs)


def predictions(study: Studies, *, protocol: str | None = None, workspace: OptionalPath = None) -> pd.DataFrame:
    """Load every run's prediction for every example of the reported splits and evaluation sets.

    Args:
        study: A stored study or its name, or a list of them.
        protocol: The protocol that chooses the splits. Defaults to the study's.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.

    Returns:
        A data frame with one row for each run and example. It has the label, the prediction, the text, the other
        columns of your file, and a column `probability CLASS` for each class.

    Example:
        ```python
        evalcore.predictions("mine").query("not right")
        ```
    """
    protocol_results = _load(study, workspace).read(protocol)
    frames = list(prediction_frames(Sheet(protocol_results.table), protocol_results))
    if not frames:
        raise EvalcoreError(f"No run of {protocol_results.results.name} has finished yet.")
    return pd.concat(frames, ignore_index=True)


def table(
    study: Studies,
    *,
    protocol: str | None = None,
    baseline: str | None = None,
    best: bool = False,
    published: bool = False,
    workspace: OptionalPath = None,
) -> pd.DataFrame:
    """Build the results table.

    Args:
        study: A stored study or its name, or a list of them.
        protocol: The protocol to read the runs under. Defaults to the study's.
        baseline: The row that verdicts compare with. Defaults to the study's baseline, if it has one.
        best: Keep only the best point of each sweep.
        published: Add the scores that the protocol's paper reports.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.

    Returns:
        A data frame of unrounded scores, indexed by recipe. Jupyter shows it as the dashboard does, until you change
        it.

    Example:
        ```python
        evalcore.table("mine", baseline="bert-base-uncased")
        ```
    """
    protocol_results = _load(study, workspace).read(protocol, best, published)
    return ResultsFrame.of(Sheet(protocol_results.table, verdicts=protocol_results.verdicts(baseline)))


def explain(
    study: Studies,
    *,
    baseline: str | None = None,
    slices: Sequence[str] = (),
    protocol: str | None = None,
    best: bool = False,
    workspace: OptionalPath = None,
) -> pd.DataFrame:
    """Find the slices of the scored rows in which each recipe's gap to the baseline lies.

    Args:
        study: A stored study or its name, or a list of them.
        baseline: The row to compare with. Defaults to the study's baseline, or else to the first row.
        slices: Slices to test, such as `channel = movie`, instead of searching.
        protocol: The protocol that chooses the splits. Defaults to the study's.
        best: Keep only the best point of each sweep.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.

    Returns:
        A data frame with a row for each task, recipe and slice. It has the slice's size, its gap with the interval,
        some examples, and the sentence that sums the slices up.

    Example:
        ```python
        print(evalcore.explain("mine")["sentence"][0])
        ```
    """
    protocol_results = _load(study, workspace).read(protocol, best)
    sheet = Sheet(protocol_results.table)
    named = [slices] if isinstance(slices, str) else slices
    return explanation_frame(sheet, explained_gaps(sheet, protocol_results, baseline, named))


def forecast(study: Studies, *, protocol: str | None = None, workspace: OptionalPath = None) -> pd.DataFrame:
    """Say what twice the training rows would likely give, from each sweep over `max_train_rows`.

    Args:
        study: A stored study or its name, or a list of them.
        protocol: The protocol to read the runs under. Defaults to the study's.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.

    Returns:
        A data frame with a row for each curve and task. Where a curve cannot tell, its `sentence` says why.

    Example:
        ```python
        evalcore.forecast("mine")[["forecast", "low", "high"]]
        ```
    """
    protocol_results = _load(study, workspace).read(protocol)
    return forecast_frame(Sheet(protocol_results.table), protocol_results)


def geometry(study: Studies, *, workspace: OptionalPath = None) -> pd.DataFrame:
    """Load every measure of every run's hidden states.

    Args:
        study: A stored study or its name, or a list of them.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.

    Returns:
        A data frame with a row for each run, moment of training, kind of `tokens` (`all` or `pooled`) and layer, and a
        column for each measure. `reported` marks the rows of the model that was scored.

    Example:
        ```python
        evalcore.geometry("mine").query("reported and tokens == 'all'").groupby(["recipe", "layer"])["isoscore"].mean()
        ```
    """
    results = _load(study, workspace)
    return geometry_frame(results, results.done)


def states(
    study: Studies,
    recipe: str | None = None,
    *,
    task: str | None = None,
    seed: int | None = None,
    layer: int = -1,
    pooled: bool = False,
    workspace: OptionalPath = None,
) -> pd.DataFrame:
    """Load the sample of hidden states that one run has kept, from the model that was scored.

    Args:
        study: A stored study or its name, or a list of them.
        recipe: The run's row of the table. It may be left out if there is only one.
        task: Its task. It may be left out if there is only one.
        seed: Its seed. Defaults to the first.
        layer: 0 is the embeddings, and -1 the last layer.
        pooled: Return the vector that the head reads for each row, instead of single tokens.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.

    Returns:
        A data frame with a row for each point and a column for each dimension. Its index has each point's `row` of
        the validation split with that row's `text` and `label`, and for a token its `position` and `token_id`.

    Example:
        ```python
        points = evalcore.states("mine", "LoRA", seed=1, layer=3).to_numpy()
        ```
    """
    return states_frame(_load(study, workspace), recipe, task, seed, layer, "pooled" if pooled else "all")


def figure(
    study: Studies, chart: str, *, width: int | None = None, workspace: OptionalPath = None, **options: Any
) -> go.Figure:
    """Draw one chart.

    Args:
        study: A stored study or its name, a list of them, or the name of a pre-training.
        chart: The chart's name, such as `seeds`. `evalcore figure STUDY` lists them.
        width: Lay the chart out for a page this many points wide.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.
        **options: The options of `figures`.

    Returns:
        A Plotly figure.

    Example:
        ```python
        evalcore.figure("mine", "confusion", task="rte").show()
        ```
    """
    with images.printed(width):
        stored = _pretraining(study, workspace)
        if stored:
            if chart != _PRETRAINING:
                raise EvalcoreError(f"A pre-training has one chart, '{_PRETRAINING}'. Its series has 'steps'.")
            return images.on_white(pretraining_chart({stored.name: pretraining.loss_curve(stored)}, Palette()))
        return images.on_white(_charts(study, workspace, **options).draw(chart))


def figures(study: Studies, *, workspace: OptionalPath = None, **options: Any) -> dict[str, go.Figure]:
    """Draw every chart that fits a study.

    Args:
        study: A stored study or its name, a list of them, or the name of a pre-training.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.
        **options: `protocol`, `baseline` and `best` work as in `table`. `rows` and `columns` choose what to show.
            `task` chooses the task of a chart that shows one. `by` names a column of your file to slice by. `layer` and
            `pooled` choose the hidden states of a geometry chart.

    Returns:
        Plotly figures, by chart name.

    Example:
        ```python
        for name, chart in evalcore.figures("mine").items():
            chart.write_html(f"{name}.html")
        ```
    """
    if _pretraining(study, workspace):
        return {_PRETRAINING: figure(study, _PRETRAINING, workspace=workspace)}
    charts = _charts(study, workspace, **options)
    return {name: images.on_white(drawn) for name, drawn in charts.every([*STUDY_CHARTS, *TASK_CHARTS])}


def to_mlflow(
    study: Studies, tracking_uri: str | None = None, *, experiment: str | None = None, workspace: OptionalPath = None
) -> int:
    """Copy the finished runs, their settings and their loss curves to MLflow.

    Args:
        study: A stored study or its name, or a list of them.
        tracking_uri: MLflow's tracking address. Defaults to MLflow's own setting.
        experiment: The MLflow experiment. Defaults to the study's name.
        workspace: The workspace folder. Defaults to `EVALCORE_WORKSPACE`.

    Returns:
        The number of runs that were added. Runs that MLflow already has are skipped.

    Example:
        ```python
        evalcore.to_mlflow("mine", "sqlite:///mlflow.db")
        ```
    """
    return mlflow.to_mlflow(_load(study, workspace), tracking_uri, experiment)


def _pretraining(study: Studies, workspace: OptionalPath) -> pretrainings.StoredPretraining | None:
    opened = Workspace.at(workspace)
    return (
        pretrainings.load_all(opened).get(study)
        if isinstance(study, str) and study not in studies.names(opened)
        else None
    )


def _charts(
    study: Studies,
    workspace: OptionalPath,
    protocol: str | None = None,
    baseline: str | None = None,
    best: bool = False,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    **of_a_task: Any,
) -> Charts:
    protocol_results = _load(study, workspace).read(protocol, best)
    return Charts(sheet_of(protocol_results, baseline, rows, columns), protocol_results, **of_a_task)


def _launch(
    workspace: Workspace,
    study: Study | str | os.PathLike[str],
    data_dir: OptionalPath,
    ray: str,
    slurm: Mapping[str, Any] | None,
) -> tuple[plan.Plan, int]:
    """Return the plan, and the id of the stored study."""
    checked = study if isinstance(study, Study) else load_study(os.fspath(study))
    given = ResolvedInputs(
        data_dir=plan.data_folder(data_dir), ray=ray, slurm=None if slurm is None else Slurm(**slurm)
    )
    with launching.expecting_runs(workspace, checked, is_local=not (ray or given.slurm)):
        planned = plan.make_plan(workspace, checked, given)
        _warn([planned.machine.warning, *data_warnings(planned)], stacklevel=4)
        for note in code_notes(planned):
            print(note, file=sys.stderr)
        return planned, launching.launch(workspace, planned)


def _warn(messages: list[str], stacklevel: int = 3) -> None:
    for message in filter(None, messages):
        warnings.warn(message, stacklevel=stacklevel)


def _load(study: Studies, workspace: OptionalPath) -> Results:
    several = [study] if isinstance(study, Study | str) else study
    return Results.load(Workspace.at(workspace), [one if isinstance(one, str) else one.name for one in several])
