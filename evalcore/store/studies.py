"""Stored studies, and which runs belong to them."""

import json
import time
from dataclasses import astuple, dataclass, replace
from typing import Any

from evalcore.errors import EvalcoreError, suggest
from evalcore.store import queue
from evalcore.store.database import Connection, connect
from evalcore.store.workspace import Workspace

STATUSES = ("done", "running", "queued", "failed", "cancelled")
# A run that two studies share goes on for the one that has not cancelled it.
_STATUS = """CASE WHEN wanted OR status NOT IN ('queued', 'running') THEN status
    WHEN result IS NULL THEN 'cancelled' ELSE 'done' END"""


@dataclass(frozen=True)
class Member:
    recipe: str
    sweep: str
    point: Any
    model: str
    task: str
    seed: int
    run: str


@dataclass(frozen=True)
class Record:
    spec: dict[str, Any]
    pins: dict[str, Any]
    launched: float


def save(
    workspace: Workspace, spec: dict[str, Any], pins: dict[str, Any], members: list[Member], jobs: list[queue.Job]
) -> None:
    """Store a study under its name, and queue what it lacks. Finished runs of an earlier version stay stored."""
    with connect(workspace, write=True) as connection:
        queue.enqueue(connection, jobs)
        define(connection, spec, pins, members)


def define(connection: Connection, spec: dict[str, Any], pins: dict[str, Any], members: list[Member]) -> None:
    connection.execute(
        """INSERT INTO studies (name, spec, pins, launched) VALUES (?, ?, ?, ?) ON CONFLICT (name)
        DO UPDATE SET spec = excluded.spec, pins = excluded.pins, launched = excluded.launched""",
        [spec["name"], json.dumps(spec), json.dumps(pins), time.time()],
    )
    study = _row(connection, spec["name"])["id"]
    former = [row["run"] for row in connection.execute("SELECT run FROM members WHERE study = ?", [study])]
    connection.execute("DELETE FROM members WHERE study = ?", [study])
    connection.executemany(
        "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1)",
        [(study, i, *astuple(replace(m, point=json.dumps(m.point)))) for i, m in enumerate(members)],
    )
    queue.cancel_unwanted(connection, former, also_running=False)  # hours of training are not lost to an edit


def _row(connection: Connection, name: str) -> Any:
    if row := connection.execute("SELECT * FROM studies WHERE name = ?", [name]).fetchone():
        return row
    known = [row["name"] for row in connection.execute("SELECT name FROM studies")]
    raise EvalcoreError(f"There is no study '{name}' in this workspace. {suggest(name, known)}")


def need_free_name(connection: Connection, name: str) -> None:
    if connection.execute("SELECT 1 FROM studies WHERE name = ?", [name]).fetchone():
        raise EvalcoreError(f"There is a study '{name}' in this workspace already. Choose another name.")


def names(workspace: Workspace) -> list[str]:
    """The latest launch first."""
    with connect(workspace) as connection:
        return [row["name"] for row in connection.execute("SELECT name FROM studies ORDER BY launched DESC")]


def record(workspace: Workspace, name: str) -> Record:
    with connect(workspace) as connection:
        row = _row(connection, name)
    return Record(json.loads(row["spec"]), json.loads(row["pins"]), row["launched"])


def members(workspace: Workspace, name: str, results: bool = True) -> list[dict[str, Any]]:
    """A study's runs in the order of its table, each with its state and, if asked for, its parsed `result`."""
    with connect(workspace) as connection:
        rows = connection.execute(
            f"""SELECT recipe, sweep, point, model, task, seed, run, {_STATUS} AS status, phase, fraction, device,
            started, finished, error, CASE WHEN ? THEN result END AS result
            FROM members JOIN runs ON runs.id = run WHERE study = ? ORDER BY members.position""",
            [results, _row(connection, name)["id"]],
        ).fetchall()
    return [{**row, "point": json.loads(row["point"]), "result": json.loads(row["result"] or "null")} for row in rows]


def stamp(workspace: Workspace, name: str) -> tuple[Any, ...]:
    """Changes whenever the study's definition does, or the status or result of one of its runs."""
    with connect(workspace) as connection:
        study = _row(connection, name)
        rows = connection.execute(
            f"""SELECT {_STATUS} AS shown, count(*), total(finished), total(members.position)
            FROM members JOIN runs ON runs.id = run WHERE study = ? GROUP BY shown""",
            [study["id"]],
        )
        return study["launched"], *map(tuple, rows)


def counts(workspace: Workspace) -> dict[str, dict[str, int]]:
    """For each study, the latest first, how many of its runs have each status."""
    with connect(workspace) as connection:
        rows = connection.execute(
            f"""SELECT name, {_STATUS} AS shown, count(*) FROM studies JOIN members ON study = studies.id
            JOIN runs ON runs.id = run GROUP BY name, shown ORDER BY launched DESC"""
        ).fetchall()
    tally: dict[str, dict[str, int]] = {}
    for name, status, number in rows:
        tally.setdefault(name, dict.fromkeys(STATUSES, 0))[status] = number
    return tally


def run_details(workspace: Workspace, run_id: str) -> dict[str, Any]:
    """A run's `spec`, its `result` if it has one, and the `curve` that it has reported while under way."""
    with connect(workspace) as connection:
        row = connection.execute("SELECT spec, result, curve FROM runs WHERE id = ?", [run_id]).fetchone()
    return {name: json.loads(text or "null") for name, text in dict(row).items()}


def cancel(workspace: Workspace, name: str, run_id: str | None = None) -> int:
    """Stop waiting for a study's unfinished runs, or for one of them. Returns how many they were."""
    with connect(workspace, write=True) as connection:
        study = _row(connection, name)["id"]
        rows = connection.execute(
            """SELECT run FROM members JOIN runs ON runs.id = run
            WHERE study = ? AND wanted AND status IN ('queued', 'running') AND run = coalesce(?, run)""",
            [study, run_id],
        ).fetchall()
        run_ids = [row["run"] for row in rows]
        connection.executemany(
            "UPDATE members SET wanted = 0 WHERE study = ? AND run = ?", [(study, run) for run in run_ids]
        )
        queue.cancel_unwanted(connection, run_ids)
    return len(run_ids)


def retry(workspace: Workspace, name: str, run_id: str | None = None) -> None:
    """Queue a study's failed and cancelled runs again, or one of them."""
    chosen = "study = :study AND run = coalesce(:run, run)"
    with connect(workspace, write=True) as connection:
        values = {"study": _row(connection, name)["id"], "run": run_id}
        connection.execute(f"UPDATE members SET wanted = 1 WHERE {chosen}", values)
        connection.execute(
            f"""UPDATE runs SET status = 'queued', attempts = 0, halvings = 0, error = '', fraction = 0
            WHERE status IN ('failed', 'cancelled') AND id IN (SELECT run FROM members WHERE {chosen})""",
            values,
        )


def left_out(workspace: Workspace, name: str, kept: list[Member]) -> int:
    """How many of a stored study's runs are not among these."""
    return len({run["run"] for run in members(workspace, name, results=False)} - {member.run for member in kept})
