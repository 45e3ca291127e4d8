"""Retrain outdated runs, and seeds that came from other versions or another precision."""

import json
from collections.abc import Iterable

from evalcore.analysis.environments import Environment, mismatched_runs
from evalcore.analysis.runs import StudyRun
from evalcore.config.study import Study, short_model_name
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import make_plan
from evalcore.planning.replanning import read_task_again
from evalcore.results.loading import Results
from evalcore.results.outdated import read_no_later_than
from evalcore.results.unplanned_faults import UNPLANNED_FAULTS
from evalcore.runs.result import Provenance
from evalcore.scheduler import editing
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.store import queue
from evalcore.store.cache import known_machine
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.studies import StudyRecord
from evalcore.system.code_version import code_version, library_versions


def mismatched_seeds(results: Results) -> list[StudyRun]:
    """Return the runs of mixed cells that would be trained differently now."""
    machine = known_machine(results.workspace)
    precision = ""
    if machine and not any(resolved.cluster for resolved in results.resolved.values()):
        precision = next((gpu.precision for gpu in machine.gpus.values()), "fp32")
    now = Environment.of(Provenance(versions=library_versions(), code=code_version()["code"], precision=precision))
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
        to_plan = [run for run in runs if run.study == study.name and not _needs_only_a_repeat(run)]
        if to_plan:
            plans.append((record, make_plan(workspace, study, _inputs_read_again(results, record, study, to_plan))))
    for record, plan in plans:
        editing.apply_plan(workspace, record, plan)
    repeated = {run.run: run for run in runs if _needs_only_a_repeat(run)}
    retrain_runs(results, repeated.values())
    return len(repeated) + sum(plan.missing + plan.later for _, plan in plans)


def _needs_only_a_repeat(run: StudyRun) -> bool:
    return run.outdated is not None and run.outdated.code in UNPLANNED_FAULTS


def _inputs_read_again(results: Results, record: StudyRecord, study: Study, outdated: list[StudyRun]) -> ResolvedInputs:
    resolved = results.resolved[study.name].model_copy(deep=True)
    whole = results.unfiltered or results
    for task in {run.task for run in outdated}:
        of_task = [run for run in (*whole.runs, *whole.helpers) if (run.study, run.task) == (study.name, task)]
        read_task_again(study, resolved, task, read_no_later_than(record, resolved, of_task), results.workspace.data)
    cells = {(run.model, run.task) for run in outdated}
    resolved.imported = {key: run for key, run in resolved.imported.items() if tuple(json.loads(key)[:2]) not in cells}
    return resolved
