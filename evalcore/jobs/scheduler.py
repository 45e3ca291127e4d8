"""The scheduler: hands queued runs to an executor, records what comes back, and leaves when idle."""

import logging
import os
import shutil
import signal
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evalcore.jobs.executor import Event, Executor
from evalcore.jobs.local import LocalExecutor
from evalcore.store import queue
from evalcore.store.database import kept_open
from evalcore.store.workspace import Workspace

IDLE_SECONDS = 20
"""How long warm workers wait for another launch."""
log = logging.getLogger("evalcore.scheduler")


def serve(workspace: Workspace) -> None:
    # Checked again once the lock is free: a launch that saw it held in the last moment started no other scheduler.
    while queue.count(workspace, "queued", "running"):
        # Waiting a moment, because whoever asks whether a scheduler is alive holds the lock briefly.
        with FileLock(workspace.scheduler_lock, timeout=2), closing(LocalExecutor(workspace)) as executor:
            log.info("Started as process %d", os.getpid())
            for job in queue.running(workspace):
                queue.put_back(workspace, job.id)
            shutil.rmtree(workspace.scratch, ignore_errors=True)
            with kept_open(workspace):
                _until_idle(workspace, executor)


def _until_idle(workspace: Workspace, executor: Executor) -> None:
    last_busy = time.monotonic()
    while executor.active() or time.monotonic() - last_busy < IDLE_SECONDS:
        for cancelled in executor.active() - {job.id for job in queue.running(workspace)}:
            log.info("Stopping %s", cancelled)
            executor.stop(cancelled)
            _clear_up(workspace, cancelled)
        while (device := executor.free_device()) is not None and (job := queue.claim(workspace, device)):
            log.info("Starting %s", job.id)
            executor.stop(job.id)  # it may have been cancelled and queued again since the check above
            executor.start(job)
        if executor.active():
            last_busy = time.monotonic()
        for event in executor.events(timeout=0.25):
            _record(workspace, event)


def _record(workspace: Workspace, event: Event) -> None:
    if event.kind == "progress":
        queue.record_progress(workspace, event.run, **event.value)
    elif event.kind == "done":
        queue.record_result(workspace, event.run, event.value)
        _clear_up(workspace, event.run)
        if event.value.get("has_weights"):
            shutil.rmtree(workspace.run_folder(event.run, has_weights=False), ignore_errors=True)
    else:
        log.info("%s %s: %s", event.run, event.kind, event.value)
        queue.record_failure(workspace, event.run, event.value, retry=event.kind == "lost")
        _clear_up(workspace, event.run)


def _clear_up(workspace: Workspace, run_id: str) -> None:
    for folder in workspace.scratch.glob(f"{run_id}.*"):
        shutil.rmtree(folder, ignore_errors=True)
    if not queue.may_resume(workspace, run_id):
        shutil.rmtree(workspace.resumable(run_id), ignore_errors=True)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(Timeout):
        serve(Workspace(Path(sys.argv[1])))
