"""From a study to queued runs. Everything is checked before anything is queued."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from evalcore.errors import EvalcoreError, free_name
from evalcore.jobs.checkpoints import allowed_model, resolve_in, resolve_tokenizer, with_patterns_expanded
from evalcore.jobs.cluster.address import cluster_machine
from evalcore.jobs.daemon import ensure_scheduler
from evalcore.jobs.estimate import run_seconds
from evalcore.jobs.importing import Imported, path_of, read_run, store_run
from evalcore.jobs.own_code import pin_methods, pin_metrics, try_code
from evalcore.jobs.probing import Machine, Use, probe
from evalcore.paths import expanded
from evalcore.spec.checkpoint import ModelFacts
from evalcore.spec.run import RunSpec
from evalcore.spec.study import IMPORTED, Study
from evalcore.spec.sweep import Cell, cells
from evalcore.store import queue, studies
from evalcore.store.pins import Pins
from evalcore.store.workspace import Workspace
from evalcore.tasks import sources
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


def data_folder(given: str | os.PathLike[str] | None) -> str | None:
    path = given or os.environ.get("EVALCORE_DATA_DIR")
    return str(expanded(path).absolute()) if path else None


def make_plan(workspace: Workspace, study: Study, pins: Pins) -> Plan:
    """Models, data and code that `pins` has are used as they are. The rest is looked up now."""
    folder = Path(pins.data_dir) if pins.data_dir else None
    found = Pins(data_dir=pins.data_dir, ray=pins.ray)
    found.methods, found.metrics = (
        pin_methods(workspace, study.methods, pins.methods),
        pin_metrics(workspace, study, pins.metrics),
    )
    study = with_patterns_expanded(study).checked_against(found.method_infos)
    for task in study.tasks:
        if task in pins.data:
            found.data[task] = pins.data[task]
        elif task in study.data:
            found.data[task] = sources.load_own_data(task, study.data[task], workspace.data)
        else:
            found.data[task] = sources.load(task, folder, workspace.data)
    all_cells = cells(study, found.tasks)
    run_here = [cell for cell in all_cells if not cell.model.startswith(IMPORTED)]
    for cell in run_here:
        if cell.model not in found.models:
            found.models[cell.model] = pins.models.get(cell.model) or resolve_in(workspace, cell.model)
        if (name := cell.written.tokenizer) and name not in found.tokenizers:
            found.tokenizers[name] = pins.tokenizers.get(name) or resolve_tokenizer(name)
        if cell.training.predict_test and cell.task not in found.test_sets:
            found.test_sets[cell.task] = pins.test_sets.get(cell.task) or load_test_sets(
                cell.task, folder, workspace.data
            )
    for source in found.sources:
        if source.local:
            allowed_model(Path(source.source))  # a pin may have come in an archive
    uses = [Use(found.checkpoint(cell), found.data[cell.task], cell.written, _refusal(cell)) for cell in run_here]
    probed = probe(workspace, {found.checkpoint(cell): cell.model for cell in run_here}, uses)
    machine = cluster_machine(pins.ray, probed.machine) if pins.ray else probed.machine
    spelt = {(cell.recipe, cell.task): tokens for cell, tokens in zip(run_here, probed.special_tokens, strict=True)}

    members, ranked, first_seeds = [], [], []
    imported: list[Imported] = []
    for cell in all_cells:
        if cell.model.startswith(IMPORTED):
            run_ids = _imported_runs(cell, pins, found, imported)
        else:
            facts = probed.facts[found.checkpoint(cell)]
            spec = _spec(cell, study, found, facts, keeps_special_tokens=bool(spelt[cell.recipe, cell.task]))
            first_seeds.append((cell.recipe, spec))
            by_seed = _jobs(spec, cell.seeds, run_seconds(spec, facts, machine), pins.ray)
            run_ids = {seed: job.id for seed, job in by_seed.items()}
            # Seed by seed, so that the table fills evenly; within a seed by model, so that weights are loaded once.
            place = (list(found.models).index(cell.model), study.tasks.index(cell.task))
            ranked += [((turn, *place), job) for turn, job in enumerate(by_seed.values())]
        members += [
            studies.Member(cell.recipe, cell.sweep, cell.point, cell.model, cell.task, *run) for run in run_ids.items()
        ]
    having_runs = {member.recipe for member in members}
    if lacking := [cell for cell in all_cells if cell.recipe not in having_runs]:
        cell = lacking[0]
        example = path_of(cell, cell.seeds[0], found.data[cell.task].task.main_split)
        raise EvalcoreError(f"'{cell.recipe}' has no file of predictions. Looked for {example}, among others.")
    try_code(workspace, study, found, first_seeds)
    jobs: dict[str, queue.Job] = {}
    for _, job in sorted(ranked, key=lambda pair: pair[0]):
        if job.id not in jobs or job.keeps_weights:
            jobs[job.id] = job

    to_do = queue.missing(workspace, list(jobs.values()))
    # What a card gains by being shared is not known before it is tried.
    side_by_side = sum(
        job.estimate / (machine.lanes if job.spec["small"] and not machine.cards else 1) for job in to_do
    )
    seconds = max([side_by_side / len(machine.devices), *(job.estimate for job in to_do)]) * queue.pace(workspace)
    special_tokens = {task: tokens for (_, task), tokens in spelt.items() if tokens}
    return Plan(study, found, members, list(jobs.values()), imported, len(to_do), seconds, machine, special_tokens)


def _refusal(cell: Cell) -> str:
    return f"Cannot use the model '{cell.model}' in '{cell.recipe}'"


def _spec(cell: Cell, study: Study, pins: Pins, facts: ModelFacts, keeps_special_tokens: bool) -> RunSpec:
    """Of its first seed."""
    data = pins.data[cell.task]
    try:
        training = facts.fit(data.task, cell.written)
    except EvalcoreError as error:
        raise EvalcoreError(f"{_refusal(cell)}: {error}") from error
    methods = {name: pins.methods[name] for name in training.methods if name in pins.methods}
    for name, code in methods.items():
        given = training.methods[name]
        if lacking := [key for key, setting in code.info.settings.items() if setting.is_required and key not in given]:
            raise EvalcoreError(f"'{cell.recipe}' needs a value for {name}.{lacking[0]}, which has no default.")
        training = training.model_copy(update={name: code.info.checked(name, given)})
    return RunSpec(
        model=pins.checkpoint(cell),
        data=data,
        training=training,
        seed=cell.seeds[0],
        test_sets=pins.test_sets[cell.task] if training.predict_test else None,
        small=facts.is_small_run(data.task, training),
        memory=facts.run_memory(data.task, training),
        methods=methods,
        metrics={name: pins.metrics[name] for name in study.metrics_of(cell.task)},
        replaces_stock_class=facts.replaces_stock_class,
        keeps_special_tokens=keeps_special_tokens,
    )


def _jobs(first: RunSpec, seeds: tuple[int, ...], seconds: float, cluster: str) -> dict[int, queue.Job]:
    specs = [first.model_copy(update={"seed": seed}) for seed in seeds]
    return {spec.seed: queue.Job(spec.id, "task", spec.model_dump(mode="json"), seconds, cluster) for spec in specs}


def _imported_runs(cell: Cell, known: Pins, found: Pins, newly_read: list[Imported]) -> dict[int, str]:
    """The run of each seed that has a file. A seed without one shows as missing in the table."""
    if "{task}" not in cell.model and len(found.data) > 1:
        raise EvalcoreError(f"The predictions of '{cell.recipe}' need {{task}} in their path: one file is one task.")
    run_ids = {}
    for seed in cell.seeds:
        key = json.dumps([cell.model, cell.task, seed, cell.training.max_eval_rows])
        if key in known.imported:
            run_ids[seed] = found.imported[key] = known.imported[key]
        elif run := read_run(cell, seed, found.data[cell.task]):
            run_ids[seed] = found.imported[key] = run.id
            newly_read.append(run)
    return run_ids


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
