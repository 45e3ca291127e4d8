"""Find the stored runs whose result a later fix changes.

There is one rule: a run is outdated if its study, planned again today from the same inputs, would not have it. That
holds because a fix which changes a result also changes the id, through the rows or the spec. So a new fix needs no code
here. It only raises `RESULTS_VERSION`, and each older study is then planned again, once.
"""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from evalcore.analysis.runs import StudyRun, by_cell
from evalcore.config.run_details import ImportDetails
from evalcore.config.study import Study
from evalcore.config.training import Training
from evalcore.data.dataset import RESULTS_VERSION
from evalcore.errors import EvalcoreError
from evalcore.notes import Note
from evalcore.planning.importing import Importer
from evalcore.planning.replanning import are_unchanged, read_task_again, specs_today
from evalcore.results.unplanned_faults import unplanned_fault
from evalcore.runs.result import RunResult
from evalcore.runs.spec import RunSpec
from evalcore.store import queue
from evalcore.store.cache import CacheEntry
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.studies import StudyRecord
from evalcore.store.workspace import Workspace

_OF_THE_ROWS = {"data", "kind", "labels", "own", "positive", "by_characters"}


class _Outcome(BaseModel):
    outdated: dict[str, Note]


def outdated_runs(
    workspace: Workspace, record: StudyRecord, study: Study, resolved: ResolvedInputs, runs: list[StudyRun]
) -> dict[str, Note]:
    """Return why each outdated run is outdated, by run id."""
    outdated = {run.run: note for run in runs if (note := unplanned_fault(workspace, resolved, run))}
    imports = [run.result.details for run in runs if run.result and isinstance(run.result.details, ImportDetails)]
    if not is_from_before_a_fix(study, resolved) and all(one.reader_version >= RESULTS_VERSION for one in imports):
        return outdated
    versions = [RESULTS_VERSION, resolved.planner_version, *(data.reader_version for data in resolved.datasets)]
    entry = CacheEntry(workspace, _Outcome, versions, record.launched, record.spec, [run.run for run in runs])
    outcome = entry.read(max_age=math.inf)
    if outcome is None:
        with tempfile.TemporaryDirectory() as folder:
            outcome = _Outcome(outdated=dict(_compare(workspace, record, study, resolved, runs, Path(folder))))
        with suppress(OSError):
            entry.write(outcome)
    return outdated | outcome.outdated


def is_from_before_a_fix(study: Study, resolved: ResolvedInputs) -> bool:
    """A study that was extended since keeps the rows that an earlier evalcore read."""
    read = [data for task, data in resolved.data.items() if task in study.data and data.rows]
    read += [data for sets in resolved.evaluation_sets.values() for data in sets.values()]
    return min([resolved.planner_version, *(data.reader_version for data in read)]) < RESULTS_VERSION


def read_no_later_than(record: StudyRecord, resolved: ResolvedInputs, runs: Sequence[StudyRun]) -> float:
    """Return a time by which these runs' files had been read. Those of an archive are not on this machine at all."""
    if resolved.is_imported:
        return -math.inf
    return min([record.launched, *(run.finished for run in runs if run.finished)])


def _compare(
    workspace: Workspace, record: StudyRecord, study: Study, resolved: ResolvedInputs, runs: list[StudyRun], root: Path
) -> Iterator[tuple[str, Note]]:
    today = resolved.model_copy(deep=True)
    refused = set()
    for task in resolved.data:
        since = read_no_later_than(record, resolved, [run for run in runs if run.task == task])
        try:
            read_task_again(study, today, task, since, root)
        except EvalcoreError:
            # Damaged rows are reported by whatever needs them.
            refused |= {task} if all(data.is_intact() for data in resolved.datasets) else set()

    specs = specs_today(workspace, study, today)
    for of_cell in by_cell(runs).values():
        cell = of_cell[0].cell
        if cell.task in refused and cell.run_type.has_predictions:
            yield from ((run.run, Note.of("outdated_refused")) for run in of_cell)
        elif cell.run_type.is_imported:
            yield from _compare_imports(workspace, study, today, of_cell, read_no_later_than(record, resolved, of_cell))
        else:
            for run in of_cell:
                with suppress(EvalcoreError, ValueError):  # Its stored spec is damaged.
                    stored = queue.spec_of(workspace, run.run)
                    # Without its model, the cell cannot be planned. The rows can still be compared.
                    on_todays_rows = [stored.model_copy(update={"data": today.data_of(cell)})]
                    note = _difference(stored, specs.get((cell.recipe, cell.task), on_todays_rows))
                    if note:
                        yield run.run, note


def _difference(stored: RunSpec, planned: Sequence[RunSpec]) -> Note | None:
    """Say how a stored run differs from those that its cell has today, if it is not among them."""
    of_seed = {spec.id: spec for spec in planned if spec.seed == stored.seed}
    same = of_seed.get(stored.id)
    if same:
        has_its_sets = same.evaluation_sets.keys() <= stored.evaluation_sets.keys()
        return None if has_its_sets else Note.of("outdated_evaluation")
    if not of_seed:
        return Note.of("outdated_picks")

    then = stored.decisive
    now = min((spec.decisive for spec in of_seed.values()), key=lambda now: len(_differing(then, now)))
    parts = _differing(then, now)
    if _OF_THE_ROWS.intersection(parts):
        return Note.of("outdated_rows")
    if parts == ["start_from"]:
        return Note.of("outdated_parent")
    settings = [part for part in parts if part in Training.model_fields]
    return Note.of("outdated_settings", settings=settings) if settings else Note.of("outdated_run")


def _differing(then: dict, now: dict) -> list[str]:
    then = then | then["training"] | {"training": None}
    now = now | now["training"] | {"training": None}
    return [name for name in then | now if then.get(name) != now.get(name)]


def _compare_imports(
    workspace: Workspace, study: Study, today: ResolvedInputs, runs: list[StudyRun], since: float
) -> Iterator[tuple[str, Note]]:
    """An imported run's id also holds the training rows, so its scores are compared instead."""
    stored = {run.seed: result for run in runs if (result := queue.result_of(workspace, run.run))}
    files = {file for result in stored.values() for file in result.details_as(ImportDetails).files}
    if not are_unchanged(files, since):
        return
    importer = Importer(study, ResolvedInputs(), today.model_copy(update={"imported": {}}))
    try:
        members = importer.members(runs[0].cell)
    except EvalcoreError:
        yield from ((run.run, Note.of("outdated_refused")) for run in runs)
        return
    results = {run.id: run.result for run in importer.runs}
    now = {member.seed: results[member.run] for member in members}
    has_other_runs = not runs[0].run_type.has_predictions and now.keys() != stored.keys()
    for run in runs:
        if has_other_runs or run.seed not in now or not _have_same_scores(stored[run.seed], now[run.seed]):
            yield run.run, Note.of("outdated_scores")


def _have_same_scores(then: RunResult, now: RunResult) -> bool:
    if then.epoch_picked_on != now.epoch_picked_on or not then.splits.keys() <= now.splits.keys():
        return False
    return all(
        math.isclose(score, now.splits[name].metrics.get(metric, score), abs_tol=1e-6)
        for name, split in then.splits.items()
        for metric, score in split.metrics.items()
    )
