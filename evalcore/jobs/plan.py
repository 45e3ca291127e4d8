"""From a study to queued runs. Everything is checked before anything is queued."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from evalcore.errors import EvalcoreError, free_name, percent
from evalcore.jobs.cell_runs import CellRuns, refusal
from evalcore.jobs.checkpoints import allowed_model, resolve_in, resolve_tokenizer, with_patterns_expanded
from evalcore.jobs.clusters import check_cluster
from evalcore.jobs.daemon import ensure_scheduler
from evalcore.jobs.importing import Imported, Importer, store_run
from evalcore.jobs.own_code import pin_methods, pin_metrics, try_code
from evalcore.jobs.probing import Machine, Use, probe
from evalcore.paths import expanded
from evalcore.spec.checkpoint import TFIDF
from evalcore.spec.protocol import GLUE
from evalcore.spec.slurm import Cluster
from evalcore.spec.study import IMPORTED, SCORES, Study
from evalcore.spec.sweep import Cell, cells
from evalcore.store import queue, studies
from evalcore.store.pins import PLANNER_VERSION, Pins, stored
from evalcore.store.workspace import Workspace
from evalcore.tasks import sources
from evalcore.tasks.catalogue import find
from evalcore.tasks.dataset import Dataset
from evalcore.tasks.score_names import score_task
from evalcore.tasks.submission import load_test_sets


@dataclass(frozen=True)
class Plan:
    study: Study
    pins: Pins
    members: list[studies.Member]
    jobs: list[queue.Job]
    """Each run once, in the order in which they are to start."""
    imported: list[Imported]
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
    run_here = {(cell.recipe, cell.task): cell for cell in all_cells if not cell.model.startswith(IMPORTED)}
    _pin_models(workspace, list(run_here.values()), found, pins)
    uses = [
        (key, Use(found.checkpoint(cell), found.data[cell.task], point.written, refusal(cell)))
        for key, cell in run_here.items()
        for point in cell.candidates or [cell]
        if cell.model != TFIDF
    ]
    models = {found.checkpoint(cell): cell.model for cell in run_here.values() if cell.model != TFIDF}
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
    if all(model.startswith(SCORES) for recipe in study.recipes for model in recipe.models):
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
    side_by_side = sum(job.estimate / (machine.lanes if job.spec["small"] and not machine.cards else 1) for job in jobs)
    return max([side_by_side / len(machine.devices), *(job.estimate for job in jobs)])


def launch(workspace: Workspace, plan: Plan) -> int:
    """Returns the study's id."""
    for run in plan.imported:
        store_run(workspace, run)
    study = studies.save(
        workspace, plan.study.model_dump(mode="json"), plan.pins.model_dump(mode="json"), plan.members, plan.jobs
    )
    ensure_scheduler(workspace)
    return study


def launch_beside(workspace: Workspace, plan: Plan) -> str:
    """For a study that the user has not named: it gets a number where it would take another's runs out of its table."""
    alike = [name for name in studies.names(workspace) if name.startswith(plan.study.name[:190])]
    name = free_name(plan.study.name, [other for other in alike if studies.left_out(workspace, other, plan.members)])
    launch(workspace, replace(plan, study=plan.study.changed(name=name)))
    return name
