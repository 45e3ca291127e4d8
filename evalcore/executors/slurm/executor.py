"""The Slurm executor. It packs runs into jobs, and follows those through their files and squeue."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from evalcore.config.cluster import Slurm
from evalcore.errors import EvalcoreError
from evalcore.executors.base import Event, RunFinished, RunProgress, RunStopped
from evalcore.executors.slurm import commands
from evalcore.executors.slurm.batch import Batch
from evalcore.executors.slurm.commands import SlurmJob
from evalcore.executors.slurm.submission import excluding
from evalcore.runs.context import Progress
from evalcore.store.job import Job
from evalcore.store.queue import WAITING
from evalcore.store.workspace import Workspace
from evalcore.system.disk import remove_folder

_SHARED_SECONDS = 1200
"""Runs share a job until their estimates add up to this many seconds for each of its GPUs."""
_POLL_SECONDS = 1
_SQUEUE_SECONDS = 10
_RETRY_SECONDS = 60
_MAX_TRIES = 3
"""How many jobs in a row may meet a bad GPU. Jobs that were in Slurm's queue together count as one try."""
_REASONS = {
    "Priority": "other jobs come first",
    "Resources": "the nodes are busy",
    "BeginTime": "it has been requeued",
    "JobHeldUser": "it is held",
    "JobHeldAdmin": "it is held",
    "PartitionTimeLimit": "it asks for more time than the partition gives",
    "PartitionNodeLimit": "the partition's nodes are drained, or it takes no job of one node",
    "PartitionDown": "the partition is down",
}


@dataclass
class _Submitted:
    batch: Batch
    runs: set[str]
    """The runs that have not ended."""
    failed_tries: int = 0
    """How many tries in a row had met a bad GPU when it was submitted."""
    job: SlurmJob | None = None
    is_over: bool = False
    last_progress: dict[str, RunProgress] = field(default_factory=dict)
    heard: list[str] = field(default_factory=list)
    """The runs whose endings were reported to the scheduler, and are not yet marked as closed."""


class SlurmExecutor:
    def __init__(self, workspace: Workspace, cluster: str, adopted: list[Batch]) -> None:
        """`adopted` has the batches of an earlier scheduler, whose jobs have kept running."""
        self._workspace = workspace
        self._options = Slurm.of_cluster(cluster)
        self._submitted = [_Submitted(batch, {job.id for job in batch.jobs()} - batch.closed()) for batch in adopted]
        self._packed: list[list[Job]] = []
        self._next_poll = self._next_squeue = self._next_try = -math.inf
        self._bad_nodes: dict[str, str] = {}
        """What was wrong with each node that later jobs exclude."""
        self._failed_tries = 0

    def _fits(self, job: Job) -> bool:
        room = min(_SHARED_SECONDS, 30 * self._options.time) * max(self._options.gpus, 1)
        return bool(self._packed) and sum(other.estimate for other in (*self._packed[-1], job)) <= room

    def device_for(self, job: Job) -> str | None:
        has_room = self._fits(job) or len(self._submitted) + len(self._packed) < self._options.max_jobs
        return "Slurm" if has_room else None

    def start(self, job: Job) -> None:
        if not self._fits(job):
            self._packed.append([])
        self._packed[-1].append(job)

    def active(self) -> set[str]:
        packed = {job.id for jobs in self._packed for job in jobs}
        return packed.union(*(submitted.runs for submitted in self._submitted))

    def stop(self, run_id: str) -> None:
        self._packed = [kept for jobs in self._packed if (kept := [job for job in jobs if job.id != run_id])]
        for submitted in self._submitted:
            if run_id in submitted.runs:
                submitted.batch.close(run_id)
                submitted.runs.remove(run_id)

    def close(self) -> None:
        """Leave the jobs running, for the next scheduler to adopt."""

    def events(self) -> list[Event]:
        if time.monotonic() < self._next_poll:
            return []
        self._next_poll = time.monotonic() + _POLL_SECONDS
        if not self._submitted and not self._packed:
            # No run is left, so a later launch or retry tries every node again.
            self._bad_nodes.clear()
            self._failed_tries = 0
        self._tidy()
        events = self._submit()
        listed = None
        if self._submitted and time.monotonic() >= self._next_squeue:
            self._next_squeue = time.monotonic() + _SQUEUE_SECONDS
            with suppress(EvalcoreError):  # The controller is busy or restarting, and the jobs keep running.
                listed = commands.list_jobs(self._options)
        for submitted in self._submitted:
            with suppress(OSError):  # The file server is unavailable. The next poll will try again.
                events += self._follow(submitted, listed)
        return events

    def _tidy(self) -> None:
        """Close ended runs and remove finished batches.

        This is one poll later, when the scheduler has recorded them.
        """
        for submitted in list(self._submitted):
            with suppress(EvalcoreError, OSError):
                while submitted.heard:
                    submitted.batch.close(submitted.heard[-1])
                    submitted.heard.pop()
                if not submitted.runs:
                    # A job whose runs have all ended exits by itself, unless it is waiting to start again.
                    is_waiting = submitted.job is not None and submitted.job.state not in ("RUNNING", "COMPLETING")
                    if not submitted.is_over and (is_waiting or submitted.batch.closed() - submitted.batch.ended()):
                        commands.cancel(submitted.batch, self._options)
                    if not submitted.is_over:
                        continue
                    remove_folder(submitted.batch.folder)
                    self._submitted.remove(submitted)

    def _submit(self) -> list[Event]:
        if self._failed_tries >= _MAX_TRIES:
            return self._fail_packed(f"{_MAX_TRIES} Slurm jobs in a row got a GPU that does not work.")
        while self._packed and time.monotonic() >= self._next_try:
            batch = Batch.create(self._workspace, self._packed[0])
            try:
                job_id = commands.submit(self._workspace, batch, excluding(self._options, self._bad_nodes))
            except EvalcoreError as refusal:
                remove_folder(batch.folder)
                return self._refused(refusal)
            run_ids = {job.id for job in self._packed.pop(0)}
            self._submitted.append(_Submitted(batch, run_ids, self._failed_tries))
            batch.record_job_id(job_id)
            self._next_squeue = -math.inf
        return []

    def _refused(self, refusal: EvalcoreError) -> list[Event]:
        run_ids = [job.id for jobs in self._packed for job in jobs]
        if commands.may_pass_later(self._options, refusal):
            self._next_try = time.monotonic() + _RETRY_SECONDS
            return [_waiting(run, "Slurm", f"its job is submitted again each minute. {refusal}") for run in run_ids]
        return self._fail_packed(str(refusal))

    def _fail_packed(self, cause: str) -> list[Event]:
        """Fail the runs that wait to be submitted. They keep their saved states."""
        excluded = [f"The node {name} is excluded: {fault}" for name, fault in self._bad_nodes.items()]
        message = " ".join([cause, *excluded])
        run_ids = [job.id for jobs in self._packed for job in jobs]
        self._packed = []
        return [RunStopped(run_id, "cannot run", message) for run_id in run_ids]

    def _follow(self, submitted: _Submitted, listed: dict[str, SlurmJob] | None) -> list[Event]:
        batch = submitted.batch
        if listed is not None:
            if batch.name in listed:
                submitted.job = listed[batch.name]
                submitted.is_over = submitted.job.has_ended
            else:
                submitted.is_over = commands.is_forgotten(self._options, batch.job_id())
        # Read the files after asking Slurm. A job that has ended is then known to have written everything.
        events: list[Event] = [batch.ending(run) for run in batch.ended() & submitted.runs]
        progress = batch.progress()
        unfinished = submitted.runs - {event.run for event in events}
        if any(isinstance(event, RunFinished) for event in events):
            self._failed_tries = 0
        bad_node = batch.bad_node()
        if bad_node:
            self._bad_nodes[bad_node.name] = bad_node.cause
        if bad_node and unfinished and submitted.is_over and not progress:  # The job has given up on its node.
            self._failed_tries = max(self._failed_tries, submitted.failed_tries + 1)
            cause = f"The node {bad_node.name} is excluded: {bad_node.cause}"
            events += [RunStopped(run, "gpu fault", cause) for run in unfinished]
        elif submitted.is_over:
            events += [_job_ended_early(run, submitted.job, batch, progress) for run in unfinished]
        elif submitted.job and submitted.job.can_never_start:
            cause = f"Slurm will never start job {submitted.job.id}: {_reason(submitted.job)}."
            events += [RunStopped(run, "cannot run", cause) for run in unfinished]
        for event in events:
            submitted.runs.remove(event.run)
            submitted.heard.append(event.run)
        for run in submitted.runs if submitted.job else ():
            now = _progress(run, submitted.job, (progress or {}).get(run))
            if now != submitted.last_progress.get(run):
                submitted.last_progress[run] = now
                events.append(now)
        return events


def _waiting(run: str, device: str, why: str) -> RunProgress:
    return RunProgress(run, Progress(WAITING + why, 0), device)


def _reason(job: SlurmJob) -> str:
    return f"{_REASONS.get(job.reason, 'it is pending')} ({job.reason})"


def _progress(run: str, job: SlurmJob | None, reported: RunProgress | None) -> RunProgress:
    assert job is not None
    name = f"Slurm job {job.id}"
    if job.state == "RUNNING" and reported:
        return replace(reported, device=", ".join(filter(None, [reported.device, name])))
    if job.state == "RUNNING":
        return _waiting(run, name, "the job has started, and will get to this run in turn")
    if job.state == "PENDING" and job.reason != "None":
        return _waiting(run, name, _reason(job))
    if job.state in ("RESV_DEL_HOLD", "SPECIAL_EXIT", "REQUEUE_HOLD"):
        return _waiting(run, name, f"it is held until `scontrol release {job.id}` ({job.state})")
    return _waiting(run, name, job.state.lower())


def _job_ended_early(
    run: str, job: SlurmJob | None, batch: Batch, progress: dict[str, RunProgress] | None
) -> RunStopped:
    """Explain why a run's job ended before the run did."""
    name, state = (f"Slurm job {job.id}", job.state) if job else ("Its Slurm job", "")
    if state == "CANCELLED":
        return RunStopped(run, "cannot run", f"{name} was cancelled from outside evalcore. Retry resumes it.")
    if progress is None:
        cause = batch.log_tail() or "It left no log: is the workspace on a file system that the nodes share?"
        return RunStopped(run, "lost", f"{name} ended before it had started a run. {cause}")
    if state == "OUT_OF_MEMORY" and run in progress:
        return RunStopped(run, "out of memory", f"{name} ran out of memory. Ask for more with --memory.")
    return RunStopped(
        run, "lost" if run in progress or not progress else "requeue", f"{name} ended. {batch.log_tail()}"
    )
