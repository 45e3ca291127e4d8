"""Write a study's runs, settings and curves to MLflow."""

import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from evalcore.analysis.runs import StudyRun
from evalcore.config.overrides import flatten_settings
from evalcore.errors import EvalcoreError, one_line
from evalcore.results.loading import Results
from evalcore.store import files, queue

_KEY = "evalcore.run"


def _name(text: str) -> str:
    """Replace the characters that MLflow does not allow in a key."""
    return re.sub(r"[^\w/.-]", "_", text)[:250]


def _metrics(results: Results, run: StudyRun) -> Iterator[tuple[str, float, int]]:
    result = run.final_result
    for split, scored in result.splits.items():
        yield from ((f"{split}/{metric}", value, 0) for metric, value in scored.metrics.items())
    yield from ((f"cost/{name}", value, 0) for name, value in result.cost or () if type(value) in (int, float))
    if not run.run_type.is_imported:
        for point in files.read_run_table(results.files[run.run].folder, "curve").to_dict("records"):
            step = int(point.pop("step"))
            yield from ((f"train/{name}", value, step) for name, value in point.items() if not math.isnan(value))


def _training_settings(results: Results, run: StudyRun) -> dict[str, Any]:
    if run.run_type.is_imported:
        return {}
    if run.run_type.uses_transformer:
        return queue.spec_of(results.workspace, run.run).training.as_written(mode="json")
    return run.settings.as_written(mode="json")


def to_mlflow(results: Results, tracking_uri: str | None = None, experiment: str | None = None) -> int:
    """Write one MLflow run for each finished run. Return how many were new."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    try:
        import mlflow
    except ImportError as error:
        raise EvalcoreError("This needs MLflow. Install it with: pip install mlflow") from error
    try:
        return _write(mlflow.MlflowClient(tracking_uri), results, experiment or results.name)
    except mlflow.MlflowException as error:
        raise EvalcoreError(f"MLflow refuses it: {one_line(error)}") from error


def _write(client: Any, results: Results, name: str) -> int:
    from mlflow.entities import Metric, Param

    found = client.get_experiment_by_name(name)
    experiment = found.experiment_id if found else client.create_experiment(name)
    earlier = defaultdict(list)
    token: str | None = ""
    while token is not None:
        page = client.search_runs([experiment], page_token=token or None)
        for stored in page:
            earlier[stored.data.tags.get(_KEY)].append(stored)
        token = page.token or None
    written = 0
    for run in results.done:
        result = run.final_result
        key = json.dumps([run.recipe, run.run])
        edition = repr(result.seconds)
        if any(r.info.status == "FINISHED" and r.data.tags.get("evalcore.edition") == edition for r in earlier[key]):
            continue
        metrics = list(_metrics(results, run))
        for outdated in earlier[key]:  # It was written only in part, or has been trained again since.
            client.delete_run(outdated.info.run_id)
        marks = {str(mark) for split in result.splits for mark in run.marks_on(split)}
        marks |= {"collapsed" for scored in result.splits.values() if scored.collapsed}
        tags = {
            _KEY: key,
            "evalcore.edition": edition,
            "evalcore.study": run.study,
            "evalcore.marks": "; ".join(sorted(marks)),
        }
        settings = {"recipe": run.recipe, "task": run.task, "seed": run.seed, "model": run.model, "run": run.run}
        settings |= flatten_settings(_training_settings(results, run))
        settings |= {f"version.{n}": version for n, version in result.provenance.versions.items()}
        ended = int(1000 * (run.finished or 0))
        began = ended - int(1000 * result.seconds)
        created = client.create_run(experiment, began, tags, f"{run.recipe} on {run.task}, seed {run.seed}"[-250:])
        client.log_batch(
            created.info.run_id,
            [Metric(_name(metric), value, ended, step) for metric, value, step in metrics],
            [Param(_name(setting), str(value)[:6000]) for setting, value in settings.items() if value is not None],
        )
        client.set_terminated(created.info.run_id, "FINISHED", ended)
        written += 1
    return written
