"""Rename studies, report disk usage, and free disk space."""

import json
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evalcore.runs.files import RESULT_FILE, WEIGHTS_FOLDER
from evalcore.runs.result import RunResult
from evalcore.store import queue, studies, trash
from evalcore.store.database import Connection, connect
from evalcore.store.reserve import hold_reserve, release_reserve_if_full
from evalcore.store.resolved_inputs import parse_record
from evalcore.store.workspace import Workspace
from evalcore.system.disk import atomic_folder, link_file, remove_folder, size_in_bytes, temporary_name

FRESH_SECONDS = 3600
"""A file younger than this may belong to a launch or an import that has not reached the database yet."""
FORM_SECONDS = 30 * 24 * 3600
"""How long an untouched form is kept, with the uploads that it names."""


def rename_study(workspace: Workspace, key: studies.StudyKey, new_name: str) -> str:
    seen = studies.load_record(workspace, key)
    new_name = parse_record(workspace, seen)[0].changed(name=new_name).name
    if new_name == seen.name:
        return new_name
    with connect(workspace, write=True) as connection:
        studies.require_unchanged(connection, seen)
        studies.require_free_name(connection, new_name)
        connection.execute(
            "UPDATE studies SET name = :new, spec = json_set(spec, '$.name', :new) WHERE id = :id",
            {"new": new_name, "id": seen.id},
        )
        connection.execute("INSERT OR REPLACE INTO former_names VALUES (?, ?)", [seen.name, seen.id])
    return new_name


def runs_in_no_study(workspace: Workspace) -> set[str]:
    """Return the runs that edits have removed from every study."""
    with connect(workspace) as connection:
        return _unused_runs(connection)


def _unused_runs(connection: Connection) -> set[str]:
    return {
        row[0]
        for row in connection.execute(
            f"SELECT id FROM runs WHERE {trash.IN_NO_STUDY} AND status NOT IN ('queued', 'running')"
        )
    }


def purge(workspace: Workspace, deleted: Iterable[trash.TrashItem], run_ids: Iterable[str] = ()) -> int:
    """Permanently remove deleted items, and these runs if they are still unused. Return the number of runs removed."""
    with connect(workspace, write=True) as connection:
        unused = {run for item in deleted for run in trash.purge(connection, item)}
        unused |= _unused_runs(connection).intersection(run_ids)
        gone = sorted(unused - trash.users_of(connection, unused).keys())
        connection.execute("DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))", [json.dumps(gone)])
    _remove_files(workspace, gone)
    return len(gone)


def _files_of(workspace: Workspace, run_id: str) -> list[Path]:
    folders = [workspace.run_folder(run_id, has_weights) for has_weights in (False, True)]
    return [*folders, workspace.resumable(run_id), workspace.log(run_id)]


def _remove_files(workspace: Workspace, run_ids: list[str]) -> None:
    # Rename the folders under the write lock, so that a launch which queues one of them again cannot find it half
    # removed.
    aside = []
    with connect(workspace, write=True) as connection:
        known = {row[0] for row in connection.execute("SELECT id FROM runs")}
        for path in (path for run in set(run_ids) - known for path in _files_of(workspace, run) if path.exists()):
            aside.append(path.rename(temporary_name(path)))
    for path in aside:
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        remove_folder(path)
    else:
        path.unlink(missing_ok=True)


@dataclass(frozen=True)
class DiskUsage:
    """Disk usage in bytes."""

    kinds: dict[str, int]
    studies: dict[str, tuple[int, int]]
    """The size of each study's runs, and of their kept weights. A shared run counts for each of its studies."""
    free: int


LEFTOVERS = "Leftovers"
UNUSED = "Runs in no study"
WEIGHTS = "Kept weights"
DELETED = "Deleted, until a clean-up"


def disk_usage(workspace: Workspace) -> DiskUsage:
    with connect(workspace) as connection:
        runs = connection.execute(
            f"""SELECT id, kind, json_extract(result, '$.has_weights'), {trash.IN_NO_STUDY}, {trash.ONLY_IN_THE_TRASH}
            FROM runs"""
        ).fetchall()
        members = connection.execute(
            "SELECT DISTINCT name, run FROM live_studies JOIN members ON study = id"
        ).fetchall()
        leftovers = _leftovers(workspace, connection)
    kinds = dict.fromkeys(["Runs", WEIGHTS, "Pre-trained models", UNUSED, DELETED], 0)
    sizes = {}
    for run_id, kind, has_weights, is_unused, is_deleted in runs:
        folder = workspace.run_folder(run_id, bool(has_weights))
        whole, weights = sizes[run_id] = (
            size_in_bytes(folder),
            size_in_bytes(folder / WEIGHTS_FOLDER) if has_weights else 0,
        )
        if is_unused or is_deleted:
            kinds[UNUSED if is_unused else DELETED] += whole
        elif kind == "pretrain":
            kinds["Pre-trained models"] += whole
        else:
            kinds["Runs"] += whole - weights
            kinds[WEIGHTS] += weights
    left = {path: size_in_bytes(path) for path in leftovers}
    others = {
        "Data and uploads": [workspace.data, workspace.uploads, workspace.forms],
        "Saved states": [workspace.states, workspace.scratch],
        "Database and logs": [*workspace.root.glob(f"{workspace.database.name}*"), workspace.logs],
    }
    for kind, places in others.items():
        kinds[kind] = sum(map(size_in_bytes, places)) - sum(
            size for path, size in left.items() if path.parent in places
        )
    by_study: dict[str, tuple[int, int]] = {}
    for name, run_id in members:
        whole, weights = by_study.get(name, (0, 0))
        by_study[name] = (whole + sizes[run_id][0], weights + sizes[run_id][1])
    return DiskUsage(kinds | {LEFTOVERS: sum(left.values())}, by_study, shutil.disk_usage(workspace.root).free)


def _leftovers(workspace: Workspace, connection: Connection) -> list[Path]:
    """Find the files that no study, run or pre-training needs."""
    runs = dict(connection.execute("SELECT id, status FROM runs").fetchall())
    active = {run for run, status in runs.items() if status in ("queued", "running")}
    resumable = {row[0] for row in connection.execute(f"SELECT id FROM runs WHERE {queue.MAY_RESUME}")}
    query = """SELECT spec || pins FROM studies
        UNION ALL SELECT spec FROM runs WHERE status IN ('queued', 'running') OR kind = 'pretrain'
        OR json_extract(spec, '$.evaluation_sets') != '{}'"""
    forms = list(workspace.forms.glob("*.json"))
    found = [path for path in forms if time.time() - path.stat().st_mtime > FORM_SECONDS]
    named = "".join(row[0] for row in connection.execute(query))
    named += "".join(path.read_text(encoding="utf-8") for path in forms if path not in found)
    found += [path for path in workspace.states.glob("*") if path.stem not in resumable]
    found += [path for path in workspace.scratch.glob("*") if path.name.strip(".").partition(".")[0] not in active]
    found += [path for path in workspace.logs.glob("*") if path.stem not in runs and path.stem != "scheduler"]
    found += [workspace.frozen_states] if workspace.frozen_states.exists() else []
    doubtful = [path for folder in (workspace.data, workspace.uploads) for path in folder.glob("*")]
    doubtful = [path for path in doubtful if path.stem not in named]
    every_run = workspace.runs.glob("*")
    doubtful += [path for path in every_run if path.name.removesuffix("-weights") not in runs]
    return found + [path for path in doubtful if time.time() - path.stat().st_mtime > FRESH_SECONDS]


def clean_workspace(workspace: Workspace, unused_runs: bool = False) -> None:
    """Empty the trash and remove leftovers. With `unused_runs`, also remove the runs that are in no study."""
    release_reserve_if_full(workspace)
    purge(workspace, trash.items(workspace, deleted=True), runs_in_no_study(workspace) if unused_runs else ())
    remove_leftovers(workspace)
    hold_reserve(workspace)


def remove_leftovers(workspace: Workspace) -> None:
    with connect(workspace, write=True) as connection:
        aside = [path.rename(temporary_name(path)) for path in _leftovers(workspace, connection)]
    for path in aside:
        _remove(path)


def runs_with_removable_weights(workspace: Workspace, key: studies.StudyKey) -> set[str]:
    """Return a study's runs whose weights may be removed, because no other study keeps them or starts from them."""
    study = studies.load_record(workspace, key).id
    keeping = {run.run for run in studies.members(workspace, study) if run.result and run.result.has_weights}
    with connect(workspace) as connection:
        query = """SELECT run FROM members JOIN studies ON studies.id = study
            WHERE study != ? AND EXISTS (SELECT 1 FROM json_tree(spec) WHERE key = 'keep_weights' AND value)
            UNION SELECT needs FROM members JOIN runs ON runs.id = run WHERE needs NOTNULL"""
        return (
            keeping
            - {row[0] for row in connection.execute(query, [study])}
            - trash.users_of(connection, keeping).keys()
        )


def drop_weights(workspace: Workspace, key: studies.StudyKey, run_ids: set[str] | None = None) -> int:
    """Remove the weights of the runs that `runs_with_removable_weights` returns, or of these among them."""
    release_reserve_if_full(workspace)
    droppable = runs_with_removable_weights(workspace, key)
    if run_ids is not None:
        droppable &= run_ids
    for run_id in droppable:
        heavy, light = (workspace.run_folder(run_id, has_weights) for has_weights in (True, False))
        result = RunResult.model_validate_json((heavy / RESULT_FILE).read_bytes())
        result = result.model_copy(update={"has_weights": False})
        # The other files are linked and not copied, since the disk may be full.
        with atomic_folder(light) as copy:
            for path in heavy.glob("*.*"):
                if path.name != RESULT_FILE:
                    link_file(path, copy / path.name)
            (copy / RESULT_FILE).write_text(result.model_dump_json(indent=1), encoding="utf-8")
        with connect(workspace, write=True) as connection:
            connection.execute(
                """UPDATE runs SET result = ?, finished = ?,
                spec = json_set(spec, '$.training.keep_weights', json('false')) WHERE id = ?""",
                [result.model_dump_json(), time.time(), run_id],
            )
        remove_folder(heavy)
    return len(droppable)
