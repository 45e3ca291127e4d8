"""A pre-training, top to bottom. Started again on the same folder, it goes on from its last saved state."""

import logging
import math
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from torch import Tensor

from evalcore.disk import NO_ROOM, flush, publish_folder, when_there_is_room, write_text
from evalcore.errors import EvalcoreError
from evalcore.models.dropout import use_quick_dropout
from evalcore.models.vocabulary import Vocabulary
from evalcore.spec.pretraining import PretrainResult, PretrainSpec, checkpoint_folder
from evalcore.spec.run import RESULT_FILE, SPEC_FILE, Progress, Report
from evalcore.spec.training import Training
from evalcore.training.batches import evaluating
from evalcore.training.devices import Compute, prepare
from evalcore.training.optimizer import build_optimizer, rate_factor
from evalcore.training.pretraining.setup import initial_model, prepare_corpus
from evalcore.training.pretraining.tokens import TokenFile
from evalcore.training.saving import SavedState, restore, states_of

HELDOUT_TOKENS = 32_768
"""Perplexity is measured on evenly spaced held-out windows, up to this many tokens."""
_POINTS, _MEASUREMENTS = 200, 10
log = logging.getLogger(__name__)


@dataclass
class _Record:
    """With the weights and the optimizer, all that a resumed job needs: data order and dropout follow from the step."""

    step: int = 0
    seconds: float = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """Of the steps since the curve's last point."""


def pretrain(
    spec: PretrainSpec, folder: Path, report: Report = lambda progress: None, device: str = "cpu", halvings: int = 0
) -> PretrainResult:
    working = folder / "working"
    if not (folder / RESULT_FILE).exists():
        result = _train(spec, folder, working, report, prepare(device, spec.settings.precision, halvings=halvings))
        write_text(folder / SPEC_FILE, spec.model_dump_json(indent=1))
        write_text(folder / RESULT_FILE, result.model_dump_json(indent=1))
    shutil.rmtree(working, ignore_errors=True)
    return PretrainResult.model_validate_json((folder / RESULT_FILE).read_text(encoding="utf-8"))


def _train(spec: PretrainSpec, folder: Path, working: Path, report: Report, compute: Compute) -> PretrainResult:
    started, settings, steps = time.perf_counter(), spec.settings, spec.settings.sized("steps")
    prepare_corpus(spec, working / "corpus", report)
    train, heldout = (
        TokenFile(working / "corpus" / f"{n}.bin", settings.sized("context")) for n in ("train", "heldout")
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(working / "corpus")
    model = initial_model(spec, tokenizer).to(compute.device)
    use_quick_dropout(model)
    vocabulary = Vocabulary(model, model.get_output_embeddings().out_features)
    vocabulary.check()
    rates = Training(
        learning_rate=settings.sized("learning_rate"),
        warmup=settings.warmup,
        weight_decay=settings.weight_decay,
        schedule="cosine",
    )
    optimizer, scaler, record = build_optimizer(model, rates), compute.scaler(), _Record()
    parts = {"model": model, "optimizer": optimizer, "scaler": scaler}
    saved = SavedState(working / "state.pt")
    if state := saved.load():
        restore(parts, state)
        record = _Record(**state["record"])
        del state
        log.info("Resuming after step %d", record.step)
    started -= record.seconds

    def measure_and_keep() -> None:
        record.curve[-1]["perplexity"] = perplexity(model, vocabulary, heldout, compute)
        log.info("%s", record.curve[-1])
        if record.step in kept_steps:
            when_there_is_room(
                lambda: _keep(model, tokenizer, folder / checkpoint_folder(record.step), working),
                lambda: report(Progress(NO_ROOM, record.step / steps, record.curve)),
            )

    kept_steps = set(settings.checkpoint_steps)
    measured_steps = kept_steps | {steps * index // _MEASUREMENTS for index in range(_MEASUREMENTS)}
    if not record.step:
        record.curve = [{"step": 0}]
        measure_and_keep()
    model.train()
    last_point = time.perf_counter()
    timed_steps, batch_size = 0, settings.sized("batch_size")
    while record.step < steps:
        torch.manual_seed(settings.seed * 2**31 + record.step)
        count = batch_size * settings.gradient_accumulation
        windows = torch.from_numpy(train.in_random_order(record.step * count, count, settings.seed)).to(compute.device)
        loss = 0.0
        for batch in windows.split(compute.fitting(batch_size)):
            with compute.autocast():
                states, targets = _states_and_targets(model, batch)
                share = 1 / windows[:, 1:].numel()
                part = vocabulary.loss(states, targets, torch.full(targets.shape, share, device=compute.device))
            scaler.scale(part).backward()
            loss += part.item()
            report(Progress("training", record.step / steps, record.curve))
        if not math.isfinite(loss):
            raise EvalcoreError(f"The loss is not finite at step {record.step + 1}. Try a lower learning rate.")
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), rates.clip)
        for group in optimizer.param_groups:
            group["lr"] = rates.learning_rate * rate_factor(record.step, steps, rates)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

        record.step, timed_steps = record.step + 1, timed_steps + 1
        record.losses.append(loss)
        # The first steps are points too, or a long job would show nothing for hours.
        if (
            record.step % math.ceil(steps / _POINTS) == 0
            or record.step in measured_steps
            or record.step in (1, 10, 100)
        ):
            speed = timed_steps * settings.tokens_per_step / (time.perf_counter() - last_point)
            record.curve.append(
                {"step": record.step, "loss": float(np.mean(record.losses)), "tokens_per_second": speed}
            )
            record.losses = []
            if record.step in measured_steps:
                measure_and_keep()
            last_point, timed_steps = time.perf_counter(), 0
        if record.step in kept_steps or saved.is_due:
            record.seconds = time.perf_counter() - started
            saved.save(states_of(parts) | {"record": vars(record)})
        report(Progress("training", record.step / steps, record.curve))

    pd.DataFrame(record.curve).to_parquet(folder / "curve.parquet", index=False)
    flush(folder / "curve.parquet")
    return PretrainResult(
        perplexity={int(point["step"]): point["perplexity"] for point in record.curve if point["step"] in kept_steps},
        tokens={"train": train.tokens, "heldout": heldout.tokens},
        parameters=model.num_parameters(),
        seconds=time.perf_counter() - started,
        provenance=compute.provenance() | {"micro_batch": compute.fitting(batch_size)},
    )


def _states_and_targets(model: Any, windows: Tensor) -> tuple[Tensor, Tensor]:
    states = model.base_model(input_ids=windows, use_cache=False).last_hidden_state
    return states[:, :-1].flatten(0, 1), windows[:, 1:].flatten()


def perplexity(model: Any, vocabulary: Vocabulary, text: TokenFile, compute: Compute) -> float:
    """Per token. A window's first token has nothing before it, and is not scored."""
    context = text.read(np.zeros(1, int)).shape[1]
    count = min(text.windows, max(HELDOUT_TOKENS // context, 1))
    windows, logs = torch.from_numpy(text.read(np.arange(count) * text.windows // count)), []
    with evaluating(model):  # in fp32, so that it is the checkpoint's own figure
        for batch in windows.split(compute.fitting(max(2048 // context, 1))):
            logs.append(vocabulary.log_probabilities(*_states_and_targets(model, batch.to(compute.device))).cpu())
    return float(torch.cat(logs).double().mean().neg().exp().clamp(max=1e30))


def _keep(model: Any, tokenizer: Any, final: Path, working: Path) -> None:
    if not final.exists():  # it does if the job was stopped between this and saving its state
        shutil.rmtree(working / "checkpoint", ignore_errors=True)
        model.save_pretrained(working / "checkpoint")
        tokenizer.save_pretrained(working / "checkpoint")
        publish_folder(working / "checkpoint", final)
