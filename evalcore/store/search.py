"""Studies that add runs by themselves, with `tune` or `settle`. The database holds all that they have decided."""

from typing import Any

from evalcore.store import queue, studies
from evalcore.store.database import Connection, connect
from evalcore.store.workspace import Workspace

_IS_DUE = """steering AND NOT EXISTS (SELECT 1 FROM members JOIN runs ON runs.id = run
    WHERE study = live_studies.id AND wanted AND status IN ('queued', 'running'))"""


def due(workspace: Workspace) -> list[int]:
    """The studies whose runs have all ended, and that have yet to say whether more follow."""
    with connect(workspace) as connection:
        return [row[0] for row in connection.execute(f"SELECT id FROM live_studies WHERE {_IS_DUE}")]


def under_way(workspace: Workspace) -> set[str]:
    with connect(workspace) as connection:
        return {row[0] for row in connection.execute("SELECT name FROM live_studies WHERE steering")}


def state(workspace: Workspace, key: studies.Key) -> tuple[bool, str]:
    """Whether it may add runs, and the error that has stopped it, if any."""
    with connect(workspace) as connection:
        row = studies.study_row(connection, key)
    return bool(row["steering"]), row["steering_error"]


def _is_still_due(connection: Connection, seen: studies.Record) -> bool:
    """It may have been cancelled, retried, edited or deleted while its next step was worked out."""
    query = f"SELECT 1 FROM live_studies WHERE id = ? AND name = ? AND launched = ? AND {_IS_DUE}"
    return bool(connection.execute(query, [seen.id, seen.name, seen.launched]).fetchone())


def advance(
    workspace: Workspace,
    seen: studies.Record,
    pins: dict[str, Any],
    members: list[studies.Member],
    jobs: list[queue.Job],
) -> None:
    with connect(workspace, write=True) as connection:
        if _is_still_due(connection, seen):
            studies.redefine(connection, seen.id, seen.spec, pins, members, jobs)
            # Its definition is the same, so the buttons that showed it still stand for it.
            connection.execute("UPDATE studies SET launched = ? WHERE id = ?", [seen.launched, seen.id])


def finish(workspace: Workspace, seen: studies.Record, error: str = "") -> None:
    with connect(workspace, write=True) as connection:
        if _is_still_due(connection, seen):
            connection.execute("UPDATE studies SET steering = 0, steering_error = ? WHERE id = ?", [error, seen.id])
