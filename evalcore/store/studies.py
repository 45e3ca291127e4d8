"""Stored studies, and which runs belong to them."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from evalcore.errors import EvalcoreError, suggest_name
from evalcore.store import queue
from evalcore.store.database import Connection, connect, select
from evalcore.store.workspace import Workspace

if TYPE_CHECKING:  # these load pandas, which `evalcore --help` and `evalcore status` should not wait for
    from evalcore.runs.result import RunResult
    from evalcore.store.job import Job

StudyKey = str | int
"""A study's name, or its id, which survives a rename."""
Role = Literal["", "trial", "source"]
STATUSES = ("done", "running", "queued", "failed", "cancelled")
# A run that two studies share continues for the one that has not cancelled it.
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
    """Set if the run is not in the table: a trial of `tune`, or a source that other runs start from."""


@dataclass(frozen=True, kw_only=True)
class MemberState(Member):
    """A study's run, with its progress."""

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
        """Return the result of a run that is known to have finished."""
        assert self.result is not None
        return self.result


@dataclass(frozen=True)
class StudyRecord:
    id: int
    spec: dict[str, Any]
    resolved: dict[str, Any]
    launched: float
    """Changes whenever its definition does."""

    @property
    def name(self) -> str:
        return self.spec["name"]


class MissingStudyError(EvalcoreError):
    """The study does not exist, or has been deleted."""


def missing_study_error(name: str, known: Iterable[str]) -> MissingStudyError:
    return MissingStudyError(f"There is no study '{name}' in this workspace. {suggest_name(name, known)}")


def study_changed_error(name: str) -> EvalcoreError:
    return EvalcoreError(f"'{name}' has been changed or deleted since it was shown, so nothing was done. Look again.")


def save(
    workspace: Workspace, spec: dict[str, Any], resolved: dict[str, Any], members: list[Member], jobs: list[Job]
) -> int:
    """Store a study under its name, queue its missing runs, and return its id.

    An earlier version's runs stay stored.
    """
    with connect(workspace, write=True) as connection:
        queue.enqueue(connection, jobs)
        study = define(connection, spec, resolved, members)
        _start_search(connection, study)
        return study


def amend(
    workspace: Workspace,
    seen: StudyRecord,
    spec: dict[str, Any],
    resolved: dict[str, Any],
    members: list[Member],
    jobs: list[Job],
) -> None:
    """Change a study, if it is still as it was `seen`.

    Its existing runs keep their status, even cancelled or failed.
    """
    with connect(workspace, write=True) as connection:
        require_unchanged(connection, seen)
        redefine(connection, seen.id, spec, resolved, members, jobs)
        _start_search(connection, seen.id)


def redefine(
    connection: Connection,
    study: int,
    spec: dict[str, Any],
    resolved: dict[str, Any],
    members: list[Member],
    jobs: list[Job],
) -> None:
    former = dict(connection.execute("SELECT run, wanted FROM members WHERE study = ?", [study]).fetchall())
    queue.enqueue(connection, [job for job in jobs if job.id not in former])
    queue.add_evaluations(connection, [job for job in jobs if job.id in former])
    define(connection, spec, resolved, members)
    connection.executemany(
        "UPDATE members SET wanted = 0 WHERE run = ? AND study = ?",
        [(run, study) for run, wanted in former.items() if not wanted],
    )


def _start_search(connection: Connection, study: int) -> None:
    """If a study tunes or settles, mark it so that the scheduler plans its next runs when these have ended."""
    connection.execute(
        """UPDATE studies SET steering_error = '', steering = json_extract(spec, '$.settle') NOTNULL
        OR EXISTS (SELECT 1 FROM members WHERE study = studies.id AND role = 'trial') WHERE id = ?""",
        [study],
    )


def define(connection: Connection, spec: dict[str, Any], resolved: dict[str, Any], members: list[Member]) -> int:
    connection.execute(
        """INSERT INTO studies (name, spec, pins, launched) VALUES (?, ?, ?, ?) ON CONFLICT (name) WHERE deleted ISNULL
        DO UPDATE SET spec = excluded.spec, pins = excluded.pins, launched = excluded.launched""",
        [spec["name"], json.dumps(spec), json.dumps(resolved), time.time()],
    )
    study = study_row(connection, spec["name"])["id"]
    former = [row["run"] for row in connection.execute("SELECT run FROM members WHERE study = ?", [study])]
    connection.execute("DELETE FROM members WHERE study = ?", [study])
    connection.executemany(
        "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?)",
        [(study, i, *astuple(replace(m, point=json.dumps(m.point)))) for i, m in enumerate(members)],
    )
    # Running runs continue, so that an edit does not lose hours of training.
    queue.cancel_unwanted(connection, former, also_running=False)
    return study


def study_row(connection: Connection, key: StudyKey) -> Any:
    column = "id" if isinstance(key, int) else "name"
    row = connection.execute(f"SELECT * FROM live_studies WHERE {column} = ?", [key]).fetchone()
    if row:
        return row
    if isinstance(key, int):
        raise MissingStudyError("The study has been deleted.")
    raise missing_study_error(key, [row["name"] for row in connection.execute("SELECT name FROM live_studies")])


def require_free_name(connection: Connection, name: str) -> None:
    if connection.execute("SELECT 1 FROM live_studies WHERE name = ?", [name]).fetchone():
        raise EvalcoreError(f"There is a study '{name}' in this workspace already. Choose another name.")


def require_unchanged(connection: Connection, seen: StudyRecord) -> None:
    query = "SELECT 1 FROM live_studies WHERE id = ? AND name = ? AND launched = ?"
    if not connection.execute(query, [seen.id, seen.name, seen.launched]).fetchone():
        raise study_changed_error(seen.name)


def names(workspace: Workspace) -> list[str]:
    """Return the names of all studies, the latest launch first."""
    return [row["name"] for row in select(workspace, "SELECT name FROM live_studies ORDER BY launched DESC")]


def current_names(workspace: Workspace) -> dict[str, str]:
    """Map each former name of a study to its current name."""
    query = "SELECT former_names.name, live_studies.name FROM former_names JOIN live_studies ON id = study"
    return dict(select(workspace, query))


def specs(workspace: Workspace) -> list[dict[str, Any]]:
    """Return the definition of every study, the oldest first."""
    return [json.loads(row["spec"]) for row in select(workspace, "SELECT spec FROM live_studies ORDER BY id")]


def load_record(workspace: Workspace, key: StudyKey) -> StudyRecord:
    with connect(workspace) as connection:
        row = study_row(connection, key)
    return StudyRecord(row["id"], json.loads(row["spec"]), json.loads(row["pins"]), row["launched"])


def members(workspace: Workspace, key: StudyKey, results: bool = True) -> list[MemberState]:
    """Return a study's runs in the order of its table, with their state. `results` also parses their results."""
    from evalcore.runs.result import RunResult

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
    return [row["id"] for row in select(workspace, query, run_id)]


def change_stamp(workspace: Workspace, key: StudyKey) -> tuple[Any, ...]:
    """Return a value that changes whenever the study's definition, or the status or result of one of its runs, does."""
    with connect(workspace) as connection:
        study = study_row(connection, key)
        rows = connection.execute(
            f"""SELECT {_STATUS} AS shown, count(*), total(finished), total(members.position)
            FROM members JOIN runs ON runs.id = run WHERE study = ? GROUP BY shown""",
            [study["id"]],
        )
        return study["id"], study["name"], study["launched"], study["steering"], *map(tuple, rows)


def status_counts(workspace: Workspace) -> dict[str, dict[str, int]]:
    """Count each study's runs by status, the latest study first."""
    rows = select(
        workspace,
        f"""SELECT name, {_STATUS} AS shown, count(*) FROM live_studies JOIN members ON study = live_studies.id
        JOIN runs ON runs.id = run GROUP BY name, shown ORDER BY launched DESC""",
    )
    tally: dict[str, dict[str, int]] = {}
    for name, status, number in rows:
        tally.setdefault(name, dict.fromkeys(STATUSES, 0))[status] = number
    return tally


_CHOSEN = "study = :study AND (:runs = 'null' OR run IN (SELECT value FROM json_each(:runs)))"


def cancel(workspace: Workspace, key: StudyKey, run_ids: list[str] | None = None) -> int:
    """Cancel a study's unfinished runs, or these among them. Return how many there were."""
    with connect(workspace, write=True) as connection:
        study = study_row(connection, key)["id"]
        rows = connection.execute(
            f"""SELECT run FROM members JOIN runs ON runs.id = run
            WHERE {_CHOSEN} AND wanted AND status IN ('queued', 'running')""",
            {"study": study, "runs": json.dumps(run_ids)},
        ).fetchall()
        exports = 0
        if run_ids is None:
            connection.execute(f"{queue.STOP_SEARCH} AND id = ?", [study])
            exports = queue.cancel_jobs_for_exports(connection, study)
        run_ids = [row["run"] for row in rows]
        connection.executemany(
            "UPDATE members SET wanted = 0 WHERE study = ? AND run = ?", [(study, run) for run in run_ids]
        )
        queue.cancel_unwanted(connection, run_ids)
    return len(run_ids) + exports


def retry(workspace: Workspace, key: StudyKey, run_ids: list[str] | None = None) -> None:
    """Queue a study's failed and cancelled runs again, or these among them."""
    with connect(workspace, write=True) as connection:
        study = study_row(connection, key)["id"]
        query = """WITH RECURSIVE chain (run) AS (SELECT value FROM json_each(?)
            UNION SELECT needs FROM runs JOIN chain ON id = run WHERE needs NOTNULL) SELECT run FROM chain"""
        with_sources = run_ids and [row[0] for row in connection.execute(query, [json.dumps(run_ids)])]
        values = {"study": study, "runs": json.dumps(with_sources)}
        _start_search(connection, study)
        connection.execute(f"UPDATE members SET wanted = 1 WHERE {_CHOSEN}", values)
        connection.execute(
            f"""UPDATE runs SET status = 'queued', attempts = 0, halvings = 0, error = '', fraction = 0
            WHERE status IN ('failed', 'cancelled') AND id IN (SELECT run FROM members WHERE {_CHOSEN})""",
            values,
        )


def count_removed_runs(workspace: Workspace, key: StudyKey, kept: list[Member]) -> int:
    """Count the runs of a stored study that are not among `kept`."""
    return len({run.run for run in members(workspace, key, results=False)} - {member.run for member in kept})
