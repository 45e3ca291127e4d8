"""The scheduler. It hands queued runs to the executors, records what comes back, and exits when idle."""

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
from evalcore.runs.result import RunResult
from evalcore.scheduler.daemon import has_work, is_launch_under_way
from evalcore.scheduler.watchdog import Watchdog
from evalcore.search.background import BackgroundSearch
from evalcore.store import hosts, queue, studies
from evalcore.store.database import kept_open
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system.disk import is_disk_full, remove_folder

IDLE_SECONDS = float(os.environ.get("EVALCORE_IDLE_SECONDS") or 20)
"""How long warm workers wait for another launch."""
_PATIENCE_SECONDS = 600
"""How long to keep trying while the database is locked or unreachable."""
_SAVE_SECONDS = 300
_NOTE_SECONDS = 15
_FULL_GPU_WAIT_SECONDS = 40 * RETRY_SECONDS
log = logging.getLogger("evalcore.scheduler")


def serve(workspace: Workspace) -> None:
    # Check again after releasing the lock. A launch that saw it held at the last moment started no other scheduler.
    while has_work(workspace):
        # Wait a moment, because a check for a living scheduler holds the lock briefly.
        with FileLock(workspace.scheduler_lock, timeout=2), kept_open(workspace):
            log.info("Started as process %d", os.getpid())
            with closing(Scheduler(workspace)) as scheduler:
                scheduler.work_until_idle()
            if not has_work(workspace):
                hosts.release_lease(workspace)


class Scheduler:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._wake = threading.Event()
        self._watchdog = Watchdog()
        self._executors: dict[str, Executor] = {}
        """By cluster. This machine is ''."""
        self._ended: deque[RunEnded] = deque()
        """Endings wait here until they are written to the database."""
        self._saving: dict[str, float] = {}
        """When each stopped pre-training began to save its state."""
        self._search = BackgroundSearch(workspace, self._wake)
        self._is_new = True
        self._next_note = 0.0
        self._gpu_full_since = math.inf

    def close(self) -> None:
        for executor in self._executors.values():
            executor.close()

    def work_until_idle(self) -> None:
        last_busy = time.monotonic()
        last_healthy = last_busy
        while True:
            try:
                self._renew_lease()
                # Endings are recorded first, because they free devices and let waiting children start.
                self._record(self._collect())
                self._stop_cancelled()
                self._start_queued()
                self._warm_up()
                self._search.poll()
                last_healthy = time.monotonic()
                # A GPU is set aside, or a study is being checked or is planning its next runs.
                if not self._active() and has_work(self._workspace):
                    last_busy = last_healthy
            except hosts.OtherHostError:  # This machine was suspended, and another has taken over.
                raise
            except (EvalcoreError, OSError) as error:
                # The runs keep training meanwhile. A full disk is waited out for as long as it takes.
                last_busy = time.monotonic()
                if is_disk_full(error):
                    last_healthy = last_busy
                elif last_busy - last_healthy > _PATIENCE_SECONDS or not self._workspace.database.exists():
                    raise
                time.sleep(0.5)
            if self._active():
                last_busy = time.monotonic()
            elif time.monotonic() - last_busy > IDLE_SECONDS:
                return
            self._wake.wait(0.25)
            self._wake.clear()

    def _warm_up(self) -> None:
        for needs_torch in (True, False):
            if is_launch_under_way(self._workspace, needs_torch):
                executor = self._executors.get("") or self._executors.setdefault("", self._new_executor(""))
                assert isinstance(executor, LocalExecutor)
                executor.warm_up(needs_torch)

    def _renew_lease(self) -> None:
        hosts.require_lease(self._workspace, take=True)
        if time.monotonic() >= self._next_note:
            hosts.write_scheduler_note(self._workspace, studies.status_counts(self._workspace))
            self._next_note = time.monotonic() + _NOTE_SECONDS

    def _active(self) -> set[str]:
        return {run for executor in self._executors.values() for run in executor.active()}

    def _stop(self, run_id: str) -> None:
        for executor in self._executors.values():
            executor.stop(run_id)

    def _collect(self) -> list[tuple[RunProgress, tuple[float | None, float]]]:
        """Take the executors' events. Return each run's latest progress, with its measured speed."""
        latest = {}
        for executor in self._executors.values():  # Keep each one's endings at once, because the next may raise.
            for event in executor.events():
                if isinstance(event, RunProgress):
                    measured = self._watchdog.heard(event.run, event.progress.phase, event.progress.fraction)
                    latest[event.run] = event, measured
                else:
                    self._ended.append(self._wait_for_full_gpu(event))
        for run_id, seconds in self._watchdog.hanging(self._active()).items():
            self._stop(run_id)
            self._ended.append(RunStopped(run_id, "lost", f"The worker hung: it reported nothing for {seconds:.0f} s."))
        return list(latest.values())

    def _wait_for_full_gpu(self, event: RunEnded) -> RunEnded:
        """While other programs fill a GPU, requeue its runs unchanged for a while. After that they save memory.

        All runs share one wait, or each of a hundred runs would wait in turn. A run that fits whole resets it.
        """
        if isinstance(event, RunFinished):
            if not (isinstance(event.result, RunResult) and event.result.ran_out_of_memory):
                self._gpu_full_since = math.inf
        elif event.reason == "gpu full":
            self._gpu_full_since = min(self._gpu_full_since, time.monotonic())
            if time.monotonic() - self._gpu_full_since < _FULL_GPU_WAIT_SECONDS:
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
                _remove_temporary_files(self._workspace, cancelled)
        self._saving = {run: since for run, since in self._saving.items() if run in self._active()}

    def _is_saving(self, run_id: str) -> bool:
        """Give a stopped pre-training time to save its steps since the last state.

        Return whether it is still saving.
        """
        request = self._workspace.resumable(run_id) / WORKING_FOLDER / SAVE_REQUEST
        if run_id not in self._saving and self._watchdog.phase(run_id) == "training":
            with suppress(OSError):  # Only a pre-training has that folder.
                request.touch()
                self._saving[run_id] = time.monotonic()
        return run_id in self._saving and request.exists() and time.monotonic() - self._saving[run_id] < _SAVE_SECONDS

    def _device_for(self, cluster: str, job: Job) -> str | None:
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
            jobs = batch.jobs()
            for job in jobs:
                self._watchdog.watch(job)
            by_cluster[jobs[0].cluster].append(batch)
        for cluster, batches in by_cluster.items():
            self._executors[cluster] = SlurmExecutor(self._workspace, cluster, batches)

    def _start_queued(self) -> None:
        if self._is_new:
            # An earlier scheduler may have been killed. Its Slurm jobs go on, and its other runs are queued again.
            self._adopt_slurm_jobs()
            _take_over(self._workspace, self._active())
            self._is_new = False
        queue.resolve_blocked_runs(self._workspace)
        for cluster in queue.waiting_clusters(self._workspace):
            if cluster not in self._executors:
                self._executors[cluster] = self._new_executor(cluster)
            while job := queue.claim_next(self._workspace, partial(self._device_for, cluster), cluster):
                log.info("Starting %s", job.id)
                self._stop(job.id)  # It may have been cancelled and queued again since the last poll.
                self._watchdog.watch(job)
                try:
                    self._executors[cluster].start(job)
                except OSError as error:
                    self._ended.append(RunStopped(job.id, "lost", f"No process could be started: {error.strerror}."))


def _take_over(workspace: Workspace, still_running: set[str]) -> None:
    """Take over from a scheduler that was killed. The runs in `still_running` have continued in Slurm jobs."""
    for run_id in queue.running_ids(workspace) - still_running:
        queue.requeue(workspace, run_id)
    for folder in workspace.scratch.glob("*"):
        if folder.name.strip(".").partition(".")[0] not in still_running:
            remove_folder(folder)
    gpu_status.publish(workspace, [])
    for folder in workspace.states.glob("*/"):
        state = queue.state_of(workspace, folder.name)
        if state is None or state.status == "done":
            remove_folder(folder)


def _record_ending(workspace: Workspace, event: RunEnded) -> None:
    if isinstance(event, RunFinished):
        if isinstance(event.result, RunResult):
            # Before the result, so that whoever waits for the run finds all of its metrics.
            for study in studies.with_user_metrics(workspace, event.run):
                add_missing_metrics(workspace, study, {event.run: event.result})
        queue.record_result(workspace, event.run, event.result)
        if isinstance(event.result, RunResult) and event.result.has_weights:
            remove_folder(workspace.run_folder(event.run, has_weights=False))
        _remove_temporary_files(workspace, event.run)
        return
    log.info("%s %s: %s", event.run, event.reason, event.message)
    append_log(workspace, event.run, f"{time.strftime('%Y-%m-%d %H:%M:%S')} {event.message}\n")
    if event.reason == "out of memory":
        queue.requeue_after_oom(workspace, event.run, event.message)
    elif event.reason == "gpu full":
        queue.requeue_after_gpu_full(workspace, event.run)
    elif event.reason in ("requeue", "gpu fault"):
        queue.requeue(workspace, event.run)
    elif event.reason == "lost":
        queue.record_loss(workspace, event.run, event.message, workspace.last_saved(event.run))
    else:
        queue.record_failure(workspace, event.run, event.message)
    _remove_temporary_files(workspace, event.run, keep_state=event.reason != "failed")


def _remove_temporary_files(workspace: Workspace, run_id: str, keep_state: bool = False) -> None:
    for folder in workspace.scratch.glob(f"{run_id}.*"):
        remove_folder(folder)
    if not keep_state and not queue.may_resume(workspace, run_id):
        remove_folder(workspace.resumable(run_id))


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.raiseExceptions = False
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(Timeout, hosts.OtherHostError):
        serve(Workspace(Path(sys.argv[1])))
