"""Deleted studies and pre-trainings. They keep their rows and runs, and can be restored, until they are purged."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from evalcore.errors import EvalcoreError, unused_name
from evalcore.store import pretrainings, queue, studies
from evalcore.store.database import Connection, connect
from evalcore.store.workspace import Workspace

IN_NO_STUDY = "id NOT IN (SELECT run FROM members) AND id NOT IN (SELECT run FROM pretrainings)"
ONLY_IN_THE_TRASH = """id NOT IN (SELECT run FROM members JOIN live_studies ON live_studies.id = study)
    AND id NOT IN (SELECT run FROM live_pretrainings)"""


@dataclass(frozen=True)
class TrashItem:
    """A study or a pre-training, as it was when it was looked up."""

    table: Literal["studies", "pretrainings"]
    id: int
    name: str
    launched: float

    @property
    def noun(self) -> str:
        return "study" if self.table == "studies" else "pre-training"


def items(workspace: Workspace, deleted: bool = False) -> list[TrashItem]:
    """Return the studies and then the pre-trainings, each with the latest first."""
    with connect(workspace) as connection:
        rows = connection.execute(
            """SELECT 'studies' AS own, id, name, launched FROM studies WHERE (deleted NOTNULL) = :deleted
            UNION ALL SELECT 'pretrainings', id, name, launched FROM pretrainings WHERE (deleted NOTNULL) = :deleted
            ORDER BY own DESC, launched DESC""",
            {"deleted": deleted},
        )
        return [TrashItem(*row) for row in rows]


def find(workspace: Workspace, name: str) -> TrashItem:
    """Find a study by name, or else a pre-training."""
    for item in items(workspace):
        if item.name == name:
            return item
    raise studies.missing_study_error(name, studies.names(workspace) + list(pretrainings.load_all(workspace)))


def _runs_of(connection: Connection, item: TrashItem) -> list[str]:
    query = "SELECT run FROM members WHERE study = ?"
    if item.table == "pretrainings":
        query = "SELECT run FROM pretrainings WHERE id = ?"
    return [row[0] for row in connection.execute(query, [item.id])]


def _among(connection: Connection, run_ids: list[str], condition: str) -> list[str]:
    query = f"SELECT id FROM runs WHERE id IN (SELECT value FROM json_each(?)) AND {condition}"
    return [row[0] for row in connection.execute(query, [json.dumps(run_ids)])]


def users_of(connection: Connection, run_ids: Iterable[str], live: bool = False) -> dict[str, str]:
    """For each of these runs that a study or pre-training uses as its model, return that user's name."""
    prefix = "live_" if live else ""
    query = f"""SELECT name, json_extract(pins, '$.models') FROM {prefix}studies
        UNION ALL SELECT name, json_extract(spec, '$.source') FROM {prefix}pretrainings JOIN runs ON runs.id = run"""
    models = [(name, text) for name, text in connection.execute(query) if text]
    return {run: name for run in run_ids for name, text in models if run in text}


def move_to_trash(workspace: Workspace, item: TrashItem) -> None:
    """Move an item to the trash and cancel its unfinished runs. Raise if it has changed since it was looked up."""
    with connect(workspace, write=True) as connection:
        changed = connection.execute(
            f"UPDATE {item.table} SET deleted = ? WHERE id = ? AND name = ? AND launched = ? AND deleted ISNULL",
            [time.time(), item.id, item.name, item.launched],
        )
        if not changed.rowcount:
            raise studies.study_changed_error(item.name)
        run_ids = _runs_of(connection, item)
        users = users_of(connection, _among(connection, run_ids, ONLY_IN_THE_TRASH), live=True)
        if users:
            user = next(iter(users.values()))
            raise EvalcoreError(f"'{user}' starts from a model that '{item.name}' trained. Delete that one first.")
        if item.table == "studies":
            connection.execute("UPDATE members SET wanted = 0 WHERE study = ?", [item.id])
            connection.execute(f"{queue.STOP_SEARCH} AND id = ?", [item.id])
            queue.cancel_jobs_for_exports(connection, item.id)
        queue.cancel_unwanted(
            connection, run_ids if item.table == "studies" else _among(connection, run_ids, ONLY_IN_THE_TRASH)
        )


def restore(workspace: Workspace, item: TrashItem) -> str:
    """Restore an item and return its name, which gets a number if it has since been taken. Nothing is queued."""
    with connect(workspace, write=True) as connection:
        name = unused_name(item.name, [row[0] for row in connection.execute(f"SELECT name FROM live_{item.table}")])
        spec = "spec" if item.table == "studies" else "settings"
        changed = connection.execute(
            f"""UPDATE {item.table} SET deleted = NULL, name = :name, {spec} = json_set({spec}, '$.name', :name)
            WHERE id = :id AND deleted NOTNULL""",
            {"name": name, "id": item.id},
        )
        if not changed.rowcount:
            raise EvalcoreError(f"'{item.name}' has been restored already, or a clean-up has removed it.")
    return name


def purge(connection: Connection, item: TrashItem) -> list[str]:
    """Forget an item if it is still in the trash. Return its runs that nothing else uses."""
    run_ids = _runs_of(connection, item)
    connection.execute(f"DELETE FROM {item.table} WHERE id = ? AND deleted NOTNULL", [item.id])
    return _among(connection, run_ids, IN_NO_STUDY)
