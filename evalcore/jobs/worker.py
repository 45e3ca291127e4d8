"""A worker process. Jobs come as lines of JSON on its input, and events leave the same way."""

import json
import logging
import os
import queue
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from evalcore.disk import publish_folder
from evalcore.errors import EvalcoreError, one_line
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace

_PROGRESS_SECONDS = 0.5
log = logging.getLogger("evalcore.worker")


def main(workspace: Workspace, slot: int) -> None:
    # Libraries print, also from C. The events get the real output to themselves.
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("evalcore").setLevel(logging.INFO)

    def send(kind: str, value: Any, **more: Any) -> None:
        channel.write(json.dumps({"kind": kind, "value": value, **more}) + "\n")

    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=[jobs], daemon=True).start()
    while True:
        job = jobs.get()
        try:
            _log_to(workspace.log(job.id))
            send("done", _carry_out(workspace, job, slot, send))
        except Exception as error:
            log.exception("The run failed.")
            # An unforeseen error may leave the device unusable, so the next run gets a new process.
            send("failed", one_line(error), retire=not isinstance(error, EvalcoreError))


def _receive(jobs: queue.SimpleQueue[Job]) -> None:
    try:
        # Unbuffered and on its own descriptor: a forked library would otherwise inherit a held lock on sys.stdin.
        for line in os.fdopen(os.dup(0), "rb", buffering=0):
            jobs.put(Job(**json.loads(line)))
    finally:
        os._exit(0)  # the scheduler is gone, and the next one queues this run again


def _log_to(path: Path) -> None:
    sys.stdout.flush()
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


def _carry_out(workspace: Workspace, job: Job, slot: int, send: Callable[[str, Any], None]) -> dict[str, Any]:
    # Imported here, so that a broken installation fails a run with its cause.
    from evalcore.spec.pretraining import PretrainSpec
    from evalcore.spec.run import RESULT_FILE, Progress, RunSpec
    from evalcore.training.devices import worker_devices
    from evalcore.training.pretraining.run import pretrain
    from evalcore.training.run import run

    devices = worker_devices()
    send("devices", devices)
    last_sent = 0.0

    def report(progress: Progress) -> None:
        nonlocal last_sent
        if time.monotonic() - last_sent >= _PROGRESS_SECONDS:
            last_sent = time.monotonic()
            send("progress", asdict(progress) | {"device": devices[slot]})

    final = workspace.run_folder(job.id, job.keeps_weights)
    final.parent.mkdir(exist_ok=True)
    if final.exists():
        log.info("Its files are whole already: the last scheduler went before it could record them.")
    elif job.kind == "pretrain":
        workspace.resumable(job.id).mkdir(parents=True, exist_ok=True)
        # The worker of a killed scheduler may take a moment to go.
        with FileLock(workspace.resumable(job.id).with_suffix(".lock")):
            pretrain(PretrainSpec.model_validate(job.spec), workspace.resumable(job.id), report, devices[slot])
            publish_folder(workspace.resumable(job.id), final)
    else:
        scratch = workspace.scratch / f"{job.id}.{uuid.uuid4().hex[:8]}"
        try:
            # The workspace may have been moved since the launch.
            here = {
                name: own | {"root": workspace.data} for name in ("data", "test_sets") if (own := job.spec.get(name))
            }
            spec = RunSpec.model_validate(job.spec | here)
            run(spec, scratch, report, devices[slot], workspace.resumable(job.id) / "state.pt")
            publish_folder(scratch, final)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return json.loads((final / RESULT_FILE).read_text(encoding="utf-8"))


if __name__ == "__main__":
    main(Workspace(Path(sys.argv[1])), int(sys.argv[2]))
