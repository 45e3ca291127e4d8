"""The worker of `evalcore doctor --train`. It is an ordinary worker that is told how to train each run."""

import itertools
import os
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from evalcore.executors.base import RunFinished
from evalcore.executors.channel import Parent
from evalcore.executors.worker import Worker
from evalcore.executors.worker_messages import ExecutorMessage, WorkerMessage
from evalcore.runs.context import Progress, RunContext
from evalcore.runs.spec import RunSpec
from evalcore.scheduler.doctor.check_job import CheckFinished, CheckJob
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace


class CheckWorker(Worker):
    def _run_job(self, job: Job) -> RunFinished:
        assert isinstance(job, CheckJob) and isinstance(job.spec, RunSpec)
        self._job = job
        self._step_ends = dict[float, float]()
        finished = super()._run_job(job)
        # The host waits for the device at the end of an epoch, so whole epochs are timed. The fastest one has
        # neither a graph capture nor a geometry snapshot in it.
        ends = list(self._step_ends.values())
        steps = max(len(ends) // job.spec.training.epochs, 1)
        seconds = [later - earlier for earlier, later in itertools.pairwise(ends[steps - 1 :: steps])]
        return CheckFinished(finished.run, finished.result, steps / min(seconds))

    def _execute(self, spec: RunSpec, folder: Path, context: RunContext) -> None:
        from evalcore.training import saving

        os.environ["EVALCORE_PATH"] = self._job.path
        if self._job.dies_halfway:
            saving.SAVE_SECONDS = 0
        context = replace(context, alone_on_device=lambda: nullcontext(False))  # No other run is on the device.
        super()._execute(spec, folder, replace(context, device="cpu") if self._job.on_cpu else context)

    def _report(self, progress: Progress) -> None:
        if progress.phase == "training":
            self._step_ends.setdefault(progress.fraction, time.perf_counter())
        if self._job.dies_halfway and progress.fraction > 0.4:
            os._exit(1)
        super()._report(progress)


def save_tiny_models(texts: list[str], dropout_by_folder: dict[Path, float]) -> None:
    from evalcore.training.checks.tiny_model import tiny_bert, word_tokenizer

    tokenizer = word_tokenizer(texts)
    for folder, dropout in dropout_by_folder.items():
        tiny_bert(tokenizer, dropout).bert.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def serve(workspace: Workspace, device: str, parent: Parent[ExecutorMessage, WorkerMessage]) -> None:
    os.environ.pop("EVALCORE_PATH", None)
    CheckWorker(workspace, device, parent).serve()
