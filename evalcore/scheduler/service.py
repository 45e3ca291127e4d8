"""The scheduler: hands queued runs to the executors, records what comes back, and leaves when idle."""

import logging
import math
import os
import signal
import sys
import threading
import time
from collections import defaultdict, deque
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from evalcore.config.cluster import SLURM
from evalcore.config.run import RunResult
from evalcore.errors import EvalcoreError
from evalcore.executors.base import Executor, RunEnded, RunFinished, RunProgress, RunStopped
from evalcore.executors.channel import append_log
from evalcore.executors.local import gpu_status
from evalcore.executors.local.executor import LocalExecutor
from evalcore.executors.local.slots import RETRY_SECONDS
from evalcore.executors.ray.executor import RayExecutor
from evalcore.executors.slurm.batch import Batch
from evalcore.executors.slurm.executor import SlurmExecutor
from evalcore.planning.user_code import add_missing_metrics
from evalcore.pretraining.config import SAVE_REQUEST, WORKING_FOLDER
from evalcore.scheduler.daemon import has_work
from evalcore.scheduler.watchdog import Watchdog
from evalcore.search.background import SteeringProcess
from evalcore.store import hosts, queue, studies
from evalcore.store.database import kept_open
from evalcore.store.workspace import Workspace
from evalcore.system.disk import discard, is_disk_full

IDLE_SECONDS = float(os.environ.get("EVALCORE_IDLE_SECONDS") or 20)
"""How long warm workers wait for another launch."""
_PATIENCE_SECONDS = 600
"""With a database that is locked or out of reach."""
_SAVE_SECONDS = 300
_NOTE_SECONDS = 15
_CROWDED_SECONDS = 40 * RETRY_SECONDS
log = logging.getLogger("evalcore.scheduler")


def serve(workspace: Workspace) -> None:
    # Checked again once the lock is free: a launch that saw it held in the last moment started no other scheduler.
    while has_work(workspace):
        # Waiting a moment, because whoever asks whether a scheduler is alive holds the lock briefly.
        with FileLock(workspace.scheduler_lock, timeout=2), kept_open(workspace):
            log.info("Started as process %d", os.getpid())
            with closing(Scheduler(workspace)) as scheduler:
                scheduler.work_until_idle()
            if not has_work(workspace):
                hosts.give_up(workspace)


class Scheduler:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._wake, self._watchdog = workspace, threading.Event(), Watchdog()
        self._executors: dict[str, Executor] = {}
        """By cluster. This machine is ''."""
        self._ended: deque[RunEnded] = deque()
        """Endings wait here until the database has taken them."""
        self._saving: dict[str, float] = {}
        """Since when each stopped pre-training has been saving."""
        self._steering = SteeringProcess(workspace, self._wake)
        self._is_new, self._next_note, self._crowded_since = True, 0.0, math.inf

    def close(self) -> None:
        for executor in self._executors.values():
            executor.close()

    def work_until_idle(self) -> None:
        last_busy = last_well = time.monotonic()
        while True:
            try:
                self._keep_the_workspace()
                self._record(self._collect())
                self._stop_cancelled()
                self._start_queued()
                self._steering.attend()
                last_well = time.monotonic()
                if not self._active() and has_work(self._workspace):  # a card is set aside, or a study is steered
                    last_busy = last_well
            except hosts.OtherHostError:  # this machine has slept, and another has taken over
                raise
            except (EvalcoreError, OSError) as error:
                # The runs train on meanwhile. A full disk is waited out for as long as it takes.
                last_busy = time.monotonic()
                if is_disk_full(error):
                    last_well = last_busy
                elif last_busy - last_well > _PATIENCE_SECONDS or not self._workspace.database.exists():
                    raise
                time.sleep(0.5)
            if self._active():
                last_busy = time.monotonic()
            elif time.monotonic() - last_busy > IDLE_SECONDS:
                return
            self._wake.wait(0.25)
            self._wake.clear()

    def _keep_the_workspace(self) -> None:
        hosts.need_lease(self._workspace, take=True)
        if time.monotonic() >= self._next_note:
            hosts.leave_note(self._workspace, studies.counts(self._workspace))
            self._next_note = time.monotonic() + _NOTE_SECONDS

    def _active(self) -> set[str]:
        return {run for executor in self._executors.values() for run in executor.active()}

    def _stop(self, run_id: str) -> None:
        for executor in self._executors.values():
            executor.stop(run_id)

    def _collect(self) -> list[tuple[RunProgress, tuple[float | None, float]]]:
        """Take the executors' events. Return each run's latest progress, with its measured speed."""
        latest = {}
        for event in [event for executor in self._executors.values() for event in executor.events()]:
            if isinstance(event, RunProgress):
                latest[event.run] = (
                    event,
                    self._watchdog.heard(event.run, event.progress.phase, event.progress.fraction),
                )
            else:
                self._ended.append(self._wait_for_full_gpu(event))
        for run_id, seconds in self._watchdog.hanging(self._active()).items():
            self._stop(run_id)
            self._ended.append(
                RunStopped(run_id, "lost", f"The worker hung: it gave no sign of life for {seconds:.0f} s.")
            )
        return list(latest.values())

    def _wait_for_full_gpu(self, event: RunEnded) -> RunEnded:
        """While other programs fill a GPU, requeue its runs unchanged for a while. After that they take micro-batches.

        All runs share one wait, or each of a hundred runs would wait in turn. A run that fits whole resets it.
        """
        if isinstance(event, RunFinished):
            if not (isinstance(event.result, RunResult) and event.result.micro_batch):
                self._crowded_since = math.inf
        elif event.reason == "gpu full":
            self._crowded_since = min(self._crowded_since, time.monotonic())
            if time.monotonic() - self._crowded_since < _CROWDED_SECONDS:
                return replace(event, reason="requeue")
        return event

    def _record(self, latest: list[tuple[RunProgress, tuple[float | None, float]]]) -> None:
        for event, measured in latest:
            queue.record_progress(self._workspace, event.run, event.progress, event.device, measured)
        while self._ended:
            _record_ending(self._workspace, self._ended[0])
            self._ended.popleft()

    def _stop_cancelled(self) -> None:
        for cancelled in self._active() - queue.running_ids(self._workspace):
            if not self._is_saving(cancelled):
                log.info("Stopping %s", cancelled)
                self._stop(cancelled)
                _clear_up(self._workspace, cancelled)
        self._saving = {run: since for run, since in self._saving.items() if run in self._active()}

    def _is_saving(self, run_id: str) -> bool:
        """A pre-training that is stopped gets a moment to save the steps since its last state."""
        request = self._workspace.resumable(run_id) / WORKING_FOLDER / SAVE_REQUEST
        if run_id not in self._saving and self._watchdog.phase(run_id) == "training":
            with suppress(OSError):  # only a pre-training has that folder
                request.touch()
                self._saving[run_id] = time.monotonic()
        return run_id in self._saving and request.exists() and time.monotonic() - self._saving[run_id] < _SAVE_SECONDS

    def _device_for(self, cluster: str, job: queue.Job) -> str | None:
        return None if job.id in self._saving else self._executors[cluster].device_for(job)

    def _new_executor(self, cluster: str) -> Executor:
        if cluster.startswith(SLURM):
            return SlurmExecutor(self._workspace, cluster, [])
        return (
            RayExecutor(self._workspace, cluster, self._wake) if cluster else LocalExecutor(self._workspace, self._wake)
        )

    def _adopt_slurm_jobs(self) -> None:
        by_cluster = defaultdict(list)
        for batch in Batch.every(self._workspace):
            for job in (jobs := batch.jobs()):
                self._watchdog.watch(job)
            by_cluster[jobs[0].cluster].append(batch)
        for cluster, batches in by_cluster.items():
            self._executors[cluster] = SlurmExecutor(self._workspace, cluster, batches)

    def _start_queued(self) -> None:
        if self._is_new:
            self._adopt_slurm_jobs()
            _take_over(self._workspace, self._active())
            self._is_new = False
        queue.unblock(self._workspace)
        for cluster in queue.waiting_clusters(self._workspace):
            if cluster not in self._executors:
                self._executors[cluster] = self._new_executor(cluster)
            while job := queue.claim(self._workspace, partial(self._device_for, cluster), cluster):
                log.info("Starting %s", job.id)
                self._stop(job.id)  # it may have been cancelled and queued again since the last look
                self._watchdog.watch(job)
                try:
                    self._executors[cluster].start(job)
                except OSError as error:
                    self._ended.append(RunStopped(job.id, "lost", f"No process could be started: {error.strerror}."))


def _take_over(workspace: Workspace, going_on: set[str]) -> None:
    """From a scheduler that was killed. Runs in Slurm jobs have been `going_on` without it."""
    for run_id in queue.running_ids(workspace) - going_on:
        queue.put_back(workspace, run_id)
    for folder in workspace.scratch.glob("*"):
        if folder.name.strip(".").partition(".")[0] not in going_on:
            discard(folder)
    gpu_status.publish(workspace, [])
    for folder in workspace.states.glob("*/"):
        if (state := queue.state_of(workspace, folder.name)) is None or state.status == "done":
            discard(folder)


def _record_ending(workspace: Workspace, event: RunEnded) -> None:
    if isinstance(event, RunFinished):
        if isinstance(event.result, RunResult):
            # Before the result, so that whoever waits for the run finds all of its metrics.
            for study in studies.with_user_metrics(workspace, event.run):
                add_missing_metrics(workspace, study, {event.run: event.result})
        queue.record_result(workspace, event.run, event.result)
        if isinstance(event.result, RunResult) and event.result.has_weights:
            discard(workspace.run_folder(event.run, has_weights=False))
        _clear_up(workspace, event.run)
        return
    log.info("%s %s: %s", event.run, event.reason, event.message)
    append_log(workspace, event.run, f"{time.strftime('%Y-%m-%d %H:%M:%S')} {event.message}\n")
    if event.reason == "out of memory":
        queue.requeue_after_oom(workspace, event.run, event.message)
    elif event.reason == "gpu full":
        queue.requeue_crowded_out(workspace, event.run)
    elif event.reason == "requeue":
        queue.put_back(workspace, event.run)
    elif event.reason == "lost":
        queue.record_loss(workspace, event.run, event.message, workspace.last_saved(event.run))
    else:
        queue.record_failure(workspace, event.run, event.message)
    _clear_up(workspace, event.run, keep_state=event.reason != "failed")


def _clear_up(workspace: Workspace, run_id: str, keep_state: bool = False) -> None:
    for folder in workspace.scratch.glob(f"{run_id}.*"):
        discard(folder)
    if not keep_state and not queue.may_resume(workspace, run_id):
        discard(workspace.resumable(run_id))


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.raiseExceptions = False
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(Timeout, hosts.OtherHostError):
        serve(Workspace(Path(sys.argv[1])))
