"""Stored studies, and which runs belong to them."""

import json
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from typing import Any, Literal

from evalcore.config.run import RunResult
from evalcore.errors import EvalcoreError, suggest
from evalcore.store import queue
from evalcore.store.database import Connection, connect
from evalcore.store.workspace import Workspace

Key = str | int
"""A study's name, or its id, which stays the same when it is renamed."""
Role = Literal["", "trial", "source"]
STATUSES = ("done", "running", "queued", "failed", "cancelled")
# A run that two studies share goes on for the one that has not cancelled it.
_STATUS = f"""CASE WHEN wanted OR status NOT IN ('queued', 'running') THEN {queue.SHOWN_STATUS}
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
    role: Role = ""
    """If it is not in the table: a trial of `tune`, or a run that others only start from."""


@dataclass(frozen=True, kw_only=True)
class MemberState(Member):
    """A study's run, with how far it has come."""

    status: queue.Status
    fraction: float
    phase: str
    device: str
    started: float | None
    finished: float | None
    error: str
    result: RunResult | None
    """None until the run has finished, and when results were not asked for."""

    @property
    def member(self) -> Member:
        return Member(self.recipe, self.sweep, self.point, self.model, self.task, self.seed, self.run, self.role)

    @property
    def final_result(self) -> RunResult:
        """The result of a run that is known to have finished."""
        assert self.result is not None
        return self.result


@dataclass(frozen=True)
class Record:
    id: int
    spec: dict[str, Any]
    pins: dict[str, Any]
    launched: float
    """Changes with every change of its definition."""

    @property
    def name(self) -> str:
        return self.spec["name"]


class MissingStudyError(EvalcoreError):
    """It has been deleted, or never was."""


def missing(name: str, known: Iterable[str]) -> MissingStudyError:
    return MissingStudyError(f"There is no study '{name}' in this workspace. {suggest(name, known)}")


def changed_meanwhile(name: str) -> EvalcoreError:
    return EvalcoreError(f"'{name}' has been changed or deleted since it was shown, so nothing was done. Look again.")


def save(
    workspace: Workspace, spec: dict[str, Any], pins: dict[str, Any], members: list[Member], jobs: list[queue.Job]
) -> int:
    """Store a study under its name, queue what it lacks, and return its id. An earlier version's runs stay stored."""
    with connect(workspace, write=True) as connection:
        queue.enqueue(connection, jobs)
        study = define(connection, spec, pins, members)
        _steer_on(connection, study)
        return study


def amend(
    workspace: Workspace,
    seen: Record,
    spec: dict[str, Any],
    pins: dict[str, Any],
    members: list[Member],
    jobs: list[queue.Job],
) -> None:
    """Change a study that is still as it was `seen`. The runs that it has stay as they are, cancelled or failed too."""
    with connect(workspace, write=True) as connection:
        need_unchanged(connection, seen)
        redefine(connection, seen.id, spec, pins, members, jobs)
        _steer_on(connection, seen.id)


def redefine(
    connection: Connection,
    study: int,
    spec: dict[str, Any],
    pins: dict[str, Any],
    members: list[Member],
    jobs: list[queue.Job],
) -> None:
    former = dict(connection.execute("SELECT run, wanted FROM members WHERE study = ?", [study]).fetchall())
    queue.enqueue(connection, [job for job in jobs if job.id not in former])
    define(connection, spec, pins, members)
    connection.executemany(
        "UPDATE members SET wanted = 0 WHERE run = ? AND study = ?",
        [(run, study) for run, wanted in former.items() if not wanted],
    )


def _steer_on(connection: Connection, study: int) -> None:
    """If it tunes or settles, the scheduler is to ask what comes next once its runs have ended."""
    connection.execute(
        """UPDATE studies SET steering_error = '', steering = json_extract(spec, '$.settle') NOTNULL
        OR EXISTS (SELECT 1 FROM members WHERE study = studies.id AND role = 'trial') WHERE id = ?""",
        [study],
    )


def define(connection: Connection, spec: dict[str, Any], pins: dict[str, Any], members: list[Member]) -> int:
    connection.execute(
        """INSERT INTO studies (name, spec, pins, launched) VALUES (?, ?, ?, ?) ON CONFLICT (name) WHERE deleted ISNULL
        DO UPDATE SET spec = excluded.spec, pins = excluded.pins, launched = excluded.launched""",
        [spec["name"], json.dumps(spec), json.dumps(pins), time.time()],
    )
    study = study_row(connection, spec["name"])["id"]
    former = [row["run"] for row in connection.execute("SELECT run FROM members WHERE study = ?", [study])]
    connection.execute("DELETE FROM members WHERE study = ?", [study])
    connection.executemany(
        "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?)",
        [(study, i, *astuple(replace(m, point=json.dumps(m.point)))) for i, m in enumerate(members)],
    )
    queue.cancel_unwanted(connection, former, also_running=False)  # hours of training are not lost to an edit
    return study


def study_row(connection: Connection, key: Key) -> Any:
    column = "id" if isinstance(key, int) else "name"
    if row := connection.execute(f"SELECT * FROM live_studies WHERE {column} = ?", [key]).fetchone():
        return row
    if isinstance(key, int):
        raise MissingStudyError("The study has been deleted.")
    raise missing(key, [row["name"] for row in connection.execute("SELECT name FROM live_studies")])


def need_free_name(connection: Connection, name: str) -> None:
    if connection.execute("SELECT 1 FROM live_studies WHERE name = ?", [name]).fetchone():
        raise EvalcoreError(f"There is a study '{name}' in this workspace already. Choose another name.")


def need_unchanged(connection: Connection, seen: Record) -> None:
    query = "SELECT 1 FROM live_studies WHERE id = ? AND name = ? AND launched = ?"
    if not connection.execute(query, [seen.id, seen.name, seen.launched]).fetchone():
        raise changed_meanwhile(seen.name)


def names(workspace: Workspace) -> list[str]:
    """The latest launch first."""
    with connect(workspace) as connection:
        return [row["name"] for row in connection.execute("SELECT name FROM live_studies ORDER BY launched DESC")]


def new_names(workspace: Workspace) -> dict[str, str]:
    """What each study is called now, by every name that it has had."""
    with connect(workspace) as connection:
        query = "SELECT former_names.name, live_studies.name FROM former_names JOIN live_studies ON id = study"
        return dict(connection.execute(query).fetchall())


def specs(workspace: Workspace) -> list[dict[str, Any]]:
    """Of every study, the oldest first."""
    with connect(workspace) as connection:
        return [json.loads(row["spec"]) for row in connection.execute("SELECT spec FROM live_studies ORDER BY id")]


def record(workspace: Workspace, key: Key) -> Record:
    with connect(workspace) as connection:
        row = study_row(connection, key)
    return Record(row["id"], json.loads(row["spec"]), json.loads(row["pins"]), row["launched"])


def members(workspace: Workspace, key: Key, results: bool = True) -> list[MemberState]:
    """A study's runs in the order of its table, each with its state and, if asked for, its parsed `result`."""
    with connect(workspace) as connection:
        rows = connection.execute(
            f"""SELECT recipe, sweep, point, model, task, seed, run, role, {_STATUS} AS status, fraction,
            CASE WHEN status = 'running' THEN phase ELSE '' END AS phase,
            device, started, finished, error, CASE WHEN ? THEN result END AS result
            FROM members JOIN runs ON runs.id = run WHERE study = ? ORDER BY members.position""",
            [results, study_row(connection, key)["id"]],
        ).fetchall()
    found = []
    for row in rows:
        result = row["result"] and RunResult.model_validate_json(row["result"])
        fields: dict[str, Any] = dict(row, point=json.loads(row["point"]), result=result)
        found.append(MemberState(**fields))
    return found


def with_user_metrics(workspace: Workspace, run_id: str) -> list[int]:
    """Return the studies that have this run, and a metric of the user's own."""
    query = """SELECT DISTINCT id FROM live_studies JOIN members ON study = id
        WHERE run = ? AND json_extract(pins, '$.metrics') != '{}'"""
    with connect(workspace) as connection:
        return [row["id"] for row in connection.execute(query, [run_id])]


def stamp(workspace: Workspace, key: Key) -> tuple[Any, ...]:
    """Changes whenever the study's definition does, or the status or result of one of its runs."""
    with connect(workspace) as connection:
        study = study_row(connection, key)
        rows = connection.execute(
            f"""SELECT {_STATUS} AS shown, count(*), total(finished), total(members.position)
            FROM members JOIN runs ON runs.id = run WHERE study = ? GROUP BY shown""",
            [study["id"]],
        )
        return study["id"], study["name"], study["launched"], study["steering"], *map(tuple, rows)


def counts(workspace: Workspace) -> dict[str, dict[str, int]]:
    """For each study, the latest first, how many of its runs have each status."""
    with connect(workspace) as connection:
        rows = connection.execute(
            f"""SELECT name, {_STATUS} AS shown, count(*) FROM live_studies JOIN members ON study = live_studies.id
            JOIN runs ON runs.id = run GROUP BY name, shown ORDER BY launched DESC"""
        ).fetchall()
    tally: dict[str, dict[str, int]] = {}
    for name, status, number in rows:
        tally.setdefault(name, dict.fromkeys(STATUSES, 0))[status] = number
    return tally


_CHOSEN = "study = :study AND (:runs = 'null' OR run IN (SELECT value FROM json_each(:runs)))"


def cancel(workspace: Workspace, key: Key, run_ids: list[str] | None = None) -> int:
    """Stop waiting for a study's unfinished runs, or for these among them. Returns how many they were."""
    with connect(workspace, write=True) as connection:
        study = study_row(connection, key)["id"]
        rows = connection.execute(
            f"""SELECT run FROM members JOIN runs ON runs.id = run
            WHERE {_CHOSEN} AND wanted AND status IN ('queued', 'running')""",
            {"study": study, "runs": json.dumps(run_ids)},
        ).fetchall()
        if run_ids is None:
            connection.execute(f"{queue.HALT} AND id = ?", [study])
        run_ids = [row["run"] for row in rows]
        connection.executemany(
            "UPDATE members SET wanted = 0 WHERE study = ? AND run = ?", [(study, run) for run in run_ids]
        )
        queue.cancel_unwanted(connection, run_ids)
    return len(run_ids)


def retry(workspace: Workspace, key: Key, run_ids: list[str] | None = None) -> None:
    """Queue a study's failed and cancelled runs again, or these among them."""
    with connect(workspace, write=True) as connection:
        study = study_row(connection, key)["id"]
        query = """WITH RECURSIVE chain (run) AS (SELECT value FROM json_each(?)
            UNION SELECT needs FROM runs JOIN chain ON id = run WHERE needs NOTNULL) SELECT run FROM chain"""
        with_sources = run_ids and [row[0] for row in connection.execute(query, [json.dumps(run_ids)])]
        values = {"study": study, "runs": json.dumps(with_sources)}
        _steer_on(connection, study)
        connection.execute(f"UPDATE members SET wanted = 1 WHERE {_CHOSEN}", values)
        connection.execute(
            f"""UPDATE runs SET status = 'queued', attempts = 0, halvings = 0, error = '', fraction = 0
            WHERE status IN ('failed', 'cancelled') AND id IN (SELECT run FROM members WHERE {_CHOSEN})""",
            values,
        )


def left_out(workspace: Workspace, key: Key, kept: list[Member]) -> int:
    """How many of a stored study's runs are not among these."""
    return len({run.run for run in members(workspace, key, results=False)} - {member.run for member in kept})
