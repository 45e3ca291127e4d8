"""Plan a study. Everything is checked before anything is queued."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalcore.config.cluster import Cluster
from evalcore.config.geometry_columns import SIMILARITY
from evalcore.config.model_facts import ModelFacts, TextFacts
from evalcore.config.protocol import GLUE
from evalcore.config.run_type import run_type_of
from evalcore.config.study import Study
from evalcore.config.sweep import Cell, expand_study, training_files_of
from evalcore.data import sources
from evalcore.data.catalogue import find_task
from evalcore.data.dataset import RESULTS_VERSION, Dataset
from evalcore.data.imported.score_names import score_task
from evalcore.data.optional_metrics import OPTIONAL_METRICS
from evalcore.data.submission import load_test_sets
from evalcore.errors import EvalcoreError, Message
from evalcore.executors.ray.address import cluster_devices
from evalcore.executors.slurm.commands import checked_options
from evalcore.notes import Note
from evalcore.planning.cell_runs import CellKey, CellRuns, refusal_prefix
from evalcore.planning.checkpoints import (
    require_allowed_model,
    resolve_model,
    resolve_tokenizer,
    with_patterns_expanded,
)
from evalcore.planning.evaluation_sets import load_evaluation_set
from evalcore.planning.given_settings import PlannedCell, check_settings_are_used, recipe_differences
from evalcore.planning.imported_runs import ImportedRun
from evalcore.planning.importing import Importer
from evalcore.planning.leaks import check_adapted_encoders, check_nothing_leaks
from evalcore.planning.own_training_rows import with_own_training_rows
from evalcore.planning.perturbed_sets import make_perturbed_set
from evalcore.planning.probing import ModelUse, Probed, probe
from evalcore.planning.stored_inputs import with_stored_inputs
from evalcore.planning.user_code import resolve_methods, resolve_metrics, try_code
from evalcore.runs.machine import Machine
from evalcore.runs.spec import RunSpec
from evalcore.store import queue, studies
from evalcore.store.job import Job
from evalcore.store.resolved_inputs import ResolvedInputs, load_stored_study, own_rows_key
from evalcore.store.workspace import Workspace
from evalcore.system.devices import TYPICAL_GPU_FLOPS
from evalcore.system.limits import linear_lanes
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
    later: int
    """How many more runs will follow once `tune` has picked."""
    notes: list[Note]
    """What the launch says, besides the notes of the data."""
    differences: dict[str, str]
    """For each row of the table: the settings in which it differs from another."""

    @property
    def specs(self) -> list[RunSpec]:
        return [job.spec for job in self.jobs if isinstance(job.spec, RunSpec)]


def data_folder(given: str | os.PathLike[str] | None) -> str | None:
    path = given or os.environ.get("EVALCORE_DATA_DIR")
    return str(expand_home(path).absolute()) if path else None


def make_plan(workspace: Workspace, study: Study, resolved: ResolvedInputs) -> Plan:
    """Check a study and list its runs. Models, data and code that are already `resolved` are reused."""
    workspace.require_writable()

    # 1. Turn the study's names into fixed code and rows. `inputs` grows with each stage, and is stored with the study.
    inputs = ResolvedInputs(
        data_dir=resolved.data_dir,
        lost_trials=resolved.lost_trials,
        planner_version=RESULTS_VERSION,
        is_imported=resolved.is_imported or bool(study.inputs_from),
    )
    inputs.seed_counts = resolved.seed_counts or _seeds_so_far(workspace, study)
    if study.inputs_from:
        resolved = with_stored_inputs(workspace, study, resolved)
    inputs.methods = resolve_methods(workspace, study.methods, resolved.methods)
    inputs.metrics = resolve_metrics(workspace, study, resolved.metrics)
    study = with_patterns_expanded(study).checked_against(inputs.method_infos)
    inputs.data = {task: _data(workspace, study, task, resolved) for task in study.trained_tasks}
    study = _with_wnli(workspace, study, inputs, resolved)
    inputs.evaluation_sets = {
        task: _evaluation_sets(workspace, study, task, inputs, resolved) for task in study.evaluate_on
    }
    _check_columns(study, inputs)

    # 2. Expand the sweeps into cells, and pin their models.
    cells = inputs.cells(study)
    cells_to_run = {(cell.recipe, cell.task): cell for cell in cells if not cell.run_type.is_imported}
    inputs.own_rows = _own_rows(study, cells, inputs, resolved)
    check_nothing_leaks(study, inputs, cells_to_run)
    _resolve_models(workspace, list(cells_to_run.values()), inputs, resolved)
    check_adapted_encoders(workspace, study, inputs, cells_to_run.values())

    # 3. Ask a process with torch about each model, about each task's texts under it, and about this machine.
    probed, text_facts = _probe_models(workspace, cells_to_run, inputs)
    cluster, machine = check_cluster(workspace, Cluster(resolved.ray, resolved.slurm), probed.machine)
    inputs.ray = cluster.ray
    inputs.slurm = cluster.slurm

    # 4. List each cell's runs. Those of an imported cell are read from its files here and now.
    cell_runs = CellRuns(workspace, study, inputs, cells_to_run, probed.facts, text_facts, machine, resolved.files)
    importer = Importer(study, resolved, inputs)
    members = []
    planned_cells = []
    for cell in cells:
        key = (cell.recipe, cell.task)
        members += cell_runs.members(key) if key in cells_to_run else importer.members(cell)
        planned_cells.append(PlannedCell(cell, cell_runs.training_of(key) if key in cells_to_run else cell.training))
    importer.check_all_found()

    # 5. Refuse what would be ignored, and try the user's code, which would otherwise fail in the night.
    unused_notes = check_settings_are_used(study, planned_cells)
    _check_sets_are_scored(inputs, cells, importer)
    _check_geometry_columns(
        study, planned_cells, {cell.model: probed.facts.get(inputs.checkpoint(cell)) for cell in cells_to_run.values()}
    )
    try_code(workspace, study, inputs, cell_runs.specs)
    inputs.earlier_looks = _earlier_looks(workspace, study, members)

    # 6. Sum up what the launch will show.
    jobs = cell_runs.jobs
    unfinished = queue.unfinished_jobs(workspace, jobs)
    notes = [*_text_notes(text_facts, inputs), *importer.notes, *cell_runs.notes, *unused_notes]
    for cell in (cell for cell in cells if any(cell.training_files)):
        notes += [note.about([cell.recipe]) for note in inputs.data_of(cell).notes if note.place == "recipe"]
    return Plan(
        study=study,
        resolved=inputs,
        members=members,
        jobs=jobs,
        imported=importer.runs,
        missing=len(unfinished),
        seconds=_start_seconds(unfinished)
        + _seconds([*unfinished, *cell_runs.later], machine) * queue.estimate_correction(workspace),
        machine=machine,
        later=len(cell_runs.later),
        notes=list(dict.fromkeys(notes)),
        differences=recipe_differences(planned_cells),
    )


def read_scored_data(workspace: Workspace, study: Study, known: ResolvedInputs) -> ResolvedInputs:
    """Read a study's tasks and evaluation sets, and nothing else. Its models need not exist yet."""
    inputs = ResolvedInputs(data={task: _data(workspace, study, task, known) for task in study.tasks})
    inputs.evaluation_sets = {
        task: _evaluation_sets(workspace, study, task, inputs, known) for task in study.evaluate_on
    }
    return inputs


def _probe_models(
    workspace: Workspace, cells: dict[CellKey, Cell], inputs: ResolvedInputs
) -> tuple[Probed, dict[tuple[CellKey, int | None], TextFacts]]:
    """Also return the facts about the texts, by cell and by the `max_length` that was written for it."""
    uses = model_uses(cells, inputs)
    if not uses:  # Linear models and imports need no torch, so nothing waits for it.
        return Probed({}, Machine(["cpu"], {}, runs_per_device=linear_lanes()), []), {}
    models = {use.model: cells[key].model for key, use in uses}
    probed = probe(workspace, models, [use for _, use in uses])
    return probed, {(key, use.written.max_length): texts for (key, use), texts in zip(uses, probed.texts, strict=True)}


def model_uses(cells: dict[CellKey, Cell], inputs: ResolvedInputs) -> list[tuple[CellKey, ModelUse]]:
    uses = []
    for key, cell in cells.items():
        if cell.run_type.uses_transformer:
            sets = inputs.evaluation_sets.get(cell.task, {})
            written = [point.written for point in cell.candidates or [cell]]
            prompt = cell.written.prompt
            if prompt:
                turns = range(len(prompt.templates))
                written = [cell.written.model_copy(update={"prompt": prompt.in_turn(turn)}) for turn in turns]
            for one in written:
                uses.append(
                    (key, ModelUse(inputs.checkpoint(cell), inputs.data_of(cell), one, refusal_prefix(cell), sets))
                )
    return uses


def _text_notes(text_facts: dict[tuple[CellKey, int | None], TextFacts], inputs: ResolvedInputs) -> Iterator[Note]:
    for ((_, task), _), texts in text_facts.items():
        if texts.special_tokens:
            yield Note.of("special_tokens", task=inputs.data[task].task.title, tokens=texts.special_tokens[:5])
        cuts = {task: (texts.cut_share, texts.max_length)}
        for name, share in texts.set_cut_shares.items():
            cuts[name] = (share, texts.set_lengths.get(name, texts.max_length))
        for name, (share, length) in cuts.items():
            if share:
                yield Note.of("long_rows", name=name, part=share, length=length)


def _check_sets_are_scored(inputs: ResolvedInputs, cells: list[Cell], importer: Importer) -> None:
    """Refuse an evaluation set whose column would stay empty."""
    for task, sets in inputs.evaluation_sets.items():
        of_task = [cell for cell in cells if cell.task == task]
        if any(cell.run_type.has_scores and not cell.run_type.is_imported for cell in of_task):
            continue
        imported_splits = {split for run in importer.runs for split in run.result.splits}
        may_have_files = any("{split}" in cell.model for cell in of_task)
        for name in sets:
            if not may_have_files or (importer.runs and name not in imported_splits):
                raise EvalcoreError(
                    Message(
                        "{evaluate_on}: no recipe could be scored on '{}'. That takes a model, or imported predictions "
                        "with a file for it, named through {{split}}.",
                        name,
                    )
                )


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
        return sources.load_and_store_user_data(task, study.data[task], workspace.data, training_files_of(study, task))
    if task in study.score_tasks:
        return sources.empty_dataset(score_task(task, study.score_columns[task]), workspace.data)
    if not any(run_type_of(model).has_predictions for model in study.models):
        return sources.empty_dataset(find_task(task).task, workspace.data)
    return sources.load_built_in_task(task, _folder(resolved), workspace.data)


def _own_rows(study: Study, cells: list[Cell], inputs: ResolvedInputs, resolved: ResolvedInputs) -> dict[str, Dataset]:
    own_rows = {}
    for task, files in dict.fromkeys((cell.task, cell.training_files) for cell in cells if any(cell.training_files)):
        key = own_rows_key(task, *files)
        known = resolved.own_rows.get(key) if inputs.data[task] == resolved.data.get(task) else None
        own_rows[key] = known or with_own_training_rows(inputs.data[task], study.data.get(task), *files)
    return own_rows


def _evaluation_sets(
    workspace: Workspace, study: Study, task: str, inputs: ResolvedInputs, resolved: ResolvedInputs
) -> dict[str, Dataset]:
    data = inputs.data[task]
    known = resolved.evaluation_sets.get(task, {}) if data == resolved.data.get(task) else {}
    copies = study.data[task].copies if task in study.data else None
    sets = {}
    for name, settings in study.evaluate_on[task].items():
        if name in known:
            sets[name] = known[name]
        elif settings.perturb:
            sets[name] = make_perturbed_set(workspace, name, settings, data, study.rules, inputs.is_imported)
        elif not settings.average:
            sets[name] = load_evaluation_set(name, settings, data, _folder(resolved), copies)
    return sets


def _check_columns(study: Study, inputs: ResolvedInputs) -> None:
    for task in study.data.keys() & set(study.tasks) if study.split == "validation" else ():
        if inputs.data[task].task.main_split == "test":
            raise EvalcoreError(
                Message("{split} is validation, and {} has only a test split. `{validation}: none` cuts one.", task)
            )
    for name in (name for name in study.columns if name in OPTIONAL_METRICS):
        metric = OPTIONAL_METRICS[name]
        if not any(metric.suits(inputs.data[task].task) for task in study.tasks):
            raise EvalcoreError(Message("{columns}: {} needs a task with {}.", name, metric.requirement))


def _check_geometry_columns(study: Study, planned: list[PlannedCell], facts: dict[str, ModelFacts | None]) -> None:
    """Refuse a column of geometry that would stay empty."""
    for name, column in {
        name: one for task in study.tasks for name, one in study.geometry_columns(task).items()
    }.items():
        measured = [one for one in planned if one.cell.run_type.has_scores and one.cell.run_type.uses_transformer]
        measured = [one for one in measured if one.training.measures_geometry]
        if column.measure == SIMILARITY:
            measured = [one for one in measured if one.training.trains]
        depths = [model.layers * (1 + model.is_encoder_decoder) for one in measured if (model := facts[one.cell.model])]
        if not depths:
            needs = "fine-tunes a transformer" if column.measure == SIMILARITY else "scores with a transformer"
            raise EvalcoreError(Message("{columns}: {} needs a recipe that {}.", name, needs))
        if (column.layer or 0) > max(depths):
            raise EvalcoreError(Message("{columns}: {} asks for a layer, and the last is {}.", name, max(depths)))


def _with_wnli(workspace: Workspace, study: Study, inputs: ResolvedInputs, resolved: ResolvedInputs) -> Study:
    """Add WNLI to a study that predicts all other GLUE test sets. No protocol has it, but the leaderboard requires it.

    It is trained like RTE, the nearest task in kind and size. Without its data, the study is left unchanged.
    """
    if "wnli" in study.tasks or not set(GLUE) <= set(study.tasks):
        return study
    if not set(GLUE) <= {cell.task for cell in expand_study(study, inputs.tasks) if cell.training.predict_test}:
        return study
    try:
        data = _data(workspace, study, "wnli", resolved)
        test_sets = load_test_sets("wnli", _folder(resolved), workspace.data)
    except EvalcoreError:
        return study
    inputs.data["wnli"] = data
    inputs.test_sets["wnli"] = test_sets

    def as_rte(per_task: dict[str, dict]) -> dict[str, dict]:
        return {"wnli": per_task["rte"]} | per_task if "rte" in per_task else per_task

    recipes = [recipe.model_dump() | {"per_task": as_rte(recipe.per_task)} for recipe in study.recipes]
    return study.changed(tasks=[*study.tasks, "wnli"], per_task=as_rte(study.per_task), recipes=recipes)


def _resolve_models(
    workspace: Workspace, run_here: list[Cell], inputs: ResolvedInputs, resolved: ResolvedInputs
) -> None:
    for cell in run_here:
        if cell.model not in inputs.models:
            inputs.models[cell.model] = resolved.models.get(cell.model) or resolve_model(workspace, cell.model)
        name = cell.written.tokenizer
        if name and name not in inputs.tokenizers:
            inputs.tokenizers[name] = resolved.tokenizers.get(name) or resolve_tokenizer(name)
        if cell.training.predict_test and cell.task not in inputs.test_sets:
            inputs.test_sets[cell.task] = resolved.test_sets.get(cell.task) or load_test_sets(
                cell.task, _folder(resolved), workspace.data
            )
    for source in inputs.sources:
        if source.local:
            require_allowed_model(Path(source.source))  # The path may have come in an archive.


def _start_seconds(jobs: list[Job]) -> float:
    """Return about how long a worker takes to import its libraries and to check its device."""
    return max((6 if job.needs_torch else 2 for job in jobs), default=0)


def _seconds(jobs: list[Job], machine: Machine) -> float:
    # The gain from sharing a GPU is not known until it is tried.
    side_by_side = sum(
        job.estimate / (machine.runs_per_device if job.is_small and not machine.gpus else 1) for job in jobs
    )
    return max([side_by_side / len(machine.devices), *(job.estimate for job in jobs)])


def check_cluster(workspace: Workspace, cluster: Cluster, local: Machine) -> tuple[Cluster, Machine]:
    """Check a cluster. Return it as it should be stored, and its devices for the time estimate."""
    if cluster.slurm:
        options = checked_options(workspace, cluster.slurm)
        cluster = Cluster(slurm=(options))
        name = options.cluster
        devices = (["cuda"] * options.gpus or ["cpu"]) * options.max_jobs
    elif cluster.ray:
        name = cluster.ray
        devices = cluster_devices(cluster.ray)
    else:
        return cluster, local
    cpu_flops = local.flops if local.devices[0] == "cpu" else dict.fromkeys(TYPICAL_GPU_FLOPS, 2e11)
    flops = TYPICAL_GPU_FLOPS if "cuda" in devices else cpu_flops
    return cluster, Machine(devices, flops, local.threads, cluster=name)
