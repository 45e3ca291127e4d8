"""The runs table as a queue."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from evalcore.store.database import Connection, connect
from evalcore.store.workspace import Workspace

MAX_ATTEMPTS = 5
"""How often in a row a run is started and lost, without saving any progress, before it counts as failed."""
MAX_HALVINGS = 7
WAITING = "waiting: "
"""Starts the phase of a run that a cluster has taken and not begun. It is shown as queued."""
SHOWN_STATUS = f"CASE WHEN status = 'running' AND phase LIKE '{WAITING}%' THEN 'queued' ELSE status END"

# A run that is repeated for its weights has a result already, and keeps it whatever becomes of the repeat.
_ENDED = "status = CASE WHEN result IS NULL THEN ? ELSE 'done' END"
HALT = "UPDATE studies SET steering = 0, steering_error = 'It was cancelled, and adds no more runs.' WHERE steering"
_NEEDED = """SELECT id, status, error, json_extract(result, '$.has_weights') AS has_weights FROM runs
    WHERE id IN (SELECT needs FROM runs INDEXED BY runs_needs WHERE status = 'queued' AND needs NOTNULL)"""


@dataclass(frozen=True)
class Job:
    id: str
    kind: str
    spec: dict[str, Any]
    estimate: float = 0
    """Seconds on one worker, before any correction by finished runs."""
    cluster: str = ""
    """The address of the Ray cluster that is to run it, or its Slurm options."""
    halvings: int = 0
    """How often it has run out of memory."""
    attempt: int = 1
    again: bool = False
    """Whether it has finished before, and its new files are to replace those."""

    @property
    def datasets(self) -> dict[str, dict[str, Any]]:
        return {name: self.spec[name] for name in ("data", "test_sets") if self.spec.get(name)}

    @property
    def frozen_folders(self) -> set[str]:
        """The fingerprints of its rows, its code, and the files that its settings name."""
        parts = [
            *self.datasets.values(),
            *self.spec.get("methods", {}).values(),
            *self.spec.get("metrics", {}).values(),
            *self.spec.get("files", {}).values(),
        ]
        return {part["fingerprint"] for part in parts}

    @property
    def keeps_weights(self) -> bool:
        return bool(self.spec.get("training", {}).get("keep_weights"))


def is_missing(connection: Connection, job: Job) -> bool:
    query = "SELECT json_extract(result, '$.has_weights') FROM runs WHERE id = ? AND result NOTNULL"
    stored = connection.execute(query, [job.id]).fetchone()
    return stored is None or (job.keeps_weights and not stored[0])


def missing(workspace: Workspace, jobs: list[Job]) -> list[Job]:
    with connect(workspace) as connection:
        return [job for job in jobs if is_missing(connection, job)]


def enqueue(connection: Connection, jobs: list[Job]) -> None:
    """Queue, in this order, the jobs that are neither done nor under way."""
    last = connection.execute("SELECT coalesce(max(position), 0) FROM runs").fetchone()[0]
    for position, job in enumerate(jobs, start=last + 1):
        if not is_missing(connection, job):
            continue
        active = connection.execute(
            """SELECT json_extract(spec, '$.training.keep_weights') FROM runs
            WHERE id = ? AND status IN ('queued', 'running')""",
            [job.id],
        ).fetchone()
        if active is None:
            connection.execute(
                """INSERT INTO runs (id, kind, status, position, estimate, spec, needs)
                VALUES (?, ?, 'queued', ?, ?, ?, ?)
                ON CONFLICT (id) DO UPDATE SET status = 'queued', position = excluded.position, spec = excluded.spec,
                    estimate = excluded.estimate, attempts = 0, halvings = 0, phase = '', fraction = 0, error = ''""",
                [job.id, job.kind, position, job.estimate, json.dumps(job.spec), job.spec.get("start_from")],
            )
        elif job.keeps_weights or not active[0]:
            connection.execute("UPDATE runs SET spec = ? WHERE id = ?", [json.dumps(job.spec), job.id])
        # The latest launch says where a run is to start. One that is under way stays where it is.
        connection.execute("UPDATE runs SET cluster = ? WHERE id = ?", [job.cluster, job.id])


def add(workspace: Workspace, job: Job) -> None:
    """One that belongs to no study."""
    with connect(workspace, write=True) as connection:
        enqueue(connection, [job])


def cancel_alone(workspace: Workspace, run_id: str) -> None:
    with connect(workspace, write=True) as connection:
        cancel_unwanted(connection, [run_id])


def state_of(workspace: Workspace, run_id: str) -> dict[str, Any] | None:
    with connect(workspace) as connection:
        row = connection.execute("SELECT status, phase, fraction, error FROM runs WHERE id = ?", [run_id]).fetchone()
    return row and dict(row)


def waiting_clusters(workspace: Workspace) -> list[str]:
    with connect(workspace) as connection:
        return [row[0] for row in connection.execute("SELECT DISTINCT cluster FROM runs WHERE status = 'queued'")]


def claim(workspace: Workspace, device_for: Callable[[Job], str | None], cluster: str = "") -> Job | None:
    """Take the next queued run, if there is a device for it. None overtakes it, or a large run might wait for ever.

    Only one that starts from another's weights is passed over, until those are there.
    """
    with connect(workspace, write=True) as connection:
        query = f"""SELECT * FROM runs WHERE status = 'queued' AND cluster = ?
            AND (needs ISNULL OR needs IN (SELECT id FROM ({_NEEDED}) WHERE status = 'done' AND has_weights))
            ORDER BY position LIMIT 1"""
        row = connection.execute(query, [cluster]).fetchone()
        if row is None or (device := device_for(_job(row))) is None:
            return None
        connection.execute(
            """UPDATE runs SET status = 'running', attempts = attempts + 1, device = ?, started = ?,
            phase = 'starting', fraction = 0, curve = '[]', measured_seconds = NULL, measured_share = 0 WHERE id = ?""",
            [device, time.time(), row["id"]],
        )
    return replace(_job(row), attempt=row["attempts"] + 1, again=bool(row["again"]))


def unblock(workspace: Workspace) -> None:
    """For runs that wait for weights which are not on their way: train those again, or fail for the same cause."""
    query = f"""SELECT * FROM ({_NEEDED})
        WHERE status IN ('failed', 'cancelled') OR status = 'done' AND NOT has_weights"""
    with connect(workspace, write=True) as connection:
        for source in connection.execute(query).fetchall():
            if source["status"] == "done" and not source["error"]:  # it came in an archive without them
                connection.execute(
                    """UPDATE runs SET status = 'queued', attempts = 0,
                    spec = json_set(spec, '$.training.keep_weights', json('true')) WHERE id = ?""",
                    [source["id"]],
                )
            else:
                cause = f"The run that it starts from did not finish. {source['error'] or 'It was cancelled.'}"
                connection.execute(
                    f"UPDATE runs SET {_ENDED}, error = ?, finished = ? WHERE status = 'queued' AND needs = ?",
                    ["failed", cause, time.time(), source["id"]],
                )


def _job(row: Any) -> Job:
    return Job(row["id"], row["kind"], json.loads(row["spec"]), row["estimate"], row["cluster"], row["halvings"])


def running(workspace: Workspace) -> list[Job]:
    with connect(workspace) as connection:
        return [_job(row) for row in connection.execute("SELECT * FROM runs WHERE status = 'running'")]


MAY_RESUME = """(status IN ('queued', 'running') OR kind = 'pretrain' AND status != 'done' OR status = 'cancelled'
    AND id IN (SELECT run FROM members JOIN studies ON studies.id = study WHERE deleted NOTNULL))"""
"""The runs whose saved state is still wanted. A pre-training's is until it is done, also after a stop or a failure,
and a deleted study's for as long as the deletion can be undone."""


def may_resume(workspace: Workspace, run_id: str) -> bool:
    with connect(workspace) as connection:
        return bool(connection.execute(f"SELECT 1 FROM runs WHERE id = ? AND {MAY_RESUME}", [run_id]).fetchone())


def status(workspace: Workspace, run_id: str) -> str | None:
    with connect(workspace) as connection:
        row = connection.execute("SELECT status FROM runs WHERE id = ?", [run_id]).fetchone()
    return row and row["status"]


def count(workspace: Workspace, *statuses: str) -> int:
    with connect(workspace) as connection:
        query = "SELECT count(*) FROM runs WHERE status IN (SELECT value FROM json_each(?))"
        return connection.execute(query, [json.dumps(statuses)]).fetchone()[0]


def has_work(workspace: Workspace) -> bool:
    """Runs to train, or a study that may add some."""
    query = """SELECT EXISTS (SELECT 1 FROM runs WHERE status IN ('queued', 'running'))
        OR EXISTS (SELECT 1 FROM live_studies WHERE steering)"""
    with connect(workspace) as connection:
        return bool(connection.execute(query).fetchone()[0])


def result_of(workspace: Workspace, run_id: str) -> dict[str, Any] | None:
    with connect(workspace) as connection:
        row = connection.execute("SELECT result FROM runs WHERE id = ?", [run_id]).fetchone()
    return row and json.loads(row["result"] or "null")


def record_progress(
    workspace: Workspace,
    run_id: str,
    phase: str,
    fraction: float,
    curve: list[Any],
    device: str,
    measured: tuple[float | None, float] = (None, 0),
) -> None:
    """`measured` is how long the whole run would take at the speed seen so far, and over what share that was seen."""
    with connect(workspace, write=True) as connection:
        connection.execute(
            """UPDATE runs SET phase = ?, fraction = ?, curve = ?, device = ?, measured_seconds = ?, measured_share = ?
            WHERE id = ? AND status = 'running'""",
            [phase, fraction, json.dumps(curve), device, *measured, run_id],
        )


def record_result(workspace: Workspace, run_id: str, result: dict[str, Any]) -> None:
    """Call this once the run's files are whole on the disk. It also counts after a cancel that came too late."""
    with connect(workspace, write=True) as connection:
        row = connection.execute("SELECT * FROM runs WHERE id = ?", [run_id]).fetchone()
        if row is None:  # its study was deleted in the last moment
            return
        # Another study may have asked for the weights while the run was under way.
        again = row["status"] != "cancelled" and _job(row).keeps_weights and not result.get("has_weights")
        connection.execute(
            """UPDATE runs SET status = ?, result = ?, finished = ?, phase = '', fraction = 0, error = '',
            curve = '[]', again = 0 WHERE id = ?""",
            ["queued" if again else "done", json.dumps(result), time.time(), run_id],
        )


def record_imported(workspace: Workspace, run_id: str, result: dict[str, Any]) -> None:
    with connect(workspace, write=True) as connection:
        connection.execute(
            """INSERT OR IGNORE INTO runs (id, kind, status, position, estimate, finished, result, spec)
            VALUES (?, 'imported', 'done', 0, 0, ?, ?, '{}')""",
            [run_id, time.time(), json.dumps(result)],
        )


def record_failure(workspace: Workspace, run_id: str, cause: str) -> None:
    with connect(workspace, write=True) as connection:
        _fail(connection, run_id, cause)


def _fail(connection: Connection, run_id: str, cause: str) -> None:
    connection.execute(
        f"UPDATE runs SET {_ENDED}, error = ?, finished = ? WHERE id = ? AND status = 'running'",
        ["failed", cause, time.time(), run_id],
    )


def record_loss(workspace: Workspace, run_id: str, cause: str, last_saved: float = 0) -> None:
    """The run goes back to its place in the queue, unless it has used up its attempts."""
    with connect(workspace, write=True) as connection:
        connection.execute("UPDATE runs SET attempts = 0 WHERE id = ? AND started < ?", [run_id, last_saved])
        connection.execute(
            "UPDATE runs SET status = 'queued', fraction = 0 WHERE id = ? AND status = 'running' AND attempts < ?",
            [run_id, MAX_ATTEMPTS],
        )
        _fail(connection, run_id, f"{cause} It was started {MAX_ATTEMPTS} times.")


_CAN_HALVE = f"""(halvings < {MAX_HALVINGS}
    AND 1 << halvings < max(coalesce(json_extract(spec, '$.training.batch_size'), 128), 8))"""


def requeue_crowded_out(workspace: Workspace, run_id: str) -> None:
    """Queue a run again with half the micro-batch. If even the smallest did not fit, it starts over with the whole."""
    with connect(workspace, write=True) as connection:
        connection.execute(
            f"""UPDATE runs SET status = 'queued', fraction = 0, attempts = attempts - 1,
            halvings = CASE WHEN {_CAN_HALVE} THEN halvings + 1 ELSE 0 END WHERE id = ? AND status = 'running'""",
            [run_id],
        )


def requeue_after_oom(workspace: Workspace, run_id: str, cause: str) -> None:
    """The run is queued again with micro-batches of half the size, while there is anything to halve."""
    with connect(workspace, write=True) as connection:
        connection.execute(
            f"""UPDATE runs SET status = 'queued', fraction = 0, attempts = attempts - 1, halvings = halvings + 1
            WHERE id = ? AND status = 'running' AND {_CAN_HALVE}""",
            [run_id],
        )
        advice = "Lower max_length, or take a smaller model or a larger device."
        _fail(connection, run_id, f"Out of memory, also with the smallest micro-batches. {advice} {cause}")


def put_back(workspace: Workspace, run_id: str) -> None:
    """Queue a run that was interrupted through no fault of its own."""
    with connect(workspace, write=True) as connection:
        connection.execute(
            """UPDATE runs SET status = 'queued', fraction = 0, attempts = attempts - 1
            WHERE id = ? AND status = 'running'""",
            [run_id],
        )


def cancel_unwanted(connection: Connection, run_ids: list[str], also_running: bool = True) -> None:
    """Cancel those of these runs that no study is waiting for."""
    connection.execute(
        f"""UPDATE runs SET {_ENDED} WHERE id IN (SELECT value FROM json_each(?))
        AND (status = 'queued' OR (status = 'running' AND ?))
        AND NOT EXISTS (SELECT 1 FROM members WHERE run = runs.id AND wanted)""",
        ["cancelled", json.dumps(run_ids), also_running],
    )


def cancel_all(workspace: Workspace) -> int:
    with connect(workspace, write=True) as connection:
        connection.execute(HALT)
        query = f"UPDATE runs SET {_ENDED} WHERE status IN ('queued', 'running')"
        return connection.execute(query, ["cancelled"]).rowcount


def backlog(workspace: Workspace) -> list[dict[str, Any]]:
    """Every run that is under way or waiting, in the order in which they will end."""
    with connect(workspace) as connection:
        rows = connection.execute(
            f"""SELECT id, {SHOWN_STATUS} AS shown, estimate, fraction, measured_seconds, measured_share FROM runs
            WHERE status IN ('queued', 'running') ORDER BY shown DESC, position"""
        )
        return [dict(row) for row in rows]


def pace(workspace: Workspace) -> float:
    """How many times its estimate a recent run has taken. Its own clock may have run on while the machine slept."""
    with connect(workspace) as connection:
        taken, estimated = connection.execute(
            """SELECT sum(min(seconds, coalesce(measured_seconds + 60, seconds))), sum(estimate)
            FROM (SELECT json_extract(result, '$.seconds') AS seconds, measured_seconds, estimate
            FROM runs WHERE status = 'done' AND kind = 'task' AND estimate > 0
            ORDER BY finished DESC LIMIT 20)"""
        ).fetchone()
    # Half a minute of agreement is assumed, so that a few very short runs do not rescale a long one.
    return ((taken or 0) + 30) / ((estimated or 0) + 30)


def finished(workspace: Workspace) -> dict[str, dict[str, Any]]:
    """The result of every run on a task that has one."""
    with connect(workspace) as connection:
        rows = connection.execute("SELECT id, result FROM runs WHERE kind != 'pretrain' AND result NOTNULL")
        return {row["id"]: json.loads(row["result"]) for row in rows}


def repeat(workspace: Workspace, run_id: str, cluster: str = "") -> None:
    """Queue a finished run again. Its scores stand until the new ones are there."""
    with connect(workspace, write=True) as connection:
        connection.execute(
            """UPDATE runs SET status = 'queued', attempts = 0, error = '', cluster = ?, again = 1
            WHERE id = ? AND status = 'done' AND kind = 'task'""",
            [cluster, run_id],
        )
        connection.execute(
            "UPDATE members SET wanted = 1 WHERE run = ? AND study IN (SELECT id FROM live_studies)", [run_id]
        )
