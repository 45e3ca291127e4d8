"""The one training loop."""

import math
from collections.abc import Callable, Generator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evalcore.models.attention import placed
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network
from evalcore.spec.training import Training
from evalcore.training.batches import epoch_steps
from evalcore.training.devices import Compute, release_memory
from evalcore.training.embedding_rows import EmbeddingRows
from evalcore.training.objectives import Objective
from evalcore.training.optimizer import build_optimizer, rate_factor
from evalcore.training.saving import restore, states_of


@dataclass(frozen=True)
class Step:
    number: int
    """Counted from 1."""
    per_epoch: int
    total: int
    losses: dict[str, Tensor]
    """The task's `loss` and each objective's term, still on the device: reading one makes a GPU wait."""
    state: Callable[[], dict[str, Any]]
    """What `train` needs to go on after this step. Call it before asking for the next."""

    @property
    def epoch(self) -> float:
        return self.number / self.per_epoch

    @property
    def ends_epoch(self) -> bool:
        return self.number % self.per_epoch == 0


class _Chance:
    """The random numbers that dropout draws."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._module = device, torch.get_device_module(device)

    def state_dict(self) -> dict[str, Tensor]:
        own = {} if self._device.type == "cpu" else {self._device.type: self._module.get_rng_state(self._device)}
        return own | {"cpu": torch.get_rng_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        torch.set_rng_state(state["cpu"])
        if self._device.type != "cpu":
            self._module.set_rng_state(state[self._device.type], self._device)


def task_loss(kind: str, logits: Tensor, targets: Tensor) -> Tensor:
    if kind == "regression":
        return functional.mse_loss(logits[:, 0], targets)
    if kind == "span":  # the mean of the start's loss and the end's
        return functional.cross_entropy(logits.transpose(1, 2).flatten(0, 1), targets.flatten())
    return functional.cross_entropy(logits, targets)


def train(
    network: Network,
    inputs: Inputs,
    settings: Training,
    objectives: list[Objective],
    compute: Compute,
    seed: int,
    state: dict[str, Any] | None = None,
) -> Generator[Step, None, None]:
    """Yields after every optimizer step, so that the caller can report, measure and evaluate in between."""
    step_size = settings.batch_size * settings.gradient_accumulation
    per_epoch = math.ceil(len(inputs) / step_size)
    total = per_epoch * settings.epochs
    restore({"network": network}, state or {})
    # The language-model loss gives every token a gradient, through the output layer.
    embeddings = None if settings.aux_lm else EmbeddingRows.of(network, inputs)
    optimizer = build_optimizer(network, settings, {embeddings.whole: embeddings.rows} if embeddings else {})
    scaler, trained = compute.scaler(), [own for group in optimizer.param_groups for own in group["params"]]
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    torch.manual_seed(seed)
    network.train()
    parts = {"optimizer": optimizer, "scaler": scaler, "chance": _Chance(compute.device)}
    terms = {objective.name: objective for objective in objectives}
    done = state["step"] if state else 0
    restore(parts, state or {})
    term_states = {name: state[name] for name in terms} if state and done % per_epoch else {}
    if state:
        state.clear()  # it holds a second copy of every weight

    def state_after(step: int) -> dict[str, Any]:
        return states_of(parts | terms | {"network": network}) | {"step": step}

    for epoch in range(done // per_epoch, settings.epochs):
        for objective in objectives:
            objective.start_epoch(network, inputs, compute, (seed, epoch))
        restore(terms, term_states if epoch == done // per_epoch else {})  # as they were when this epoch began
        for step, items in enumerate(epoch_steps(len(inputs), step_size, seed, epoch), start=epoch * per_epoch):
            if step < done:
                continue
            with embeddings.in_use() if embeddings else nullcontext():
                losses = accumulate(
                    network, inputs, items, compute.fitting(settings.batch_size), objectives, compute, scaler
                )
            if settings.clip:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(trained, settings.clip, foreach=compute.device.type != "mps")
            for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
                group["lr"] = peak * rate_factor(step, total, settings)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            if embeddings:
                (group,) = (own for own in optimizer.param_groups if any(p is embeddings.rows for p in own["params"]))
                embeddings.write_back(group["lr"] * group["weight_decay"])
            if compute.device.type == "cpu" and step % 20 == 19:
                release_memory()  # batches of ever new sizes leave ever more gaps in the heap
            yield Step(step + 1, per_epoch, total, losses, partial(state_after, step + 1))


def accumulate(
    network: Network,
    inputs: Inputs,
    items: np.ndarray,
    batch_size: int,
    objectives: list[Objective],
    compute: Compute,
    scaler: torch.amp.GradScaler,
) -> dict[str, Tensor]:
    """Add the gradient of one step's items, batch by batch, and return their mean losses."""
    losses: dict[str, Tensor] = {}
    for batch in np.split(items, range(batch_size, len(items), batch_size)):
        sequences = inputs.batch(batch)
        with compute.autocast():
            output = network(sequences, with_states=bool(objectives))
            terms = {objective.name: objective.term(output, sequences) for objective in objectives}
        loss = task_loss(network.task.kind, output.logits, placed(inputs.targets[batch], compute.device))
        whole = loss + sum(objective.weight * terms[objective.name] for objective in objectives)
        # Weighted by its examples, so that a short last batch counts as it would inside one large batch.
        share = len(batch) / len(items)
        scaler.scale(whole * share).backward()
        for name, value in {"loss": loss, **terms}.items():
            losses[name] = losses.get(name, 0) + value.detach() * share
    return losses
