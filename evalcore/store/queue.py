"""The runs table, used as a queue.

One scheduler per workspace, which holds `scheduler.lock`, moves each run through these states:
1. `enqueue` adds it as queued. A run that is done or in progress is not added again.
2. `claim_next` marks it as running and counts an attempt, in one write transaction. That is the run's lease. It has
   no timer: it lasts as long as an executor of the living scheduler reports the run as active.
3. `record_result` marks it as done, after its files are complete on the disk.

A run can also lose its lease. If its worker dies or hangs, or a new scheduler finds it running with no executor,
`record_loss` queues it again, and it resumes from its saved state. Saving progress resets its attempts, so only a run
that dies five times without progress fails. If the device is at fault, `requeue` also refunds the attempt.

Most updates apply only while the status is still running. So a late event cannot undo a cancel.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, cast

from evalcore.errors import EvalcoreError, one_line
from evalcore.store.database import Connection, connect, select
from evalcore.store.workspace import Workspace, relocate_paths

if TYPE_CHECKING:  # these load pandas, which `evalcore --help` and `evalcore status` should not wait for
    from evalcore.pretraining.config import PretrainResult
    from evalcore.runs.context import Progress
    from evalcore.runs.result import RunResult
    from evalcore.runs.spec import RunSpec
    from evalcore.store.job import Job

Status = Literal["done", "running", "queued", "failed", "cancelled"]
MAX_ATTEMPTS = 5
"""How many times in a row a run may be lost without saving any progress before it fails."""
WAITING = "waiting: "
"""The prefix of the phase of a run that a cluster has accepted but not started. It is shown as queued."""
SHOWN_STATUS = f"CASE WHEN status = 'running' AND phase LIKE '{WAITING}%' THEN 'queued' ELSE status END"

# A run that is repeated for its weights already has a result. It stays done, whatever happens to the repeat.
_ENDED = "status = CASE WHEN result IS NULL THEN ? ELSE 'done' END"
STOP_SEARCH = (
    "UPDATE studies SET steering = 0, steering_error = 'It was cancelled, and adds no more runs.' WHERE steering"
)
_NEEDED = """SELECT id, status, error, json_extract(result, '$.has_weights') AS has_weights FROM runs
    WHERE id IN (SELECT needs FROM runs INDEXED BY runs_needs WHERE status = 'queued' AND needs NOTNULL)"""


@dataclass(frozen=True)
class JobState:
    status: Status
    phase: str
    fraction: float
    error: str

    @property
    def is_active(self) -> bool:
        return self.status in ("queued", "running")


@dataclass(frozen=True)
class UnfinishedJob:
    """What is known about how long a queued or running job still needs."""

    id: str
    status: Status
    estimate: float
    fraction: float
    measured_seconds: float | None
    measured_share: float


def needs_training(connection: Connection, job: Job) -> bool:
    """Return whether a job has no result yet, or lacks the weights or an evaluation that it asks for."""
    row = connection.execute("SELECT result FROM runs WHERE id = ? AND result NOTNULL", [job.id]).fetchone()
    if row is None:
        return True
    return _lacks(json.loads(row["result"]), job.keeps_weights, job.evaluation_keys)


def _lacks(result: dict[str, Any], keeps_weights: bool, evaluation_keys: Iterable[str]) -> bool:
    lacks_weights = keeps_weights and not result.get("has_weights")
    return lacks_weights or any(key not in result["splits"] for key in evaluation_keys)


def unfinished_jobs(workspace: Workspace, jobs: list[Job]) -> list[Job]:
    with connect(workspace) as connection:
        return [job for job in jobs if needs_training(connection, job)]


def enqueue(connection: Connection, jobs: list[Job]) -> None:
    """Queue the jobs that are neither done nor in progress, in this order.

    The queue is fair. A job's position is the time at which it would end if its launch had a worker to itself from now
    on. So launches share the workers equally, and a short one passes a long one.
    """
    from evalcore.runs.spec import RunSpec

    position = _queue_time(connection)
    for job in jobs:
        if not needs_training(connection, job):
            continue
        stored = connection.execute("SELECT status, spec, result, position FROM runs WHERE id = ?", [job.id]).fetchone()
        spec = _with_what_was_asked_before(job.spec, stored) if isinstance(job.spec, RunSpec) else job.spec
        if stored and stored["status"] in ("queued", "running"):
            connection.execute("UPDATE runs SET spec = ? WHERE id = ?", [spec.model_dump_json(), job.id])
            position = max(position, stored["position"])
        else:
            position += max(round(job.estimate), 1)
            kind = "task" if isinstance(spec, RunSpec) else "pretrain"
            needs = spec.start_from if isinstance(spec, RunSpec) else None
            connection.execute(
                """INSERT INTO runs (id, kind, status, position, estimate, spec, needs)
                VALUES (?, ?, 'queued', ?, ?, ?, ?)
                ON CONFLICT (id) DO UPDATE SET status = 'queued', position = excluded.position, spec = excluded.spec,
                    estimate = excluded.estimate, attempts = 0, halvings = 0, phase = '', fraction = 0, error = '',
                    again = result NOTNULL""",
                [job.id, kind, position, job.estimate, spec.model_dump_json(), needs],
            )
        # The latest launch decides where a run starts. One that is already running stays where it is.
        connection.execute("UPDATE runs SET cluster = ? WHERE id = ?", [job.cluster, job.id])


def _queue_time(connection: Connection) -> int:
    """Return how far the queue has come, in the seconds that positions count."""
    query = """SELECT coalesce(
        (SELECT max(position - estimate) FROM runs WHERE status = 'running'),
        (SELECT position - estimate FROM runs WHERE status = 'queued' ORDER BY position LIMIT 1),
        (SELECT max(position) FROM runs), 0)"""
    return round(connection.execute(query).fetchone()[0])


def add_evaluations(connection: Connection, jobs: list[Job]) -> None:
    """Like `enqueue`, for the runs that a study already has. One that has failed or was cancelled stays so."""
    for job in jobs:
        if not job.evaluation_keys:
            continue
        stored = connection.execute("SELECT status, spec, result FROM runs WHERE id = ?", [job.id]).fetchone()
        if stored["status"] in ("failed", "cancelled"):
            spec = _with_what_was_asked_before(cast("RunSpec", job.spec), stored)
            connection.execute("UPDATE runs SET spec = ? WHERE id = ?", [spec.model_dump_json(), job.id])
        elif not set(job.evaluation_keys) <= json.loads(stored["spec"]).get("evaluation_sets", {}).keys():
            enqueue(connection, [job])


def _with_what_was_asked_before(spec: RunSpec, stored: Any) -> RunSpec:
    """Studies share a run. So it keeps the weights and the evaluations that any launch has asked of it."""
    from evalcore.runs.spec import RunSpec

    if stored is None:
        return spec
    try:
        earlier = RunSpec.model_validate_json(stored["spec"])
    except ValueError:  # It is damaged, and this launch replaces it.
        return spec
    is_active = stored["status"] in ("queued", "running")
    has_weights = bool(stored["result"] and json.loads(stored["result"]).get("has_weights"))
    if has_weights or (is_active and earlier.training.keep_weights):
        spec = spec.with_settings(keep_weights=True)
    # A run that is being repeated on purpose must not take its earlier weights.
    may_use_weights = has_weights and (not is_active or earlier.trained_as)
    sets = earlier.evaluation_sets | spec.evaluation_sets
    return spec.model_copy(update={"evaluation_sets": sets, "trained_as": spec.id if may_use_weights else None})


def enqueue_standalone(workspace: Workspace, job: Job, made_for: str) -> None:
    """Queue a job that is in no table. It trains the weights of an export, from the run with the id `made_for`."""
    with connect(workspace, write=True) as connection:
        enqueue(connection, [job])
        connection.execute("UPDATE runs SET made_for = ? WHERE id = ?", [made_for, job.id])


def standalone_jobs(workspace: Workspace) -> list[tuple[str, Status]]:
    """Return the study and the status of each unfinished job for an export."""
    query = """SELECT min(live_studies.name), status FROM runs JOIN members ON run = made_for
        JOIN live_studies ON live_studies.id = study WHERE status IN ('queued', 'running') GROUP BY runs.id"""
    return [(name, status) for name, status in select(workspace, query)]


def cancel_jobs_for_exports(connection: Connection, study: int) -> int:
    """Cancel the jobs that train weights for exports of a study's runs."""
    query = f"""UPDATE runs SET {_ENDED} WHERE status IN ('queued', 'running')
        AND made_for IN (SELECT run FROM members WHERE study = ?)"""
    return connection.execute(query, ["cancelled", study]).rowcount


def cancel_standalone(workspace: Workspace, run_id: str) -> None:
    with connect(workspace, write=True) as connection:
        cancel_unwanted(connection, [run_id])


def state_of(workspace: Workspace, run_id: str) -> JobState | None:
    rows = select(workspace, "SELECT status, phase, fraction, error FROM runs WHERE id = ?", run_id)
    return JobState(*rows[0]) if rows else None


def waiting_clusters(workspace: Workspace) -> list[str]:
    return [row[0] for row in select(workspace, "SELECT DISTINCT cluster FROM runs WHERE status = 'queued'")]


def claim_next(workspace: Workspace, device_for: Callable[[Job], str | None], cluster: str = "") -> Job | None:
    """Take the next queued run, if there is a device for it.

    Later runs never overtake it, because a large run might then wait for ever. The only exception is a run that starts
    from another run's weights, which is skipped until they exist.
    """
    with connect(workspace, write=True) as connection:
        query = f"""SELECT * FROM runs WHERE status = 'queued' AND cluster = ?
            AND (needs ISNULL OR needs IN (SELECT id FROM ({_NEEDED}) WHERE status = 'done' AND has_weights))
            ORDER BY position, rowid LIMIT 1"""
        row = connection.execute(query, [cluster]).fetchone()
        if row is None:
            return None
        try:
            job = _job(workspace, row)
        except ValueError as error:
            cause = f"Its stored settings are damaged. Launch it again. {one_line(error)}"
            connection.execute(f"UPDATE runs SET {_ENDED}, error = ? WHERE id = ?", ["failed", cause, row["id"]])
            return None
        device = device_for(job)
        if device is None:
            return None
        connection.execute(
            """UPDATE runs SET status = 'running', attempts = attempts + 1, device = ?, started = ?,
            phase = 'starting', fraction = 0, curve = '[]', measured_seconds = NULL, measured_share = 0 WHERE id = ?""",
            [device, time.time(), row["id"]],
        )
    return job


def resolve_blocked_runs(workspace: Workspace) -> None:
    """Handle runs that wait for weights that are not coming. Train the source again, or fail them with its cause."""
    query = f"""SELECT * FROM ({_NEEDED})
        WHERE status IN ('failed', 'cancelled') OR status = 'done' AND NOT has_weights"""
    with connect(workspace, write=True) as connection:
        connection.execute(
            f"""UPDATE runs SET {_ENDED}, error = 'The run that it starts from has been removed.', finished = ?
            WHERE status = 'queued' AND needs NOTNULL AND needs NOT IN (SELECT id FROM runs)""",
            ["failed", time.time()],
        )
        for source in connection.execute(query).fetchall():
            if source["status"] == "done" and not source["error"]:  # It came in an archive without its weights.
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


def _job(workspace: Workspace, row: Any) -> Job:
    from evalcore.pretraining.config import PretrainSpec
    from evalcore.runs.spec import RunSpec
    from evalcore.store.job import Job

    spec_type = PretrainSpec if row["kind"] == "pretrain" else RunSpec
    spec = spec_type.model_validate(relocate_paths(workspace, json.loads(row["spec"])))
    return Job(
        row["id"], spec, row["estimate"], row["cluster"], row["halvings"], row["attempts"] + 1, bool(row["again"])
    )


def running_ids(workspace: Workspace) -> set[str]:
    return {row["id"] for row in select(workspace, "SELECT id FROM runs WHERE status = 'running'")}


MAY_RESUME = """(status IN ('queued', 'running') OR kind = 'pretrain' AND status != 'done' OR status = 'cancelled'
    AND id IN (SELECT run FROM members JOIN studies ON studies.id = study WHERE deleted NOTNULL))"""
"""The runs whose saved state must be kept.

A pre-training keeps it until it is done, even after a stop or a failure. A deleted study keeps it while in the trash.
"""


def may_resume(workspace: Workspace, run_id: str) -> bool:
    return bool(select(workspace, f"SELECT 1 FROM runs WHERE id = ? AND {MAY_RESUME}", run_id))


def count_runs(workspace: Workspace, *statuses: str) -> int:
    query = "SELECT count(*) FROM runs WHERE status IN (SELECT value FROM json_each(?))"
    return select(workspace, query, json.dumps(statuses))[0][0]


def has_work(workspace: Workspace) -> bool:
    """Return whether there are runs to train, or a study that may add some."""
    query = """SELECT EXISTS (SELECT 1 FROM runs WHERE status IN ('queued', 'running'))
        OR EXISTS (SELECT 1 FROM live_studies WHERE steering)"""
    return bool(select(workspace, query)[0][0])


def result_of(workspace: Workspace, run_id: str) -> RunResult | None:
    from evalcore.runs.result import RunResult

    rows = select(workspace, "SELECT result FROM runs WHERE id = ? AND result NOTNULL", run_id)
    return RunResult.model_validate_json(rows[0]["result"]) if rows else None


def spec_of(workspace: Workspace, run_id: str) -> RunSpec:
    """Return the spec of a run that is not imported."""
    from evalcore.runs.spec import RunSpec

    return RunSpec.model_validate_json(_column(workspace, run_id, "spec"))


def specs_with_sets_in_id(workspace: Workspace) -> list[RunSpec]:
    from evalcore.runs.spec import RunSpec

    query = """SELECT id, spec FROM runs WHERE kind = 'task' AND json_valid(spec)
        AND json_extract(spec, '$.evaluation_sets') != '{}' AND json_extract(spec, '$.sets_in_id') IS NOT '{}'"""
    specs = {row["id"]: RunSpec.model_validate_json(row["spec"]) for row in select(workspace, query)}
    return [spec for run_id, spec in specs.items() if spec.id == run_id]  # A job for an export has another id.


def live_curve(workspace: Workspace, run_id: str) -> list[dict[str, float]]:
    """Return the loss curve that a running run has reported so far."""
    return json.loads(_column(workspace, run_id, "curve"))


def _column(workspace: Workspace, run_id: str, name: Literal["spec", "curve"]) -> str:
    rows = select(workspace, f"SELECT {name} FROM runs WHERE id = ?", run_id)
    if not rows:
        raise EvalcoreError("That run has been removed.")
    return rows[0][0]


def record_progress(
    workspace: Workspace,
    run_id: str,
    progress: Progress,
    device: str,
    measured: tuple[float | None, float] = (None, 0),
) -> None:
    """Store a run's progress. `measured` is its projected seconds, and the share of the run that they rest on."""
    with connect(workspace, write=True) as connection:
        connection.execute(
            """UPDATE runs SET phase = ?, fraction = ?, curve = ?, device = ?, measured_seconds = ?, measured_share = ?
            WHERE id = ? AND status = 'running'""",
            [progress.phase, progress.fraction, json.dumps(progress.curve), device, *measured, run_id],
        )


def record_result(workspace: Workspace, run_id: str, result: RunResult | PretrainResult) -> None:
    """Mark a run as done, once its files are complete on the disk. This also applies if a cancel came too late."""
    from evalcore.runs.result import RunResult

    with connect(workspace, write=True) as connection:
        row = connection.execute("SELECT status, spec FROM runs WHERE id = ?", [run_id]).fetchone()
        if row is None:  # Its study was purged at the last moment.
            return
        # Another launch may have asked for the weights, or for more evaluations, while the run was in progress.
        again = False
        if isinstance(result, RunResult) and row["status"] != "cancelled":
            spec = json.loads(row["spec"])
            keeps_weights = spec.get("training", {}).get("keep_weights", False)
            again = _lacks(result.model_dump(), keeps_weights, spec.get("evaluation_sets", ()))
        connection.execute(
            """UPDATE runs SET status = ?, result = ?, finished = ?, phase = '', fraction = 0, error = '',
            curve = '[]', again = ? WHERE id = ?""",
            ["queued" if again else "done", result.model_dump_json(), time.time(), again, run_id],
        )
        if again and isinstance(result, RunResult) and result.has_weights:
            connection.execute("UPDATE runs SET spec = json_set(spec, '$.trained_as', id) WHERE id = ?", [run_id])


def record_imported(workspace: Workspace, run_id: str, result: RunResult) -> None:
    with connect(workspace, write=True) as connection:
        connection.execute(
            """INSERT OR IGNORE INTO runs (id, kind, status, position, estimate, finished, result, spec)
            VALUES (?, 'imported', 'done', 0, 0, ?, ?, '{}')""",
            [run_id, time.time(), result.model_dump_json()],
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
    """Put a lost run back at its place in the queue. Fail it if it has used up its attempts."""
    with connect(workspace, write=True) as connection:
        connection.execute("UPDATE runs SET attempts = 0 WHERE id = ? AND started < ?", [run_id, last_saved])
        connection.execute(
            "UPDATE runs SET status = 'queued', fraction = 0 WHERE id = ? AND status = 'running' AND attempts < ?",
            [run_id, MAX_ATTEMPTS],
        )
        _fail(connection, run_id, f"{cause} It was started {MAX_ATTEMPTS} times.")


def requeue_after_gpu_full(workspace: Workspace, run_id: str) -> None:
    """Queue a run again in less memory. If even the least did not fit, it goes back to how it began."""
    with connect(workspace, write=True) as connection:
        job = _running_job(workspace, connection, run_id)
        if job:
            _requeue_with_oom_count(connection, run_id, job.oom_count + 1 if job.can_use_less_memory else 0)


def requeue_after_oom(workspace: Workspace, run_id: str, cause: str) -> None:
    """Queue a run again in less memory. Fail it if it cannot do with less."""
    with connect(workspace, write=True) as connection:
        job = _running_job(workspace, connection, run_id)
        if job and job.can_use_less_memory:
            _requeue_with_oom_count(connection, run_id, job.oom_count + 1)
        elif job:
            _fail(connection, run_id, f"{job.final_oom_message} {cause}")


def _running_job(workspace: Workspace, connection: Connection, run_id: str) -> Job | None:
    row = connection.execute("SELECT * FROM runs WHERE id = ? AND status = 'running'", [run_id]).fetchone()
    return _job(workspace, row) if row else None


def _requeue_with_oom_count(connection: Connection, run_id: str, oom_count: int) -> None:
    """The column `halvings` holds the count. The attempt does not count."""
    connection.execute(
        "UPDATE runs SET status = 'queued', fraction = 0, attempts = attempts - 1, halvings = ? WHERE id = ?",
        [oom_count, run_id],
    )


def requeue(workspace: Workspace, run_id: str) -> None:
    """Queue a run again that was interrupted through no fault of its own. The attempt does not count."""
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
        connection.execute(STOP_SEARCH)
        query = f"UPDATE runs SET {_ENDED} WHERE status IN ('queued', 'running')"
        return connection.execute(query, ["cancelled"]).rowcount


def backlog(workspace: Workspace) -> list[UnfinishedJob]:
    """Return every running or queued run, in the order in which they will end."""
    rows = select(
        workspace,
        f"""SELECT id, {SHOWN_STATUS} AS shown, estimate, fraction, measured_seconds, measured_share FROM runs
        WHERE status IN ('queued', 'running') ORDER BY shown DESC, position""",
    )
    return [UnfinishedJob(*row) for row in rows]


def estimate_correction(workspace: Workspace) -> float:
    """Return the ratio of real to estimated time for recent runs. A run's own clock may include a suspended machine."""
    taken, estimated = select(
        workspace,
        """SELECT sum(min(seconds, coalesce(measured_seconds + 60, seconds))), sum(estimate)
        FROM (SELECT json_extract(result, '$.seconds') AS seconds, measured_seconds, estimate
        FROM runs WHERE status = 'done' AND kind = 'task' AND estimate > 0
        ORDER BY finished DESC LIMIT 20)""",
    )[0]
    # Add 30 seconds to both, so that a few very short runs do not rescale a long one.
    return ((taken or 0) + 30) / ((estimated or 0) + 30)


def finished_results(workspace: Workspace) -> dict[str, RunResult]:
    """Return the result of every finished run, apart from pre-trainings."""
    from evalcore.runs.result import RunResult

    rows = select(workspace, "SELECT id, result FROM runs WHERE kind != 'pretrain' AND result NOTNULL")
    return {row["id"]: RunResult.model_validate_json(row["result"]) for row in rows}


def repeat_run(workspace: Workspace, run_id: str, cluster: str = "") -> None:
    """Queue a finished run again. Its old scores stay until the new ones arrive."""
    with connect(workspace, write=True) as connection:
        connection.execute(
            """UPDATE runs SET status = 'queued', attempts = 0, error = '', cluster = ?, again = 1,
            spec = json_remove(spec, '$.trained_as') WHERE id = ? AND status = 'done' AND kind = 'task'""",
            [cluster, run_id],
        )
        connection.execute(
            "UPDATE members SET wanted = 1 WHERE run = ? AND study IN (SELECT id FROM live_studies)", [run_id]
        )
