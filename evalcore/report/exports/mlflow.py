"""A study's runs, settings and curves in MLflow."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from evalcore.analysis.marks import run_marks
from evalcore.errors import EvalcoreError, one_line
from evalcore.results import Results
from evalcore.spec.overrides import flatten
from evalcore.store import files, studies

_KEY = "evalcore.run"


def _name(text: str) -> str:
    """MLflow takes few signs in a key."""
    return re.sub(r"[^\w/.-]", "_", text)[:250]


def _metrics(results: Results, run: Any) -> Iterator[tuple[str, float, int]]:
    for split, scored in run.result["splits"].items():
        yield from ((f"{split}/{metric}", value, 0) for metric, value in scored["metrics"].items())
    yield from ((f"cost/{n}", v, 0) for n, v in (run.result.get("cost") or {}).items() if isinstance(v, int | float))
    if not run.result.get("imported"):
        for point in files.read_table(results.files[run.run].folder, "curve").to_dict("records"):
            yield from ((f"train/{n}", v, int(point["step"])) for n, v in point.items() if n != "step" and v == v)


def to_mlflow(results: Results, tracking_uri: str | None = None, experiment: str | None = None) -> int:
    """An MLflow run for each finished one, in an experiment of the study's name. Returns how many were new."""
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
    for run in results.done.itertuples():
        key, edition = json.dumps([run.recipe, run.run]), repr(run.result["seconds"])
        if any(r.info.status == "FINISHED" and r.data.tags.get("evalcore.edition") == edition for r in earlier[key]):
            continue
        metrics = list(_metrics(results, run))
        for outdated in earlier[key]:  # written in part, or trained again since
            client.delete_run(outdated.info.run_id)
        marks = {str(mark) for split in run.result["splits"] for mark in run_marks(run.result, split) + run.marks}
        marks |= {"collapsed" for scored in run.result["splits"].values() if scored["collapsed"]}
        tags = {
            _KEY: key,
            "evalcore.edition": edition,
            "evalcore.study": run.study,
            "evalcore.marks": "; ".join(sorted(marks)),
        }
        training = studies.run_details(results.workspace, run.run)["spec"].get("training", {})
        settings = {"recipe": run.recipe, "task": run.task, "seed": run.seed, "model": run.model, "run": run.run}
        settings |= flatten(
            training if not run.result.get("linear") else run.settings.model_dump(exclude_defaults=True)
        )
        settings |= {f"version.{n}": version for n, version in run.result["provenance"].get("versions", {}).items()}
        ended = int(1000 * run.finished)
        began = ended - int(1000 * run.result["seconds"])
        created = client.create_run(experiment, began, tags, f"{run.recipe} on {run.task}, seed {run.seed}"[-250:])
        client.log_batch(
            created.info.run_id,
            [Metric(_name(metric), value, ended, step) for metric, value, step in metrics],
            [Param(_name(setting), str(value)[:6000]) for setting, value in settings.items() if value is not None],
        )
        client.set_terminated(created.info.run_id, "FINISHED", ended)
        written += 1
    return written
