"""`evalcore doctor --train`: train a tiny model through a real worker on each device, in each precision and path."""

import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np

from evalcore.config.training import Training
from evalcore.data import sources
from evalcore.errors import EvalcoreError
from evalcore.executors.base import RunStopped
from evalcore.executors.channel import Channel, ChildExited
from evalcore.executors.worker_messages import GpuFault, WorkerMessage
from evalcore.planning.checkpoints import local_checkpoint
from evalcore.runs.machine import Machine
from evalcore.runs.spec import RunSpec
from evalcore.scheduler.doctor.check_job import CheckFinished, CheckJob
from evalcore.store import files
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system import device_cache
from evalcore.system.processes import NamedFunction, in_subprocess

Level = Literal["ok", "warning", "error"]
Checks = Iterator[tuple[Level, str]]

_TRAINING = Training(epochs=6, batch_size=16, max_train_rows=96, max_eval_rows=64, learning_rate=2e-4, max_length=64)
_TOLERANCES = {"fp32": 0.01, "bf16": 0.05, "fp16": 0.05}
"""Relative errors of the losses and the logits, after all steps."""
_SILENCE_SECONDS = 180


def check_devices(machine: Machine) -> Checks:
    device_cache.clear_topic(device_cache.CRASHES)  # Give anything that crashed before another try.
    devices = list(dict.fromkeys(machine.devices))
    if len(devices) == 1:
        yield from _check(machine, devices[0])
        return
    with ThreadPoolExecutor(len(devices)) as pool:
        for found in pool.map(lambda device: list(_check(machine, device)), devices):
            yield from found


def _check(machine: Machine, device: str) -> Checks:
    gpu = machine.gpus.get(device)
    title, default = (f"{gpu.name} ({device})", gpu.precision) if gpu else (device.upper(), "fp32")
    precisions = {"fp32", default, "fp16"} if gpu else {"fp32", "bf16"} if device == "cpu" else {"fp32"}
    paths = ["stock", "packed", "graphed"] if gpu else ["stock", "packed"] if device == "cpu" else ["stock"]
    with tempfile.TemporaryDirectory() as folder, closing(_Bench(Workspace.at(folder), device)) as bench:
        try:
            bench.make_models()
            bench.train("reference", "fp32", "stock", on_cpu=True)
        except EvalcoreError as error:
            yield "error", f"{title}: {error}"
            return
        working = "stock"
        for precision in sorted(precisions, key=lambda precision: (precision != default, precision)):
            for path in paths:
                level, text = _compare(bench, precision, path)
                yield level, f"{title}, {precision}, {path}: {text}"
                if level == "ok" and precision == default:
                    working = path
        level, text = _resume(bench, default, working)
        yield "warning" if level == "error" and device == "mps" else level, f"{title}, {default}, {working}: {text}"


def _compare(bench: "_Bench", precision: str, path: str) -> tuple[Level, str]:
    name = f"{precision}-{path}"
    try:
        finished = bench.train(name, precision, path)
    except EvalcoreError as error:
        return "error", str(error)
    assert finished is not None
    provenance = finished.result.provenance
    fallback = provenance.fallback
    if fallback:
        return "warning", f"not used. {fallback.partition(' path. ')[2] or fallback}"
    errors = []
    for table, column in (("curve", "loss"), ("predictions", "logits")):
        found, expected = (
            np.stack(files.read_run_table(bench.folder(run), table)[column]) for run in (name, "reference")
        )
        errors.append(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    if max(errors) > _TOLERANCES[precision]:
        advice = "Do not train on it." if path == "stock" else "Set EVALCORE_PATH=stock."
        return "error", f"it is {max(errors):.1%} off fp32 on the CPU. {advice}"
    kernel = f", with {provenance.attention} attention" if provenance.attention else ""
    return "ok", f"{finished.steps_per_second:,.0f} steps a second{kernel}, {max(errors):.2%} off fp32 on the CPU."


def _resume(bench: "_Bench", precision: str, path: str) -> tuple[Level, str]:
    try:
        bench.train("whole", precision, path, dropout=True)
        bench.train("resumed", precision, path, dropout=True, dies_halfway=True)
        bench.train("resumed", precision, path, dropout=True)
    except EvalcoreError as error:
        return "error", f"with dropout and a resume: {error}"
    if "Resuming after step" not in files.log_tail(bench.workspace, "resumed"):
        return "error", "a run whose worker died started over."
    for name in ("predictions", "curve", "geometry"):
        if len({(bench.folder(run) / f"{name}.parquet").read_bytes() for run in ("whole", "resumed")}) > 1:
            return (
                "error",
                f"with dropout, a resumed run has different {name} from an uninterrupted one. Seeds will not repeat.",
            )
    return "ok", "with dropout, a run whose worker died resumed to identical files."


class _Bench:
    """A temporary workspace, with one worker at a time."""

    def __init__(self, workspace: Workspace, device: str) -> None:
        self.workspace = workspace
        self._device = device
        self._wake = threading.Event()
        self._data = sources.load_built_in_task("sample_reviews", None, workspace.data)
        self._worker: Channel[Job, WorkerMessage] | None = None

    def folder(self, run: str) -> Path:
        return self.workspace.run_folder(run, has_weights=False)

    def _model(self, dropout: bool) -> Path:
        return self.workspace.root / ("with-dropout" if dropout else "without-dropout")

    def make_models(self) -> None:
        texts = self._data.read("train")["text"].tolist()
        in_subprocess(NamedFunction("evalcore.scheduler.doctor.check_worker:save_tiny_models"))(
            texts, {self._model(False): 0, self._model(True): 0.1}
        )

    def train(
        self,
        name: str,
        precision: str,
        path: str,
        on_cpu: bool = False,
        dropout: bool = False,
        dies_halfway: bool = False,
    ) -> CheckFinished | None:
        """Return None if the worker died as it was told to."""
        spec = RunSpec(model=local_checkpoint(self._model(dropout)), data=self._data, training=_TRAINING, seed=1)
        # This skips validation, because a study cannot ask for fp16.
        spec = spec.with_settings(precision=precision)
        self._worker = self._worker or Channel(
            self.workspace, "evalcore.scheduler.doctor.check_worker:serve", self._device, self._wake
        )
        self._worker.send(CheckJob(name, spec, path=path, on_cpu=on_cpu, dies_halfway=dies_halfway))
        while self._wake.wait(_SILENCE_SECONDS):
            self._wake.clear()
            for message in self._worker.received():
                if isinstance(message, CheckFinished):
                    return message
                if isinstance(message, RunStopped | GpuFault):
                    self.close()
                    raise EvalcoreError(message.message)
                if isinstance(message, ChildExited):
                    self.close()
                    if dies_halfway:
                        return None
                    raise EvalcoreError(f"The worker {message.description}.")
        self.close()
        raise EvalcoreError(f"The worker hung: it reported nothing for {_SILENCE_SECONDS} s.")

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
