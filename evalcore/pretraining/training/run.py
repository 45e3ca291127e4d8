"""Run a pre-training. Started again on the same folder, it resumes from its last saved state."""

import hashlib
import logging
import math
import shutil
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

from evalcore.config.training import Training
from evalcore.pretraining.config import (
    SAVE_REQUEST,
    WORKING_FOLDER,
    Pretraining,
    PretrainProvenance,
    PretrainResult,
    PretrainSpec,
    checkpoint_folder,
)
from evalcore.pretraining.training.objectives import MaskedTokens, NextTokens, Objective
from evalcore.pretraining.training.setup import initial_model, prepare_corpus
from evalcore.runs.context import Progress, Report
from evalcore.runs.files import RESULT_FILE, SPEC_FILE
from evalcore.system.code_version import code_version
from evalcore.system.disk import WAITING_FOR_DISK_SPACE, flush_to_disk, publish_folder, retry_on_disk_full, write_text
from evalcore.training import loop
from evalcore.training.acceleration.fallback import Fallback
from evalcore.training.curve import LossReader
from evalcore.training.devices import DeviceSetup, prepare_device
from evalcore.training.saving import SavedState, earlier_devices
from evalcore.training.step import Workload

_POINTS = 200
_MEASUREMENTS = 10
log = logging.getLogger(__name__)


@dataclass
class _Record:
    """What a resumed job needs besides the loop's state."""

    step: int = 0
    seconds: float = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """The losses of the steps since the curve's last point."""


class _WindowSampler:
    def __init__(self, objective: Objective, settings: Pretraining) -> None:
        self._objective = objective
        self._count = settings.size_setting("batch_size") * settings.gradient_accumulation
        self.seed = settings.seed
        self.total = settings.size_setting("steps")
        self.per_epoch = settings.size_setting("steps")

    def items(self, step: int) -> np.ndarray:
        """Return a step's items. This also seeds its masks and dropout, so that a job resumes the same way anywhere."""
        torch.manual_seed(self.seed * 2**31 + step)
        return self._objective.items(self._objective.train.in_random_order(step * self._count, self._count, self.seed))


def pretrain(
    spec: PretrainSpec, folder: Path, report: Report = lambda progress: None, device: str = "cpu", halvings: int = 0
) -> PretrainResult:
    working = folder / WORKING_FOLDER
    if not (folder / RESULT_FILE).exists():
        compute = prepare_device(device, spec.settings.precision, halvings=halvings)
        saved = SavedState(working / "state.pt")
        fallback = Fallback(saved, compute.device)
        result = fallback.guard(lambda: _train(spec, folder, report, compute, saved, fallback))
        write_text(folder / SPEC_FILE, spec.model_dump_json(indent=1))
        write_text(folder / RESULT_FILE, result.model_dump_json(indent=1))
    shutil.rmtree(working, ignore_errors=True)
    return PretrainResult.model_validate_json((folder / RESULT_FILE).read_text(encoding="utf-8"))


def _train(
    spec: PretrainSpec, folder: Path, report: Report, compute: DeviceSetup, saved: SavedState, fallback: Fallback
) -> PretrainResult:
    started = time.perf_counter()
    settings = spec.settings
    steps = spec.settings.size_setting("steps")
    working = folder / WORKING_FOLDER
    context = settings.size_setting("context")
    prepare_corpus(spec, working / "corpus", report)
    tokenizer = transformers.AutoTokenizer.from_pretrained(working / "corpus")
    model = initial_model(spec, tokenizer).to(compute.device)
    objective = (MaskedTokens if spec.is_masked else NextTokens)(spec, model, tokenizer, working / "corpus")
    network = objective.network
    training = Training(
        learning_rate=settings.size_setting("learning_rate"),
        batch_size=settings.size_setting("batch_size"),
        gradient_accumulation=settings.gradient_accumulation,
        warmup=settings.warmup,
        weight_decay=settings.weight_decay,
        schedule="cosine",
    ).model_copy(update={"max_length": context})
    state = saved.load()
    architecture = hashlib.sha256(model.config.to_json_string().encode()).hexdigest()
    work = Workload(architecture, network, objective.inputs, training, compute, may_pack=not spec.is_masked)
    choice = fallback.choose(work)
    record = _Record(**state.get("record", {}))
    if state:
        log.info("Resuming after step %d", record.step)
    if "model" in state:  # The first release saved the weights under this key.
        state |= {
            "step": record.step,
            "network": {f"model.{name}": value for name, value in state.pop("model").items()},
        }
    started -= record.seconds
    moves = {"earlier_devices": earlier_devices(state, compute.provenance())}

    def tell(phase: str = "training") -> None:
        report(Progress(phase, record.step / steps, record.curve))

    def measure_and_keep() -> None:
        record.curve[-1]["perplexity"] = objective.perplexity(compute)
        log.info("%s", record.curve[-1])
        if record.step in kept_steps:
            final = folder / checkpoint_folder(record.step)
            retry_on_disk_full(lambda: _keep(objective, final, working), lambda: tell(WAITING_FOR_DISK_SPACE))

    kept_steps = set(settings.checkpoint_steps)
    measured_steps = kept_steps | {steps * index // _MEASUREMENTS for index in range(_MEASUREMENTS)}
    if not record.step:
        record.curve = [{"step": 0}]
        measure_and_keep()
    network.register_forward_hook(lambda *_: tell())
    points = _Points(record, settings, measured_steps)
    with closing(loop.train(work, choice.path, _WindowSampler(objective, settings), state)) as finished_steps:
        for step in finished_steps:
            record.step = step.number
            points.reader.add(record.step, step.losses)
            is_asked = (working / SAVE_REQUEST).exists()
            saves = record.step in kept_steps or saved.is_due or is_asked
            if saves or record.step in measured_steps or points.reader.is_due:
                points.read()
            if record.step in measured_steps:
                measure_and_keep()
                points.restart_clock()
            if saves:
                record.seconds = time.perf_counter() - started
                saved.save(step.state() | {"record": vars(record), "provenance": compute.provenance()} | moves)
            if is_asked:
                (working / SAVE_REQUEST).unlink(missing_ok=True)
            tell()

    pd.DataFrame(record.curve).to_parquet(folder / "curve.parquet", index=False)
    flush_to_disk(folder / "curve.parquet")
    return PretrainResult(
        perplexity={int(point["step"]): point["perplexity"] for point in record.curve if point["step"] in kept_steps},
        tokens={"train": objective.train.tokens, "heldout": objective.heldout.tokens},
        parameters=model.num_parameters(),
        seconds=time.perf_counter() - started,
        provenance=PretrainProvenance(
            **compute.provenance(),
            **code_version(),
            **moves,
            **choice.provenance(network),
            micro_batch=compute.micro_batch_size(training.batch_size),
        ),
    )


class _Points:
    """Turns the steps' losses into the record's curve."""

    def __init__(self, record: _Record, settings: Pretraining, measured_steps: set[int]) -> None:
        self.reader = LossReader()
        self._record = record
        self._tokens_per_step = settings.tokens_per_step
        self._every = math.ceil(settings.size_setting("steps") / _POINTS)
        # Also plot the first steps. Otherwise a long job would show nothing for hours.
        self._also = measured_steps | {1, 10, 100}
        self.restart_clock()

    def restart_clock(self) -> None:
        self._since = time.perf_counter()
        self._since_step = self._record.step

    def read(self) -> None:
        record = self._record
        losses = self.reader.read()
        points = len(self._record.curve)
        speed = (record.step - self._since_step) * self._tokens_per_step / (time.perf_counter() - self._since)
        for step, (loss,) in losses.items():
            record.losses.append(loss)
            if step % self._every == 0 or step in self._also:
                record.curve.append({"step": step, "loss": float(np.mean(record.losses)), "tokens_per_second": speed})
                record.losses = []
        if len(record.curve) > points:
            self.restart_clock()


def _keep(objective: Objective, final: Path, working: Path) -> None:
    if not final.exists():  # It exists if the job was stopped after writing it but before saving its state.
        shutil.rmtree(working / "checkpoint", ignore_errors=True)
        objective.save(working / "checkpoint")
        publish_folder(working / "checkpoint", final)
