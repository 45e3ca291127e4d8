"""Plan a stored study again as today's code would, from the inputs that it had. This contacts no hub.

Nothing here knows of any one fix. `results/outdated.py` compares the outcome with the stored runs.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from evalcore.config.study import Study
from evalcore.config.sweep import training_files_of
from evalcore.data import sources
from evalcore.data.dataset import RESULTS_VERSION, Dataset
from evalcore.errors import EvalcoreError
from evalcore.planning.cell_runs import CellKey, CellRuns
from evalcore.planning.evaluation_sets import load_evaluation_set, without_training_rows
from evalcore.planning.plan import model_uses
from evalcore.planning.probing import describe_offline
from evalcore.runs.machine import Machine
from evalcore.runs.spec import RunSpec
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.system.devices import TYPICAL_GPU_FLOPS
from evalcore.system.paths import expand_home, is_allowed

_ANY_MACHINE = Machine(devices=["cuda"], flops=TYPICAL_GPU_FLOPS, threads=1, runs_per_device=1)
"""No id depends on the machine."""


def are_unchanged(files: Iterable[str], since: float) -> bool:
    """Return whether files are still as a study read them. An edit by the user is no fix, and outdates nothing."""
    paths = list(map(expand_home, files))
    return all(is_allowed(path) and path.exists() and path.stat().st_mtime <= since for path in paths)


def read_task_again(study: Study, inputs: ResolvedInputs, task: str, since: float, root: Path) -> None:
    """Replace a task's rows and sets in `inputs`, if an earlier evalcore read them.

    Files that are unchanged `since` are read again. Otherwise the stored rows go through all that follows the reading.
    """
    data = inputs.data[task]
    source = study.data.get(task)
    if source and data.rows and data.reader_version < RESULTS_VERSION:
        of_recipes = training_files_of(study, task)
        if not source.is_hub and are_unchanged([*source.files.values(), *of_recipes], since):
            data = _with_metric_of(data, sources.load_and_store_user_data(task, source, root, of_recipes))
        else:
            data = sources.prepare_stored_rows(data, source, root)
        inputs.data[task] = data

    copies = source.copies if source else None
    sets: dict[str, Dataset] = inputs.evaluation_sets.get(task, {})
    for name in [name for name, rows in sets.items() if rows.reader_version < RESULTS_VERSION]:
        settings = study.evaluate_on[task][name]
        if settings.perturb:
            del sets[name]  # A launch makes it again. That may run a user's code, which this must not.
        elif settings.file and are_unchanged([settings.file], since):
            sets[name] = load_evaluation_set(name, settings, data, None, copies)
        else:
            sets[name] = without_training_rows(sets[name], settings, data, copies)


def _with_metric_of(stored: Dataset, today: Dataset) -> Dataset:
    """A new default metric is no fix, so a stored study keeps showing its own."""
    if not today.task.is_skewed or stored.task.is_skewed or set(stored.task.metrics) != set(today.task.metrics):
        return today
    task = today.task.model_copy(update={"metrics": stored.task.metrics, "is_skewed": False})
    return today.model_copy(update={"task": task})


def specs_today(workspace: Workspace, study: Study, inputs: ResolvedInputs) -> Mapping[CellKey, list[RunSpec]]:
    """Return the runs of each cell that can be planned here. One whose model is not on this machine is left out."""
    try:
        cells = {(cell.recipe, cell.task): cell for cell in inputs.cells(study) if not cell.run_type.is_imported}
    except EvalcoreError:
        return {}
    uses = model_uses(cells, inputs)
    described = describe_offline(workspace, [use for _, use in uses])
    facts = {use.model: known.model for (_, use), known in zip(uses, described, strict=True) if known}
    texts = {
        (key, use.written.max_length): known.texts for (key, use), known in zip(uses, described, strict=True) if known
    }
    cell_runs = CellRuns(workspace, study, inputs, cells, facts, texts, _ANY_MACHINE, inputs.files)

    planned: dict[CellKey, list[str]] = {}

    def plan(key: CellKey) -> bool:
        source = cells[key].source
        if key not in planned and (source is None or plan(source)):
            with suppress(EvalcoreError, OSError, KeyError):
                planned[key] = [member.run for member in cell_runs.members(key)]
        return bool(planned.get(key))

    plannable = list(filter(plan, cells))
    specs = {job.id: job.spec for job in cell_runs.jobs if isinstance(job.spec, RunSpec)}
    return {key: [specs[run] for run in planned[key]] for key in plannable}
