"""The program of a Slurm job. It trains a batch's runs on one node, and never opens the database."""

import os
import platform
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from evalcore.executors.base import RunProgress, RunStopped
from evalcore.executors.local.executor import LocalExecutor
from evalcore.executors.slurm.batch import BadNode, Batch
from evalcore.runs.context import Progress
from evalcore.store.workspace import Workspace

_POLL_SECONDS = 2
_SAVE_SECONDS = 60
_FAULTS_OF_THE_NODE = ("gpu fault", "gpu full", "no gpu")


class Agent:
    def __init__(self, root: str, folder: str) -> None:
        self._workspace = Workspace(Path(root))
        self._batch = Batch(Path(folder))
        self._executor: LocalExecutor | None = None
        self._progress: dict[str, RunProgress] = {}
        self._waiting = self._batch.jobs()
        self._is_node_usable = True

    def serve(self) -> None:
        """Train the batch's unfinished runs. After a requeue, this starts again with those that are left.

        It ends early if none of the job's GPUs works, so that the allocation is not spent on waiting.
        """
        signal.signal(signal.SIGTERM, lambda *_: self._save())  # The job is pre-empted, and Slurm will kill it.
        signal.signal(signal.SIGUSR2, lambda *_: self._requeue())  # The job's time limit is near.
        from_slurm = (signal.SIGTERM, signal.SIGUSR2)
        wake = threading.Event()
        with closing(LocalExecutor(self._workspace, wake, publishes_status=False)) as executor:
            self._executor = executor
            while (self._waiting and self._is_node_usable) or executor.active():
                over = self._batch.closed() | self._batch.ended()
                self._waiting = [job for job in self._waiting if job.id not in over]
                for run_id in executor.active() & over:
                    executor.stop(run_id)
                # Slurm may signal every process of a job. A worker inherits this mask, so it survives to save its
                # state.
                signal.pthread_sigmask(signal.SIG_BLOCK, from_slurm)
                self._start_waiting(executor)
                self._report_events(executor)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, from_slurm)
                wake.wait(_POLL_SECONDS)
                wake.clear()

    def _start_waiting(self, executor: LocalExecutor) -> None:
        while self._is_node_usable and self._waiting and executor.device_for(self._waiting[0]) is not None:
            job = self._waiting.pop(0)
            self._progress[job.id] = RunProgress(job.id, Progress("starting", 0), "")
            executor.start(job)

    def _report_events(self, executor: LocalExecutor) -> None:
        for event in executor.events():
            if isinstance(event, RunProgress):
                device = f"{event.device} of {platform.node()}"
                self._progress[event.run] = replace(event, device=device, sent_at=time.time())
            elif isinstance(event, RunStopped) and event.reason in _FAULTS_OF_THE_NODE:
                # The run has not ended. It waits for another of this job's GPUs, or for a job on another node.
                self._waiting += [job for job in self._batch.jobs() if job.id == event.run]
                self._batch.report_bad_node(BadNode(name=os.environ["SLURMD_NODENAME"], cause=event.message))
                self._is_node_usable = event.reason != "no gpu" and executor.has_working_device()
            else:
                self._batch.end(event)
        self._progress = {run: self._progress[run] for run in executor.active()}
        with suppress(OSError):  # the disk is full
            self._batch.report(self._progress)

    def _save(self) -> None:
        """Ask each training run to save its state, and wait for that."""
        if not self._executor:
            return
        wanted = self._progress.keys() - self._batch.closed()
        training = [run for run in wanted if self._progress[run].progress.phase == "training"]
        before = {run: self._workspace.last_saved(run) for run in training}
        deadline = time.monotonic() + _SAVE_SECONDS
        self._executor.ask_to_save(training)
        while time.monotonic() < deadline and any(
            self._workspace.last_saved(run) == saved_at and not self._workspace.run_folder(run, False).exists()
            for run, saved_at in before.items()
        ):
            time.sleep(0.2)

    def _requeue(self) -> None:
        """Save and requeue the job. If the cluster forbids that, the job ends and the scheduler submits a new one."""
        self._save()
        subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], timeout=60, check=False)
        sys.exit(1)


if __name__ == "__main__":
    Agent(*sys.argv[1:]).serve()
