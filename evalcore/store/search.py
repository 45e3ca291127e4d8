"""The state of studies that add runs by themselves, with `tune` or `settle`. The `steering` column marks them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from evalcore.store import studies
from evalcore.store.database import Connection, connect, select
from evalcore.store.workspace import Workspace

if TYPE_CHECKING:
    from evalcore.store.job import Job

_IS_DUE = """steering AND NOT EXISTS (SELECT 1 FROM members JOIN runs ON runs.id = run
    WHERE study = live_studies.id AND wanted AND status IN ('queued', 'running'))"""


def studies_due(workspace: Workspace) -> list[int]:
    """Return the studies whose runs have all ended, and that have not yet decided whether to add more."""
    return [row[0] for row in select(workspace, f"SELECT id FROM live_studies WHERE {_IS_DUE}")]


def searching_studies(workspace: Workspace) -> set[str]:
    return {row[0] for row in select(workspace, "SELECT name FROM live_studies WHERE steering")}


def search_state(workspace: Workspace, key: studies.StudyKey) -> tuple[bool, str]:
    """Return whether a study may still add runs, and the error that stopped it, if any."""
    with connect(workspace) as connection:
        row = studies.study_row(connection, key)
    return bool(row["steering"]), row["steering_error"]


def _is_still_due(connection: Connection, seen: studies.StudyRecord) -> bool:
    """Return whether a study is unchanged. It may have been cancelled or edited while its next step was planned."""
    query = f"SELECT 1 FROM live_studies WHERE id = ? AND name = ? AND launched = ? AND {_IS_DUE}"
    return bool(connection.execute(query, [seen.id, seen.name, seen.launched]).fetchone())


def advance(
    workspace: Workspace,
    seen: studies.StudyRecord,
    resolved: dict[str, Any],
    members: list[studies.Member],
    jobs: list[Job],
) -> None:
    with connect(workspace, write=True) as connection:
        if _is_still_due(connection, seen):
            studies.redefine(connection, seen.id, seen.spec, resolved, members, jobs)
            # Its definition has not changed, so the buttons on an open page stay valid.
            connection.execute("UPDATE studies SET launched = ? WHERE id = ?", [seen.launched, seen.id])


def finish(workspace: Workspace, seen: studies.StudyRecord, error: str = "") -> None:
    with connect(workspace, write=True) as connection:
        if _is_still_due(connection, seen):
            connection.execute("UPDATE studies SET steering = 0, steering_error = ? WHERE id = ?", [error, seen.id])
