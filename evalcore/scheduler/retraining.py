"""Retrain outdated runs, and seeds that came from other versions or another precision."""

import json
import re
from collections.abc import Iterable
from importlib.metadata import version

import evalcore
from evalcore.analysis.environments import Environment, mismatched_runs
from evalcore.analysis.runs import StudyRun
from evalcore.config.study import Study, short_model_name
from evalcore.data import sources
from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.rereading import reread_stored_rows
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import make_plan
from evalcore.results.loading import Results
from evalcore.results.outdated import data_fault
from evalcore.scheduler import editing
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.store import queue
from evalcore.store.cache import known_machine
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.system.code_version import code_version


def mismatched_seeds(results: Results) -> list[StudyRun]:
    """Return the runs of mixed cells that would be trained differently now."""
    machine = known_machine(results.workspace)
    precision = ""
    if machine and not any(resolved.cluster for resolved in results.resolved.values()):
        precision = next((gpu.precision for gpu in machine.gpus.values()), "fp32")
    now = Environment(
        evalcore.__version__, code_version()["code"], version("torch"), version("transformers"), precision
    )
    return mismatched_runs(results.runs, now)


def repeatable_runs(results: Results) -> list[StudyRun]:
    """Return every finished run that can be trained here. Refuse if one of them could not start."""
    for resolved in results.resolved.values():
        for code in resolved.code:
            code.require_trust()
        for model in resolved.sources:
            if model.local and not editing.is_available(model.source):
                raise EvalcoreError(
                    f"The model {short_model_name(model.source)} is a folder that is not on this machine."
                )
    runs = (run for run in (*results.helpers, *results.runs) if run.role != "trial" and run.status == "done")
    return list({run.run: run for run in runs if not run.run_type.is_imported}.values())


def retrain_runs(results: Results, runs: Iterable[StudyRun]) -> None:
    """Queue runs again. Their old scores stay until the new ones arrive."""
    for run in runs:
        queue.repeat_run(results.workspace, run.run, results.resolved[run.study].cluster)
    ensure_scheduler(results.workspace)


def outdated_of(results: Results) -> list[StudyRun]:
    """Return the outdated runs, including trials and sources."""
    whole = results.unfiltered or results
    return [run for run in (*whole.runs, *whole.helpers) if run.outdated]


def retrain_outdated(results: Results) -> int:
    """Read and plan each study with outdated runs as a launch would today. Return how many runs are queued.

    Inputs that no fix affects are reused, and the old runs stay stored. If one study fails, none is changed.
    """
    workspace = results.workspace
    runs = outdated_of(results)
    plans = []
    for record, study in zip(results.records, results.studies, strict=True):
        to_plan = [run for run in runs if run.study == study.name and run.outdated and run.outdated.remedy != "repeat"]
        if to_plan:
            plans.append((record, make_plan(workspace, study, _without_outdated(results, study, to_plan))))
    for record, plan in plans:
        editing.apply_plan(workspace, record, plan)
    repeated = {run.run: run for run in runs if run.outdated and run.outdated.remedy == "repeat"}
    retrain_runs(results, repeated.values())
    return len(repeated) + sum(plan.missing + plan.later for _, plan in plans)


def _without_outdated(results: Results, study: Study, runs: list[StudyRun]) -> ResolvedInputs:
    resolved = results.resolved[study.name].model_copy(deep=True)
    for task in {run.task for run in runs if run.outdated and run.outdated.remedy != "plan"} & study.data.keys():
        if not resolved.data[task].reader_version:
            data = _read_again(resolved.data[task], study.data[task])
            if data:
                resolved.data[task] = data
    imports = [run for run in runs if run.run_type.is_imported]
    for run in (run for run in imports if run.run_type.has_predictions):
        gone = [file for file in run.final_result.provenance.files if not editing.is_available(file)]
        if gone:
            raise EvalcoreError(f"The predictions of '{run.recipe}' must be read again, and {gone[0]} is gone.")
    cells = {(run.model, run.task) for run in imports}
    resolved.imported = {key: run for key, run in resolved.imported.items() if tuple(json.loads(key)[:2]) not in cells}
    return resolved


def _read_again(data: Dataset, source: DatasetConfig) -> Dataset | None:
    """Read a task again from its files if they are here, and otherwise from its stored rows."""
    gone = [file for file in source.files.values() if not (source.is_hub or editing.is_available(file))]
    if not gone:
        return sources.load_and_store_user_data(data.task.name, source, data.root)
    fault = data_fault(data, source)
    if fault and fault.needs_files:
        raise EvalcoreError(f"{data.task.title} must be read again, since {fault.reason}. Put {gone[0]} back first.")
    if not (fault or kind_of(data.task).is_continuous):
        return None
    again = sources.store_user_data(reread_stored_rows(data, source), source, data.root)
    kept = ["source", "columns", "notes"]
    if again.read("validation")["text"].equals(data.read("validation")["text"]):
        kept += ["other_columns", "others_fingerprint"]
    skipped = re.findall(r"[\d,]+ rows labelled .*? are left out of the \w+ file of .*?\.", data.task.caveat)
    task = again.task.model_copy(update={"caveat": " ".join([*skipped, again.task.caveat]).strip()})
    return again.model_copy(update={name: getattr(data, name) for name in kept} | {"task": task})
