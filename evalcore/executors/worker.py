"""A worker process. It runs one job after another on one device."""

import gc
import importlib
import logging
import signal
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from evalcore.data.dataset import Dataset
from evalcore.errors import EvalcoreError, one_line
from evalcore.executors.base import RunFinished, RunProgress, RunStopped, with_source_weights
from evalcore.executors.channel import Parent
from evalcore.executors.worker_messages import (
    ExecutorMessage,
    GpuFault,
    OthersPaused,
    PauseOthers,
    WarmUp,
    WorkerMessage,
)
from evalcore.plugins.loading import describe_with_location
from evalcore.pretraining.config import PretrainSpec
from evalcore.runs.context import Progress, RunContext
from evalcore.runs.spec import RunSpec
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system.code_version import code_version, library_versions
from evalcore.system.device_errors import NoGpuError, is_out_of_memory
from evalcore.system.disk import (
    WAITING_FOR_DISK_SPACE,
    publish_folder,
    remove_folder,
    replace_folder,
    retry_on_disk_full,
)
from evalcore.system.hub_errors import describe_download_error, hub_status, is_broken_download, retry_delay
from evalcore.training.saving import SAVE_REQUESTED

if TYPE_CHECKING:
    from evalcore.executors.worker_device import WorkerDevice

_PROGRESS_SECONDS = 0.5
_NEEDING_TORCH = ("runners.transformer", "pretraining.training.run")
log = logging.getLogger("evalcore.worker")


class Worker:
    def __init__(self, workspace: Workspace, device: str, parent: Parent[ExecutorMessage, WorkerMessage]) -> None:
        """Without a `device`, the worker finds the machine's devices and takes the first."""
        self._workspace = workspace
        self._device_name = device
        self._parent = parent
        self._device: WorkerDevice | None = None
        self._run_id = ""
        self._last = Progress("starting", 0)
        self._last_sent = 0.0

    def serve(self) -> None:
        # Read these now, because the files may be updated while this process runs the old code.
        code_version()
        library_versions()
        if hasattr(signal, "SIGUSR1"):
            signal.signal(signal.SIGUSR1, lambda *_: SAVE_REQUESTED.set())
        self._parent.listen()
        while True:
            job = self._parent.messages.get()
            if isinstance(job, WarmUp):
                _import_libraries(job.needs_torch)
                continue
            assert isinstance(job, Job)
            self._parent.log_as(job.id)
            self._run_id = job.id
            self._last = Progress("starting", 0)
            try:
                broken_installation = _import_libraries(job.needs_torch)
                if broken_installation:
                    raise broken_installation
                finished = retry_on_disk_full(partial(self._run_job, job), self._wait_for_room)
            except Exception as error:
                log.exception("The run stopped.")
                self._parent.send(self._explain(job, error))
            else:
                self._parent.send(finished)
            if self._device:
                self._device.release()

    def _explain(self, job: Job, error: Exception) -> GpuFault | RunStopped:
        if self._device:
            fault = self._device.fault(error)
            if fault:
                return fault
        if isinstance(error, NoGpuError):
            return RunStopped(job.id, "no gpu", str(error))
        if is_out_of_memory(error):
            return RunStopped(job.id, "out of memory", one_line(error))
        if is_broken_download(error):
            time.sleep(retry_delay(error, job.attempt))
            return RunStopped(job.id, "lost", describe_download_error(error))
        if hub_status(error) in (401, 403):
            advice = "Accept the model's terms on the hub, and sign in with `hf auth login` where the run trains."
            return RunStopped(job.id, "failed", f"The hub refused the download. {advice}")
        # An unforeseen error may leave the device unusable, so the next run gets a new process.
        return RunStopped(
            job.id, "failed", describe_with_location(error), restart_worker=not isinstance(error, EvalcoreError)
        )

    def _report(self, progress: Progress) -> None:
        is_new = progress.phase != self._last.phase
        self._last = progress
        if is_new or time.monotonic() - self._last_sent >= _PROGRESS_SECONDS:
            self._last_sent = time.monotonic()
            device = (self._device.name, self._device.peak()) if self._device else ("cpu", 0)
            self._parent.send(RunProgress(self._run_id, progress, *device))

    @contextmanager
    def _alone(self) -> Iterator[bool]:
        self._parent.send(PauseOthers(True))
        answer = self._parent.messages.get()
        assert isinstance(answer, OthersPaused)
        try:
            yield answer.has_shared
        finally:
            self._parent.send(PauseOthers(False))

    def _wait_for_room(self) -> None:
        self._report(Progress(WAITING_FOR_DISK_SPACE, self._last.fraction, self._last.curve))

    def _run_job(self, job: Job) -> RunFinished:
        device = self._ready_device() if job.needs_torch else "cpu"
        workspace = self._workspace
        final = workspace.run_folder(job.id, job.keeps_weights)
        resumable = workspace.resumable(job.id)
        final.parent.mkdir(exist_ok=True)
        if final.exists() and not job.again:
            log.info("Its files are already complete. The last scheduler stopped before it could record them.")
        elif isinstance(job.spec, PretrainSpec):
            from evalcore.pretraining.training.run import pretrain

            resumable.mkdir(parents=True, exist_ok=True)
            # The worker of a killed scheduler may take a moment to exit.
            with FileLock(resumable.with_suffix(".lock")):
                pretrain(job.spec, resumable, self._report, device, job.oom_count)
                publish_folder(resumable, final)
        else:
            scratch = workspace.scratch / f"{job.id}.{uuid.uuid4().hex[:8]}"
            try:
                context = RunContext(
                    self._report,
                    device,
                    workspace.state_file(job.id),
                    job.oom_count,
                    workspace.frozen_states,
                    alone_on_device=self._alone,
                )
                self._execute(localised(workspace, job.spec), scratch, context)
                publish = replace_folder if job.again else publish_folder
                retry_on_disk_full(lambda: publish(scratch, final), self._wait_for_room)
            finally:
                remove_folder(scratch)
        return RunFinished(job.id, job.read_result(final))

    def _ready_device(self) -> str:
        from evalcore.executors.worker_device import WorkerDevice

        self._device = self._device or WorkerDevice(self._device_name, self._parent)
        self._device.get_ready()
        return self._device.name

    def _execute(self, spec: RunSpec, folder: Path, context: RunContext) -> None:
        from evalcore.runners.execution import execute_run

        execute_run(spec, folder, context)


def localised(workspace: Workspace, spec: RunSpec) -> RunSpec:
    """Point a spec at this workspace, which may have moved since the launch or be a Ray node's."""

    def here(data: Dataset) -> Dataset:
        return data.model_copy(update={"root": workspace.data})

    sets = {key: one.model_copy(update={"data": here(one.data)}) for key, one in spec.evaluation_sets.items()}
    datasets = {"data": here(spec.data), "test_sets": spec.test_sets and here(spec.test_sets)}
    return with_source_weights(workspace, spec).model_copy(update=datasets | {"evaluation_sets": sets})


@cache
def _import_libraries(needs_torch: bool) -> Exception | None:
    """Import the code of runs. Return the error if the installation is broken, so that each run fails with it."""
    gc.disable()  # Every collection would walk the libraries' million objects.
    try:
        for module in ("runners.execution", "runners.linear", *(_NEEDING_TORCH if needs_torch else ())):
            importlib.import_module(f"evalcore.{module}")
    except Exception as error:
        return error
    finally:
        gc.freeze()
        gc.enable()
    return None


def serve(workspace: Workspace, device: str, parent: Parent[ExecutorMessage, WorkerMessage]) -> None:
    Worker(workspace, device, parent).serve()
