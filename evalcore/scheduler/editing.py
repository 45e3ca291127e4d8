"""Change a stored study, or start a new one from it."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from evalcore.config.references import ExtractedSource
from evalcore.config.run_details import ImportDetails
from evalcore.config.study import Study, UserMetric
from evalcore.config.sweep import Cell, expand_study, training_files_of
from evalcore.data.user.config import HUB
from evalcore.errors import EvalcoreError
from evalcore.planning.importing import store_run
from evalcore.planning.plan import Plan, make_plan
from evalcore.planning.stored_inputs import unchanged_evaluation_sets
from evalcore.planning.user_code import add_missing_metrics
from evalcore.runs.code import CopiedCode
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.store import studies
from evalcore.store.resolved_inputs import ResolvedInputs, load_stored_study, parse_record
from evalcore.store.trust import trust_code
from evalcore.store.workspace import Workspace
from evalcore.system.paths import expand_home, is_allowed


def extend_study(
    workspace: Workspace, study: studies.StudyKey | studies.StudyRecord, change: Callable[[Study], Study]
) -> Plan:
    """Add to a stored study, and queue only the new runs. If `study` is a record, it must still be current.

    Its models and rows stay the same, even if their sources have changed since.
    """
    seen = study if isinstance(study, studies.StudyRecord) else studies.load_record(workspace, study)
    former, resolved = parse_record(workspace, seen)
    plan = make_plan(workspace, change(former), resolved)
    new_seeds = set(plan.study.seeds) - set(former.seeds)
    if new_seeds and not plan.later and not any(member.seed in new_seeds for member in plan.members):
        raise EvalcoreError(
            f"More seeds would add no run to '{former.name}'. No recipe there depends on a seed, or has files for them."
        )
    apply_plan(workspace, seen, plan)
    return plan


def apply_plan(workspace: Workspace, seen: studies.StudyRecord, plan: Plan) -> None:
    for run in plan.imported:
        store_run(workspace, run)
    spec = plan.study.model_dump(mode="json")
    found = plan.resolved.model_dump(mode="json")
    studies.amend(workspace, seen, spec, found, plan.members, plan.jobs)
    add_missing_metrics(workspace, seen.id)
    ensure_scheduler(workspace)


def can_take_more_seeds(cells: Iterable[Cell]) -> bool:
    return any(cell.is_seeded or "{seed}" in cell.model for cell in cells)


def can_take_more_sets(cells: Iterable[Cell]) -> bool:
    return any(
        cell.run_type.has_scores and (not cell.run_type.is_imported or "{split}" in cell.model) for cell in cells
    )


def trust_study(workspace: Workspace, seen: studies.StudyRecord) -> None:
    trust_code(workspace, seen)
    add_missing_metrics(workspace, seen.id)


def _seeded(workspace: Workspace, seen: studies.StudyRecord) -> set[tuple[str, str]]:
    """Return the recipes and tasks that have one run for each seed. The others have a single run."""
    study, resolved = parse_record(workspace, seen)
    cells = expand_study(study, resolved.tasks)
    return {(cell.recipe, cell.task) for cell in cells if cell.is_seeded or cell.run_type.has_run_per_seed}


def remove_seeds(workspace: Workspace, seen: studies.StudyRecord, seeds: Collection[int]) -> None:
    """Remove seeds from a study. Their finished runs stay stored, and come back if the seeds do."""
    study = parse_record(workspace, seen)[0]
    seeded = _seeded(workspace, seen)
    members = [
        run.member
        for run in studies.members(workspace, seen.id, results=False)
        if run.seed not in seeds
        or (run.recipe, run.task) not in seeded
        or (run.role and run.seed == study.seeds[0])  # Other seeds may share this parent.
    ]
    spec = study.changed(seeds=[seed for seed in study.seeds if seed not in seeds]).model_dump(mode="json")
    studies.amend(workspace, seen, spec, seen.resolved, members, [])


def inherited_inputs(workspace: Workspace, origin: int, study: Study) -> ResolvedInputs:
    """Return the stored rows and imported runs of each task whose files are not here, as after an import.

    A new study reuses them. A task whose files are here is read again.
    """
    former, resolved = load_stored_study(workspace, origin)
    files: dict[str, list[str]] = {task: [] for task in former.tasks}
    for task in former.tasks:
        files[task] += [file for file in training_files_of(former, task) if file in training_files_of(study, task)]
        if task in former.data:
            files[task] += [path for path in former.data[task].files.values() if not path.startswith(HUB)]
        elif resolved.data_dir:
            files[task].append(resolved.data_dir)
    if resolved.imported:
        for run in studies.members(workspace, origin):
            if run.result and isinstance(run.result.details, ImportDetails):
                files[run.task] += run.result.details.files
    same = [task for task in study.tasks if task in files and study.data.get(task) == former.data.get(task)]
    tasks = [task for task in same if not all(map(is_available, files[task]))]
    return ResolvedInputs(
        data={task: resolved.data[task] for task in tasks},
        own_rows=resolved.own_rows_of(tasks),
        test_sets={task: resolved.test_sets[task] for task in tasks if task in resolved.test_sets},
        evaluation_sets=unchanged_evaluation_sets(study, former, resolved, tasks),
        files={path: file for path, file in resolved.files.items() if not is_available(path)},
        is_imported=resolved.is_imported and bool(tasks),
        imported={key: run for key, run in resolved.imported.items() if json.loads(key)[1] in tasks},
    )


def inherited_code(
    workspace: Workspace,
    origin: int | None,
    methods: Mapping[str, str | ExtractedSource],
    metrics: Mapping[str, UserMetric],
) -> ResolvedInputs:
    """Return the stored code that a form reuses because its file is not here. A file that is here is read again.

    An archive's code is always reused. Otherwise an archive could choose a local file to be run.
    """
    found = ResolvedInputs()
    if origin is not None:
        with suppress(studies.MissingStudyError):
            former, resolved = load_stored_study(workspace, origin)
            same_methods = (name for name, reference in former.methods.items() if methods.get(name) == reference)
            same_metrics = (
                name
                for name in former.metrics.keys() & metrics.keys()
                if metrics[name].function == former.metrics[name].function
            )
            found.methods = {
                name: resolved.methods[name]
                for name in same_methods
                if not _is_read_again(resolved.methods[name], resolved)
            }
            found.metrics = {
                name: resolved.metrics[name]
                for name in same_metrics
                if not _is_read_again(resolved.metrics[name], resolved)
            }
    written_out = [name for name in methods if isinstance(methods[name], ExtractedSource) and name not in found.methods]
    written_out += [
        name for name in metrics if isinstance(metrics[name].function, ExtractedSource) and name not in found.metrics
    ]
    if written_out:
        raise EvalcoreError(f"The code of '{written_out[0]}' is written into the study file. Run that from a terminal.")
    return found


def require_own_perturbations(workspace: Workspace, origin: int | None, study: Study, known: ResolvedInputs) -> None:
    """A form runs no function that is written into a study file, or that an archive has named."""
    from_archive = []
    with suppress(studies.MissingStudyError):
        if origin is not None:
            former, resolved = load_stored_study(workspace, origin)
            from_archive = [
                one.perturb for sets in former.evaluate_on.values() for one in sets.values() if resolved.is_imported
            ]
    for task, sets in study.evaluate_on.items():
        for name, settings in sets.items():
            is_foreign = isinstance(settings.perturb, ExtractedSource) or settings.perturb in from_archive
            if settings.runs_code and is_foreign and name not in known.evaluation_sets.get(task, {}):
                raise EvalcoreError(f"The function of '{name}' came with the study's file. Run that from a terminal.")


def _is_read_again(code: CopiedCode, resolved: ResolvedInputs) -> bool:
    return code.trusted and not resolved.is_imported and not code.lines and is_available(code.file)


def is_available(path: str | Path) -> bool:
    return is_allowed(expand_home(path)) and expand_home(path).exists()
