"""From a study to queued runs. Everything is checked before anything is queued."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evalcore.errors import EvalcoreError
from evalcore.jobs.checkpoints import resolve_in
from evalcore.jobs.daemon import ensure_scheduler
from evalcore.jobs.estimate import run_seconds
from evalcore.jobs.probing import Machine, probe
from evalcore.spec.run import RunSpec
from evalcore.spec.study import Study
from evalcore.spec.sweep import cells
from evalcore.store import queue, studies
from evalcore.store.pins import Pins, stored
from evalcore.store.workspace import Workspace
from evalcore.tasks import sources


@dataclass(frozen=True)
class Plan:
    study: Study
    pins: Pins
    members: list[studies.Member]
    jobs: list[queue.Job]
    """Each run once, in the order in which they are to start."""
    missing: int
    """How many of them are not done yet."""
    seconds: float
    machine: Machine


def data_folder(given: str | os.PathLike[str] | None) -> str | None:
    path = given or os.environ.get("EVALCORE_DATA_DIR")
    return str(Path(path).expanduser().absolute()) if path else None


def make_plan(workspace: Workspace, study: Study, pins: Pins) -> Plan:
    """Models and data that `pins` has are used as they are. The rest is looked up now."""
    all_cells = cells(study)
    data, models = {}, {}
    for task in study.tasks:
        folder = Path(pins.data_dir) if pins.data_dir else None
        data[task] = pins.data.get(task) or sources.load(task, folder, workspace.data)
    for model in dict.fromkeys(cell.model for cell in all_cells):
        models[model] = pins.models.get(model) or resolve_in(workspace, model)
    facts, machine = probe(workspace, models)

    members, ranked = [], []
    for cell in all_cells:
        try:
            training = facts[cell.model].fit(data[cell.task].task, cell.written)
        except EvalcoreError as error:
            raise EvalcoreError(f"Cannot use the model '{cell.model}' in '{cell.recipe}': {error}") from error
        for turn, seed in enumerate(cell.seeds):
            spec = RunSpec(model=models[cell.model], data=data[cell.task], training=training, seed=seed)
            job = queue.Job(
                spec.id, "task", spec.model_dump(mode="json"), run_seconds(spec, facts[cell.model], machine)
            )
            members.append(studies.Member(cell.recipe, cell.sweep, cell.point, cell.model, cell.task, seed, job.id))
            # Seed by seed, so that the table fills evenly; within a seed by model, so that weights are loaded once.
            ranked.append(((turn, list(models).index(cell.model), study.tasks.index(cell.task)), job))
    jobs: dict[str, queue.Job] = {}
    for _, job in sorted(ranked, key=lambda pair: pair[0]):
        if job.id not in jobs or job.keeps_weights:
            jobs[job.id] = job

    to_do = [job.estimate for job in queue.missing(workspace, list(jobs.values()))]
    seconds = max([sum(to_do) / len(machine.devices), *to_do]) * queue.pace(workspace)
    pinned = Pins(models=models, data=data, data_dir=pins.data_dir)
    return Plan(study, pinned, members, list(jobs.values()), len(to_do), seconds, machine)


def launch(workspace: Workspace, plan: Plan) -> None:
    studies.save(
        workspace, plan.study.model_dump(mode="json"), plan.pins.model_dump(mode="json"), plan.members, plan.jobs
    )
    ensure_scheduler(workspace)


def extend(workspace: Workspace, name: str, change: Callable[[Study], Study]) -> Plan:
    """Add to a stored study. Its models and rows stay the very same, even if their sources have moved on."""
    study, pins = stored(workspace, name)
    plan = make_plan(workspace, change(study), pins)
    launch(workspace, plan)
    return plan
