"""From a study to queued runs. Everything is checked before anything is queued."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalcore.config.cluster import Cluster
from evalcore.config.machine import Machine
from evalcore.config.protocol import GLUE
from evalcore.config.run import RunSpec
from evalcore.config.run_type import run_type_of
from evalcore.config.study import Study
from evalcore.config.sweep import Cell, cells
from evalcore.data import sources
from evalcore.data.catalogue import find
from evalcore.data.dataset import Dataset
from evalcore.data.imported.score_names import score_task
from evalcore.data.submission import load_test_sets
from evalcore.errors import EvalcoreError, percent
from evalcore.executors.ray.address import cluster_machine
from evalcore.executors.slurm.commands import checked_options, slurm_machine
from evalcore.planning.cell_runs import CellRuns, refusal
from evalcore.planning.checkpoints import allowed_model, resolve_in, resolve_tokenizer, with_patterns_expanded
from evalcore.planning.importing import Importer
from evalcore.planning.probing import ModelUse, probe
from evalcore.planning.user_code import pin_methods, pin_metrics, try_code
from evalcore.runners.imported import ImportedRun
from evalcore.store import queue, studies
from evalcore.store.pins import PLANNER_VERSION, Pins, stored
from evalcore.store.workspace import Workspace
from evalcore.system.paths import expanded


@dataclass(frozen=True)
class Plan:
    study: Study
    pins: Pins
    members: list[studies.Member]
    jobs: list[queue.Job]
    """Each run once, in the order in which they are to start."""
    imported: list[ImportedRun]
    missing: int
    """How many of the jobs are not done yet."""
    seconds: float
    machine: Machine
    special_tokens: dict[str, list[str]]
    """By task: those that its texts spell, and that some model reads as tokens."""
    later: int
    """How many runs follow once `tune` has picked."""
    notes: list[str]
    """On texts that are cut, and on how imported files were read."""

    @property
    def specs(self) -> list[RunSpec]:
        return [job.spec for job in self.jobs if isinstance(job.spec, RunSpec)]


def data_folder(given: str | os.PathLike[str] | None) -> str | None:
    path = given or os.environ.get("EVALCORE_DATA_DIR")
    return str(expanded(path).absolute()) if path else None


def make_plan(workspace: Workspace, study: Study, pins: Pins) -> Plan:
    """Models, data and code that `pins` has are used as they are. The rest is looked up now."""
    workspace.need_writable()
    found = Pins(data_dir=pins.data_dir, lost_trials=pins.lost_trials, planner_version=PLANNER_VERSION)
    found.seed_counts = pins.seed_counts or _seeds_so_far(workspace, study)
    found.methods, found.metrics = (
        pin_methods(workspace, study.methods, pins.methods),
        pin_metrics(workspace, study, pins.metrics),
    )
    study = with_patterns_expanded(study).checked_against(found.method_infos)
    found.data = {task: _data(workspace, study, task, pins) for task in study.trained_tasks}
    study = _with_wnli(workspace, study, found, pins)
    all_cells = found.cells(study)
    run_here = {(cell.recipe, cell.task): cell for cell in all_cells if not cell.run_type.is_imported}
    _pin_models(workspace, list(run_here.values()), found, pins)
    uses = [
        (key, ModelUse(found.checkpoint(cell), found.data[cell.task], point.written, refusal(cell)))
        for key, cell in run_here.items()
        for point in cell.candidates or [cell]
        if cell.run_type.uses_transformer
    ]
    models = {found.checkpoint(cell): cell.model for cell in run_here.values() if cell.run_type.uses_transformer}
    probed = probe(workspace, models, [use for _, use in uses])
    cluster, machine = check_cluster(workspace, Cluster(pins.ray, pins.slurm), probed.machine)
    found.ray, found.slurm = cluster.ray, cluster.slurm
    texts = {(key, use.written.max_length): one for (key, use), one in zip(uses, probed.texts, strict=True)}

    trained = CellRuns(workspace, study, found, run_here, probed.facts, texts, machine, pins.files)
    importer, members = Importer(study, pins, found), []
    for cell in all_cells:
        key = (cell.recipe, cell.task)
        members += trained.members(key) if key in run_here else importer.members(cell)
    importer.check_all_found()
    try_code(workspace, study, found, trained.specs)

    jobs = trained.jobs
    to_do = queue.missing(workspace, jobs)
    seconds = _seconds([*to_do, *trained.later], machine) * queue.pace(workspace)
    special_tokens = {task: one.special_tokens for ((_, task), _), one in texts.items() if one.special_tokens}
    cut = [
        f"{task}: {percent(one.cut_share)} of the rows are longer than {one.max_length:,} tokens, and are cut."
        for ((_, task), _), one in texts.items()
        if one.cut_share
    ]
    later, notes = len(trained.later), list(dict.fromkeys([*cut, *importer.notes]))
    return Plan(study, found, members, jobs, importer.runs, len(to_do), seconds, machine, special_tokens, later, notes)


def _seeds_so_far(workspace: Workspace, study: Study) -> dict[str, int]:
    """A study that settles and is launched again goes on from the seeds that it has come to."""
    if study.settle:
        with suppress(studies.MissingStudyError):
            former, pins = stored(workspace, study.name)
            if all(getattr(former, name) == getattr(study, name) for name in ("settle", "seeds", "tasks", "primary")):
                return pins.seed_counts
    return {}


def _folder(pins: Pins) -> Path | None:
    return Path(pins.data_dir) if pins.data_dir else None


def _data(workspace: Workspace, study: Study, task: str, pins: Pins) -> Dataset:
    if task in pins.data and pins.data[task].rows:
        return pins.data[task]
    if task in study.data:
        return sources.load_own_data(task, study.data[task], workspace.data)
    if task in study.score_tasks:
        return sources.without_rows(score_task(task, study.score_columns[task]), workspace.data)
    if not any(run_type_of(model).has_predictions for model in study.models):
        return sources.without_rows(find(task).task, workspace.data)
    return sources.load(task, _folder(pins), workspace.data)


def _with_wnli(workspace: Workspace, study: Study, found: Pins, pins: Pins) -> Study:
    """A study that predicts all other test sets of GLUE gets WNLI too, which no protocol has and the leaderboard wants.

    It is trained as RTE is, the nearest in kind and size. Without its data the study stays as it is.
    """
    if "wnli" in study.tasks or not set(GLUE) <= set(study.tasks):
        return study
    if not set(GLUE) <= {cell.task for cell in cells(study, found.tasks) if cell.training.predict_test}:
        return study
    try:
        data, test_sets = _data(workspace, study, "wnli", pins), load_test_sets("wnli", _folder(pins), workspace.data)
    except EvalcoreError:
        return study
    found.data["wnli"], found.test_sets["wnli"] = data, test_sets

    def as_rte(per_task: dict[str, dict]) -> dict[str, dict]:
        return {"wnli": per_task["rte"]} | per_task if "rte" in per_task else per_task

    recipes = [recipe.model_dump() | {"per_task": as_rte(recipe.per_task)} for recipe in study.recipes]
    return study.changed(tasks=[*study.tasks, "wnli"], per_task=as_rte(study.per_task), recipes=recipes)


def _pin_models(workspace: Workspace, run_here: list[Cell], found: Pins, pins: Pins) -> None:
    for cell in run_here:
        if cell.model not in found.models:
            found.models[cell.model] = pins.models.get(cell.model) or resolve_in(workspace, cell.model)
        if (name := cell.written.tokenizer) and name not in found.tokenizers:
            found.tokenizers[name] = pins.tokenizers.get(name) or resolve_tokenizer(name)
        if cell.training.predict_test and cell.task not in found.test_sets:
            found.test_sets[cell.task] = pins.test_sets.get(cell.task) or load_test_sets(
                cell.task, _folder(pins), workspace.data
            )
    for source in found.sources:
        if source.local:
            allowed_model(Path(source.source))  # a pin may have come in an archive


def _seconds(jobs: list[queue.Job], machine: Machine) -> float:
    # What a card gains by being shared is not known before it is tried.
    side_by_side = sum(job.estimate / (machine.lanes if job.is_small and not machine.gpus else 1) for job in jobs)
    return max([side_by_side / len(machine.devices), *(job.estimate for job in jobs)])


def check_cluster(workspace: Workspace, cluster: Cluster, local: Machine) -> tuple[Cluster, Machine]:
    """The cluster as it is to be stored, and its devices for the time estimate."""
    if cluster.slurm:
        options = checked_options(workspace, cluster.slurm)
        return Cluster(slurm=options), slurm_machine(options, local)
    return cluster, cluster_machine(cluster.ray, local) if cluster.ray else local
