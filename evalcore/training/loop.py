"""The one training loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evalcore.models.inputs import Inputs
from evalcore.models.network import Network
from evalcore.spec.training import Training
from evalcore.training.batches import epoch_steps
from evalcore.training.devices import Compute
from evalcore.training.objectives import Objective
from evalcore.training.optimizer import build_optimizer, rate_factor


@dataclass(frozen=True)
class Step:
    number: int
    """Counted from 1."""
    per_epoch: int
    total: int
    losses: dict[str, Tensor]
    """The task's `loss` and each objective's term, still on the device: reading one makes a GPU wait."""

    @property
    def epoch(self) -> float:
        return self.number / self.per_epoch

    @property
    def ends_epoch(self) -> bool:
        return self.number % self.per_epoch == 0


def task_loss(kind: str, logits: Tensor, targets: Tensor) -> Tensor:
    if kind == "regression":
        return functional.mse_loss(logits[:, 0], targets)
    if kind == "span":  # the mean of the start's loss and the end's
        return functional.cross_entropy(logits.transpose(1, 2).flatten(0, 1), targets.flatten())
    return functional.cross_entropy(logits, targets)


def train(
    network: Network, inputs: Inputs, settings: Training, objectives: list[Objective], compute: Compute, seed: int
) -> Iterator[Step]:
    """Yields after every optimizer step, so that the caller can report, measure and evaluate in between."""
    step_size = settings.batch_size * settings.gradient_accumulation
    per_epoch = math.ceil(len(inputs) / step_size)
    total = per_epoch * settings.epochs
    optimizer, scaler = build_optimizer(network, settings), compute.scaler()
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    torch.manual_seed(seed)
    network.train()

    for epoch in range(settings.epochs):
        for objective in objectives:
            objective.start_epoch(network, inputs, compute, (seed, epoch))
        for step, items in enumerate(epoch_steps(len(inputs), step_size, seed, epoch), start=epoch * per_epoch):
            losses = accumulate(network, inputs, items, settings.batch_size, objectives, compute, scaler)
            if settings.clip:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(
                    network.parameters(), settings.clip, foreach=compute.device.type != "mps"
                )
            for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
                group["lr"] = peak * rate_factor(step, total, settings)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            yield Step(step + 1, per_epoch, total, losses)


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
        loss = task_loss(network.task.kind, output.logits, torch.from_numpy(inputs.targets[batch]).to(compute.device))
        whole = loss + sum(objective.weight * terms[objective.name] for objective in objectives)
        # Weighted by its examples, so that a short last batch counts as it would inside one large batch.
        share = len(batch) / len(items)
        scaler.scale(whole * share).backward()
        for name, value in {"loss": loss, **terms}.items():
            losses[name] = losses.get(name, 0) + value.detach() * share
    return losses
