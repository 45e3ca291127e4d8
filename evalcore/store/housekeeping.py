"""Renaming and deleting, and what takes disk space."""

import json
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evalcore.disk import discard, publish_folder, scratch_name, size_of
from evalcore.errors import EvalcoreError
from evalcore.spec.run import RESULT_FILE, WEIGHTS_FOLDER
from evalcore.store import pretrainings, queue, studies
from evalcore.store.database import Connection, connect
from evalcore.store.pins import stored
from evalcore.store.workspace import Workspace

FRESH_SECONDS = 3600
"""A file this young may belong to a launch or an import that has not reached the database yet."""
_IN_NO_STUDY = "id NOT IN (SELECT run FROM members) AND id NOT IN (SELECT run FROM pretrainings)"


def rename(workspace: Workspace, name: str, new_name: str) -> str:
    new_name = stored(workspace, name)[0].changed(name=new_name).name
    with connect(workspace, write=True) as connection:
        studies.need_free_name(connection, new_name)
        connection.execute(
            "UPDATE studies SET name = :new, spec = json_set(spec, '$.name', :new) WHERE name = :old",
            {"new": new_name, "old": name},
        )
    return new_name


def delete(workspace: Workspace, name: str) -> int:
    """Delete a study, or else a pre-training, with the runs that nothing else has. Returns how many those were."""
    is_study = name in studies.names(workspace) or name not in pretrainings.every(workspace)
    if is_study:
        own = [run["run"] for run in studies.members(workspace, name, results=False)]
    else:
        own = [pretrainings.find(workspace, name).run]
    with connect(workspace, write=True) as connection:
        connection.execute(f"DELETE FROM {'studies' if is_study else 'pretrainings'} WHERE name = ?", [name])
        queue.cancel_unwanted(connection, own)
        unused = {row[0] for row in connection.execute(f"SELECT id FROM runs WHERE {_IN_NO_STUDY}")}
        gone = sorted(unused.intersection(own))
        for user in _users_of(connection, gone).values():
            raise EvalcoreError(f"'{user}' starts from a model that '{name}' trained. Delete that one first.")
        _forget(connection, gone)
    _remove_files(workspace, gone)
    return len(gone)


def _users_of(connection: Connection, run_ids: Iterable[str]) -> dict[str, str]:
    """For those of these runs whose folder is some recipe's or pre-training's model, that one's name."""
    query = """SELECT name, json_extract(pins, '$.models') FROM studies
        UNION ALL SELECT name, json_extract(spec, '$.source') FROM pretrainings JOIN runs ON runs.id = run"""
    models = [(name, text) for name, text in connection.execute(query) if text]
    return {run: name for run in run_ids for name, text in models if run in text}


def _forget(connection: Connection, run_ids: list[str]) -> None:
    connection.execute("DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))", [json.dumps(run_ids)])


def _files_of(workspace: Workspace, run_id: str) -> list[Path]:
    folders = [workspace.run_folder(run_id, has_weights) for has_weights in (False, True)]
    return [*folders, workspace.resumable(run_id), workspace.log(run_id)]


def _remove_files(workspace: Workspace, run_ids: list[str]) -> None:
    # Moved aside under the write lock: a launch that queues one of them again must not find a folder about to go.
    aside = []
    with connect(workspace, write=True) as connection:
        known = {row[0] for row in connection.execute("SELECT id FROM runs")}
        for path in (path for run in set(run_ids) - known for path in _files_of(workspace, run) if path.exists()):
            aside.append(path.rename(scratch_name(path)))
    for path in aside:
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        discard(path)
    else:
        path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Usage:
    """In bytes."""

    kinds: dict[str, int]
    studies: dict[str, tuple[int, int]]
    """Each study's runs, and the kept weights among that. A shared run counts for each of its studies."""
    free: int


LEFTOVERS, UNUSED, WEIGHTS = "Leftovers", "Runs in no study", "Kept weights"


def usage(workspace: Workspace) -> Usage:
    with connect(workspace) as connection:
        runs = connection.execute(
            f"SELECT id, kind, json_extract(result, '$.has_weights'), {_IN_NO_STUDY} FROM runs"
        ).fetchall()
        members = connection.execute("SELECT DISTINCT name, run FROM studies JOIN members ON study = id").fetchall()
        leftovers = _leftovers(workspace, connection)
    kinds = dict.fromkeys(["Runs", WEIGHTS, "Pre-trained models", UNUSED], 0)
    sizes = {}
    for run_id, kind, has_weights, is_unused in runs:
        folder = workspace.run_folder(run_id, bool(has_weights))
        whole, weights = sizes[run_id] = size_of(folder), size_of(folder / WEIGHTS_FOLDER) if has_weights else 0
        if is_unused or kind == "pretrain":
            kinds[UNUSED if is_unused else "Pre-trained models"] += whole
        else:
            kinds["Runs"] += whole - weights
            kinds[WEIGHTS] += weights
    left = {path: size_of(path) for path in leftovers}
    others = {
        "Data and uploads": [workspace.data, workspace.uploads],
        "Saved states": [workspace.states, workspace.scratch],
        "Database and logs": [*workspace.root.glob(f"{workspace.database.name}*"), workspace.logs],
    }
    for kind, places in others.items():
        kinds[kind] = sum(map(size_of, places)) - sum(size for path, size in left.items() if path.parent in places)
    by_study: dict[str, tuple[int, int]] = {}
    for name, run_id in members:
        whole, weights = by_study.get(name, (0, 0))
        by_study[name] = (whole + sizes[run_id][0], weights + sizes[run_id][1])
    return Usage(kinds | {LEFTOVERS: sum(left.values())}, by_study, shutil.disk_usage(workspace.root).free)


def _leftovers(workspace: Workspace, connection: Connection) -> list[Path]:
    """What no study, run or pre-training has any use for."""
    runs = dict(connection.execute("SELECT id, status FROM runs").fetchall())
    active = {run for run, status in runs.items() if status in ("queued", "running")}
    resumable = {row[0] for row in connection.execute(f"SELECT id FROM runs WHERE {queue.MAY_RESUME}")}
    query = """SELECT spec || pins FROM studies
        UNION ALL SELECT spec FROM runs WHERE status IN ('queued', 'running') OR kind = 'pretrain'"""
    named = "".join(row[0] for row in connection.execute(query))
    found = [path for path in workspace.states.glob("*") if path.stem not in resumable]
    found += [path for path in workspace.scratch.glob("*") if path.name.strip(".").partition(".")[0] not in active]
    found += [path for path in workspace.logs.glob("*") if path.stem not in runs and path.stem != "scheduler"]
    doubtful = [path for folder in (workspace.data, workspace.uploads) for path in folder.glob("*")]
    doubtful = [path for path in doubtful if path.stem not in named]
    every_run = workspace.runs.glob("*")
    doubtful += [path for path in every_run if path.name.removesuffix("-weights") not in runs]
    return found + [path for path in doubtful if time.time() - path.stat().st_mtime > FRESH_SECONDS]


def clean(workspace: Workspace, unused_runs: bool = False) -> None:
    """Remove the leftovers, and perhaps the runs that an edit has taken out of every study."""
    if unused_runs:
        with connect(workspace, write=True) as connection:
            query = f"SELECT id FROM runs WHERE {_IN_NO_STUDY} AND status != 'running'"
            unused = {row[0] for row in connection.execute(query)}
            gone = sorted(unused - _users_of(connection, unused).keys())
            _forget(connection, gone)
        _remove_files(workspace, gone)
    with connect(workspace, write=True) as connection:
        aside = [path.rename(scratch_name(path)) for path in _leftovers(workspace, connection)]
    for path in aside:
        _remove(path)


def drop_weights(workspace: Workspace, name: str) -> int:
    """Remove the weights of a study's runs, but not those that another study keeps or starts from."""
    own = {run["run"] for run in studies.members(workspace, name) if (run["result"] or {}).get("has_weights")}
    with connect(workspace) as connection:
        query = """SELECT run FROM members JOIN studies ON studies.id = study
            WHERE name != ? AND EXISTS (SELECT 1 FROM json_tree(spec) WHERE key = 'keep_weights' AND value)"""
        own -= {row[0] for row in connection.execute(query, [name])} | _users_of(connection, own).keys()
    for run_id in own:
        heavy, light = (workspace.run_folder(run_id, has_weights) for has_weights in (True, False))
        copy = shutil.copytree(heavy, scratch_name(light), ignore=shutil.ignore_patterns(WEIGHTS_FOLDER))
        result = studies.run_details(workspace, run_id)["result"] | {"has_weights": False}
        (copy / RESULT_FILE).write_text(json.dumps(result, indent=1), encoding="utf-8")
        publish_folder(copy, light)
        with connect(workspace, write=True) as connection:
            connection.execute(
                """UPDATE runs SET result = ?, finished = ?,
                spec = json_set(spec, '$.training.keep_weights', json('false')) WHERE id = ?""",
                [json.dumps(result), time.time(), run_id],
            )
        discard(heavy)
    return len(own)
