"""Plan a study. Everything is checked before anything is queued."""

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
from evalcore.config.sweep import Cell, expand_study
from evalcore.data import sources
from evalcore.data.catalogue import find_task
from evalcore.data.dataset import Dataset
from evalcore.data.imported.score_names import score_task
from evalcore.data.optional_metrics import OPTIONAL_METRICS
from evalcore.data.submission import load_test_sets
from evalcore.errors import EvalcoreError, Message, format_percent
from evalcore.executors.ray.address import cluster_devices
from evalcore.executors.slurm.commands import checked_options
from evalcore.planning.cell_runs import CellRuns, refusal_prefix
from evalcore.planning.checkpoints import (
    require_allowed_model,
    resolve_model,
    resolve_tokenizer,
    with_patterns_expanded,
)
from evalcore.planning.evaluation_sets import load_evaluation_sets
from evalcore.planning.importing import Importer
from evalcore.planning.probing import ModelUse, probe
from evalcore.planning.stored_inputs import with_stored_inputs
from evalcore.planning.user_code import resolve_methods, resolve_metrics, try_code
from evalcore.runners.imported import ImportedRun
from evalcore.store import queue, studies
from evalcore.store.job import Job
from evalcore.store.resolved_inputs import PLANNER_VERSION, ResolvedInputs, load_stored_study
from evalcore.store.workspace import Workspace
from evalcore.system.devices import TYPICAL_GPU_FLOPS
from evalcore.system.paths import expand_home


@dataclass(frozen=True)
class Plan:
    study: Study
    resolved: ResolvedInputs
    members: list[studies.Member]
    jobs: list[Job]
    """Each run once, in the order in which they should start."""
    imported: list[ImportedRun]
    missing: int
    """How many of the jobs are not done yet."""
    seconds: float
    machine: Machine
    special_tokens: dict[str, list[str]]
    """The special tokens in each task's texts that some model reads as tokens."""
    later: int
    """How many more runs will follow once `tune` has picked."""
    notes: list[str]
    """Notes on truncated texts, and on how imported files were read."""

    @property
    def specs(self) -> list[RunSpec]:
        return [job.spec for job in self.jobs if isinstance(job.spec, RunSpec)]


def data_folder(given: str | os.PathLike[str] | None) -> str | None:
    path = given or os.environ.get("EVALCORE_DATA_DIR")
    return str(expand_home(path).absolute()) if path else None


def make_plan(workspace: Workspace, study: Study, resolved: ResolvedInputs) -> Plan:
    """Check a study and list its runs. Models, data and code that are already resolved are reused."""
    workspace.require_writable()
    found = ResolvedInputs(
        data_dir=resolved.data_dir,
        lost_trials=resolved.lost_trials,
        planner_version=PLANNER_VERSION,
        is_imported=resolved.is_imported or bool(study.inputs_from),
    )
    found.seed_counts = resolved.seed_counts or _seeds_so_far(workspace, study)
    if study.inputs_from:
        resolved = with_stored_inputs(workspace, study, resolved)
    found.methods = resolve_methods(workspace, study.methods, resolved.methods)
    found.metrics = resolve_metrics(workspace, study, resolved.metrics)
    study = with_patterns_expanded(study).checked_against(found.method_infos)
    found.data = {task: _data(workspace, study, task, resolved) for task in study.trained_tasks}
    study = _with_wnli(workspace, study, found, resolved)
    found.evaluation_sets = {task: _evaluation_sets(study, task, found, resolved) for task in study.evaluate_on}
    _check_columns(study, found)
    all_cells = found.cells(study)
    run_here = {(cell.recipe, cell.task): cell for cell in all_cells if not cell.run_type.is_imported}
    _resolve_models(workspace, list(run_here.values()), found, resolved)
    uses = [
        (key, ModelUse(found.checkpoint(cell), found.data[cell.task], point.written, refusal_prefix(cell)))
        for key, cell in run_here.items()
        for point in cell.candidates or [cell]
        if cell.run_type.uses_transformer
    ]
    models = {found.checkpoint(cell): cell.model for cell in run_here.values() if cell.run_type.uses_transformer}
    probed = probe(workspace, models, [use for _, use in uses])
    cluster, machine = check_cluster(workspace, Cluster(resolved.ray, resolved.slurm), probed.machine)
    found.ray, found.slurm = cluster.ray, cluster.slurm
    texts = {(key, use.written.max_length): one for (key, use), one in zip(uses, probed.texts, strict=True)}

    trained = CellRuns(workspace, study, found, run_here, probed.facts, texts, machine, resolved.files)
    importer, members = Importer(study, resolved, found), []
    for cell in all_cells:
        key = (cell.recipe, cell.task)
        members += trained.members(key) if key in run_here else importer.members(cell)
    importer.check_all_found()
    try_code(workspace, study, found, trained.specs)
    found.earlier_looks = _earlier_looks(workspace, study, members)

    jobs = trained.jobs
    to_do = queue.unfinished_jobs(workspace, jobs)
    seconds = _seconds([*to_do, *trained.later], machine) * queue.estimate_correction(workspace)
    special_tokens = {task: one.special_tokens for ((_, task), _), one in texts.items() if one.special_tokens}
    cut = [
        f"{task}: {format_percent(one.cut_share)} of the rows are longer than {one.max_length:,} tokens, and are cut."
        for ((_, task), _), one in texts.items()
        if one.cut_share
    ]
    later, notes = len(trained.later), list(dict.fromkeys([*cut, *importer.notes, *trained.notes]))
    return Plan(study, found, members, jobs, importer.runs, len(to_do), seconds, machine, special_tokens, later, notes)


def _seeds_so_far(workspace: Workspace, study: Study) -> dict[str, int]:
    """Return the seed counts that a settling study has reached, so that a relaunch continues from them."""
    if study.settle:
        with suppress(studies.MissingStudyError):
            former, resolved = load_stored_study(workspace, study.name)
            if all(getattr(former, name) == getattr(study, name) for name in ("settle", "seeds", "tasks", "primary")):
                return resolved.seed_counts
    return {}


def _earlier_looks(workspace: Workspace, study: Study, members: list[studies.Member]) -> tuple[int, ...]:
    """Return the smaller seed counts at which the user could already see results of these runs."""
    with suppress(studies.MissingStudyError):
        former, resolved = load_stored_study(workspace, study.name)
        seen = {run.run for run in studies.members(workspace, study.name, results=False) if run.status == "done"}
        if any(member.run in seen for member in members):
            counts = {*resolved.earlier_looks, len(former.seeds)}
            return tuple(sorted(count for count in counts if 2 <= count < len(study.seeds)))
    return ()


def _folder(resolved: ResolvedInputs) -> Path | None:
    return Path(resolved.data_dir) if resolved.data_dir else None


def _data(workspace: Workspace, study: Study, task: str, resolved: ResolvedInputs) -> Dataset:
    if task in resolved.data and resolved.data[task].rows:
        return resolved.data[task]
    if task in study.data:
        return sources.load_and_store_user_data(task, study.data[task], workspace.data)
    if task in study.score_tasks:
        return sources.empty_dataset(score_task(task, study.score_columns[task]), workspace.data)
    if not any(run_type_of(model).has_predictions for model in study.models):
        return sources.empty_dataset(find_task(task).task, workspace.data)
    return sources.load_built_in_task(task, _folder(resolved), workspace.data)


def _evaluation_sets(study: Study, task: str, found: ResolvedInputs, resolved: ResolvedInputs) -> dict[str, Dataset]:
    known = resolved.evaluation_sets.get(task, {}) if found.data[task] == resolved.data.get(task) else {}
    sets = {name: settings for name, settings in study.evaluate_on[task].items() if not settings.average}
    new = {name: settings for name, settings in sets.items() if name not in known}
    loaded = known | load_evaluation_sets(new, found.data[task], _folder(resolved))
    return {name: loaded[name] for name in sets}


def _check_columns(study: Study, found: ResolvedInputs) -> None:
    for name in study.columns:
        metric = OPTIONAL_METRICS[name]
        if not any(metric.suits(found.data[task].task) for task in study.tasks):
            raise EvalcoreError(Message("{columns}: {} needs a task with {}.", name, metric.requirement))


def _with_wnli(workspace: Workspace, study: Study, found: ResolvedInputs, resolved: ResolvedInputs) -> Study:
    """Add WNLI to a study that predicts all other GLUE test sets. No protocol has it, but the leaderboard requires it.

    It is trained like RTE, the nearest task in kind and size. Without its data, the study is left unchanged.
    """
    if "wnli" in study.tasks or not set(GLUE) <= set(study.tasks):
        return study
    if not set(GLUE) <= {cell.task for cell in expand_study(study, found.tasks) if cell.training.predict_test}:
        return study
    try:
        data = _data(workspace, study, "wnli", resolved)
        test_sets = load_test_sets("wnli", _folder(resolved), workspace.data)
    except EvalcoreError:
        return study
    found.data["wnli"], found.test_sets["wnli"] = data, test_sets

    def as_rte(per_task: dict[str, dict]) -> dict[str, dict]:
        return {"wnli": per_task["rte"]} | per_task if "rte" in per_task else per_task

    recipes = [recipe.model_dump() | {"per_task": as_rte(recipe.per_task)} for recipe in study.recipes]
    return study.changed(tasks=[*study.tasks, "wnli"], per_task=as_rte(study.per_task), recipes=recipes)


def _resolve_models(
    workspace: Workspace, run_here: list[Cell], found: ResolvedInputs, resolved: ResolvedInputs
) -> None:
    for cell in run_here:
        if cell.model not in found.models:
            found.models[cell.model] = resolved.models.get(cell.model) or resolve_model(workspace, cell.model)
        if (name := cell.written.tokenizer) and name not in found.tokenizers:
            found.tokenizers[name] = resolved.tokenizers.get(name) or resolve_tokenizer(name)
        if cell.training.predict_test and cell.task not in found.test_sets:
            found.test_sets[cell.task] = resolved.test_sets.get(cell.task) or load_test_sets(
                cell.task, _folder(resolved), workspace.data
            )
    for source in found.sources:
        if source.local:
            require_allowed_model(Path(source.source))  # The path may have come in an archive.


def _seconds(jobs: list[Job], machine: Machine) -> float:
    # The gain from sharing a GPU is not known until it is tried.
    side_by_side = sum(
        job.estimate / (machine.runs_per_device if job.is_small and not machine.gpus else 1) for job in jobs
    )
    return max([side_by_side / len(machine.devices), *(job.estimate for job in jobs)])


def check_cluster(workspace: Workspace, cluster: Cluster, local: Machine) -> tuple[Cluster, Machine]:
    """Check a cluster. Return it as it should be stored, and its devices for the time estimate."""
    if cluster.slurm:
        cluster = Cluster(slurm=(options := checked_options(workspace, cluster.slurm)))
        name, devices = options.cluster, (["cuda"] * options.gpus or ["cpu"]) * options.max_jobs
    elif cluster.ray:
        name, devices = cluster.ray, cluster_devices(cluster.ray)
    else:
        return cluster, local
    cpu_flops = local.flops if local.devices[0] == "cpu" else dict.fromkeys(TYPICAL_GPU_FLOPS, 2e11)
    flops = TYPICAL_GPU_FLOPS if "cuda" in devices else cpu_flops
    return cluster, Machine(devices, flops, local.threads, cluster=name)
