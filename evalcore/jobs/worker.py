"""A worker process: it carries out one job after another on one device."""

import gc
import importlib
import json
import logging
import signal
import sys
import time
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from evalcore.code_version import code_version
from evalcore.disk import NO_ROOM, discard, publish_folder, replace_folder, when_there_is_room
from evalcore.errors import EvalcoreError, one_line
from evalcore.hardware.errors import is_out_of_memory
from evalcore.jobs.channel import Parent
from evalcore.jobs.source_weights import with_source_weights
from evalcore.spec.code import located
from evalcore.spec.pretraining import PretrainSpec
from evalcore.spec.run import RESULT_FILE, Progress, RunSpec
from evalcore.store.moving import relocated
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace
from evalcore.transient import download_trouble, hub_status, is_broken_download, pause_after

if TYPE_CHECKING:
    from evalcore.jobs.worker_device import WorkerDevice

_PROGRESS_SECONDS = 0.5
log = logging.getLogger("evalcore.worker")


class Worker:
    def __init__(self, workspace: Workspace, device: str) -> None:
        """Without a `device` it finds the machine's, and takes the first."""
        self._workspace, self._device_name, self._parent = workspace, device, Parent()
        self._device: WorkerDevice | None = None
        self._last, self._last_sent = Progress("starting", 0), 0.0

    def serve(self) -> None:
        code_version()  # now, since the files may be updated while this process runs the old ones
        broken_installation = _import_libraries()
        if not broken_installation and hasattr(signal, "SIGUSR1"):
            from evalcore.training.saving import SAVE_ASKED

            signal.signal(signal.SIGUSR1, lambda *_: SAVE_ASKED.set())
        self._parent.listen()
        while True:
            job = Job(**relocated(self._workspace, self._parent.messages.get()))
            self._parent.log_as(job.id)
            self._last = Progress("starting", 0)
            try:
                if broken_installation:
                    raise broken_installation
                result = when_there_is_room(lambda: self._carry_out(job), self._wait_for_room)  # noqa: B023
            except Exception as error:
                log.exception("The run stopped.")
                self._explain(job, error)
            else:
                self._parent.send("done", result)
            if self._device:
                self._device.release()

    def _explain(self, job: Job, error: Exception) -> None:
        if self._device and (fault := self._device.fault(error)):
            self._parent.send(**fault)
        elif is_out_of_memory(error):
            self._parent.send("out of memory", one_line(error))
        elif is_broken_download(error):
            time.sleep(pause_after(error, job.attempt))
            self._parent.send("lost", download_trouble(error))
        elif hub_status(error) in (401, 403):
            advice = "Accept the model's terms on the hub, and sign in with `hf auth login` where the run trains."
            self._parent.send("failed", f"The hub refused the download. {advice}")
        else:
            # An unforeseen error may leave the device unusable, so the next run gets a new process.
            self._parent.send("failed", located(error), retire=not isinstance(error, EvalcoreError))

    def _report(self, progress: Progress) -> None:
        assert self._device is not None
        is_new, self._last = progress.phase != self._last.phase, progress
        if is_new or time.monotonic() - self._last_sent >= _PROGRESS_SECONDS:
            self._last_sent = time.monotonic()
            self._parent.send("progress", asdict(progress) | {"device": self._device.name}, memory=self._device.peak())

    def _wait_for_room(self) -> None:
        self._report(Progress(NO_ROOM, self._last.fraction, self._last.curve))

    def _carry_out(self, job: Job) -> dict[str, Any]:
        from evalcore.jobs.worker_device import WorkerDevice
        from evalcore.training.pretraining.run import pretrain

        self._device = self._device or WorkerDevice(self._device_name, self._parent)
        self._device.get_ready()
        workspace, device = self._workspace, self._device.name
        final, resumable = workspace.run_folder(job.id, job.keeps_weights), workspace.resumable(job.id)
        final.parent.mkdir(exist_ok=True)
        if final.exists() and not job.again:
            log.info("Its files are whole already: the last scheduler went before it could record them.")
        elif job.kind == "pretrain":
            resumable.mkdir(parents=True, exist_ok=True)
            # The worker of a killed scheduler may take a moment to go.
            with FileLock(resumable.with_suffix(".lock")):
                pretrain(PretrainSpec.model_validate(job.spec), resumable, self._report, device, job.halvings)
                publish_folder(resumable, final)
        else:
            scratch = workspace.scratch / f"{job.id}.{uuid.uuid4().hex[:8]}"
            try:
                self._run(job, scratch, device)
                publish = replace_folder if job.again else publish_folder
                when_there_is_room(lambda: publish(scratch, final), self._wait_for_room)
            finally:
                discard(scratch)
        return json.loads((final / RESULT_FILE).read_text(encoding="utf-8"))

    def _spec(self, job: Job) -> RunSpec:
        # The workspace may have been moved since the launch.
        here = {name: data | {"root": self._workspace.data} for name, data in job.datasets.items()}
        return RunSpec.model_validate(with_source_weights(self._workspace, job).spec | here)

    def _run(self, job: Job, folder: Path, device: str) -> None:
        from evalcore.training.run import run

        run(self._spec(job), folder, self._report, device, self._workspace.state_file(job.id), job.halvings)


def _import_libraries() -> Exception | None:
    """Returns the error of a broken installation, which then fails each run with its cause."""
    gc.disable()  # until the libraries are frozen: every collection would walk their million objects
    try:
        for module in ("evalcore.training.run", "evalcore.training.pretraining.run"):
            importlib.import_module(module)
    except Exception as error:
        return error
    finally:
        gc.freeze()
        gc.enable()
    return None


if __name__ == "__main__":
    Worker(Workspace(Path(sys.argv[1])), sys.argv[2]).serve()
