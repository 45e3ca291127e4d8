"""Changing a stored study, and starting from one."""

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from evalcore.config.code import Code
from evalcore.config.references import Definition
from evalcore.config.run_type import run_type_of
from evalcore.config.study import OwnMetric, Study
from evalcore.config.sweep import cells
from evalcore.data.user.config import HUB
from evalcore.errors import EvalcoreError
from evalcore.planning.importing import store_run
from evalcore.planning.plan import Plan, make_plan
from evalcore.planning.user_code import add_missing_metrics
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.store import studies
from evalcore.store.pins import Pins, parsed, stored
from evalcore.store.workspace import Workspace
from evalcore.system.paths import expanded, is_allowed


def extend(workspace: Workspace, study: studies.Key | studies.Record, change: Callable[[Study], Study]) -> Plan:
    """Add to a stored study, and queue only what is added. A record must still be the study as it is.

    Its models and rows stay the very same, even if their sources have moved on.
    """
    seen = study if isinstance(study, studies.Record) else studies.record(workspace, study)
    former, pins = parsed(workspace, seen)
    plan = make_plan(workspace, change(former), pins)
    apply(workspace, seen, plan)
    return plan


def apply(workspace: Workspace, seen: studies.Record, plan: Plan) -> None:
    for run in plan.imported:
        store_run(workspace, run)
    spec, found = plan.study.model_dump(mode="json"), plan.pins.model_dump(mode="json")
    studies.amend(workspace, seen, spec, found, plan.members, plan.jobs)
    add_missing_metrics(workspace, seen.id)
    ensure_scheduler(workspace)


def _seeded(workspace: Workspace, seen: studies.Record) -> set[tuple[str, str]]:
    """The recipes and tasks that have a run for each seed. The others have one run, whatever the seeds are."""
    study, pins = parsed(workspace, seen)
    return {(cell.recipe, cell.task) for cell in cells(study, pins.tasks) if cell.run_type.has_run_per_seed}


def runs_per_seed(workspace: Workspace, seen: studies.Record) -> int:
    """How many runs one more seed trains. A run that two recipes share counts once."""
    seeded, seed = _seeded(workspace, seen), seen.spec["seeds"][0]
    runs = [run for run in studies.members(workspace, seen.id, results=False) if run.seed == seed and not run.role]
    return len({r.run for r in runs if (r.recipe, r.task) in seeded and not run_type_of(r.model).is_imported})


def remove_seeds(workspace: Workspace, seen: studies.Record, seeds: Collection[int]) -> None:
    """Their finished runs stay stored, and come back if the seeds do."""
    study, seeded = parsed(workspace, seen)[0], _seeded(workspace, seen)
    members = [
        run.member
        for run in studies.members(workspace, seen.id, results=False)
        if run.seed not in seeds or run.role or (run.recipe, run.task) not in seeded
    ]
    spec = study.changed(seeds=[seed for seed in study.seeds if seed not in seeds]).model_dump(mode="json")
    studies.amend(workspace, seen, spec, seen.pins, members, [])


def inherited(workspace: Workspace, origin: int, study: Study) -> Pins:
    """For a study that starts from a stored one: the rows and imported runs of each task whose files are not here.

    That is so after an import from another machine. A task whose files are here is read from them again.
    """
    former, pins = stored(workspace, origin)
    files: dict[str, list[str]] = {task: [] for task in former.tasks}
    for task in former.tasks:
        if task in former.data:
            files[task] += [path for path in former.data[task].files.values() if not path.startswith(HUB)]
        elif pins.data_dir:
            files[task].append(pins.data_dir)
    if pins.imported:
        for run in studies.members(workspace, origin):
            if run.result and run.result.run_type.is_imported:
                files[run.task] += run.result.provenance.files
    same = [task for task in study.tasks if task in files and study.data.get(task) == former.data.get(task)]
    tasks = [task for task in same if not all(map(is_here, files[task]))]
    return Pins(
        data={task: pins.data[task] for task in tasks},
        test_sets={task: pins.test_sets[task] for task in tasks if task in pins.test_sets},
        imported={key: run for key, run in pins.imported.items() if json.loads(key)[1] in tasks},
    )


def inherited_code(
    workspace: Workspace, origin: int | None, methods: Mapping[str, str | Definition], metrics: Mapping[str, OwnMetric]
) -> Pins:
    """For a form: the stored study's copy of the code whose file is not here. A file that is here is read again.

    An archive's code is always kept, and so refused, or the archive could choose a file here to be run.
    """
    found = Pins()
    if origin is not None:
        with suppress(studies.MissingStudyError):
            former, pins = stored(workspace, origin)
            same_methods = (name for name, reference in former.methods.items() if methods.get(name) == reference)
            same_metrics = (
                name
                for name in former.metrics.keys() & metrics.keys()
                if metrics[name].function == former.metrics[name].function
            )
            found.methods = {
                name: pins.methods[name] for name in same_methods if not _is_read_again(pins.methods[name])
            }
            found.metrics = {
                name: pins.metrics[name] for name in same_metrics if not _is_read_again(pins.metrics[name])
            }
    written_out = [name for name in methods if isinstance(methods[name], Definition) and name not in found.methods]
    written_out += [
        name for name in metrics if isinstance(metrics[name].function, Definition) and name not in found.metrics
    ]
    if written_out:
        raise EvalcoreError(f"The code of '{written_out[0]}' is written into the study file. Run that from a terminal.")
    return found


def _is_read_again(code: Code) -> bool:
    return code.trusted and not code.lines and is_here(code.file)


def is_here(path: str | Path) -> bool:
    return is_allowed(expanded(path)) and expanded(path).exists()
