"""The fine-tuning loop."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from evalcore.models.inputs import Inputs
from evalcore.models.network import Network
from evalcore.spec.training import Training
from evalcore.training.batches import epoch_steps
from evalcore.training.devices import Compute, release_memory
from evalcore.training.objectives import Objective
from evalcore.training.optimizer import rate_factor
from evalcore.training.rng import RngState
from evalcore.training.saving import restore, states_of
from evalcore.training.step import ExecutionPath, Stepper


@dataclass(frozen=True)
class Step:
    number: int
    """Counted from 1."""
    per_epoch: int
    total: int
    names: tuple[str, ...]
    losses: Tensor
    """The task's `loss` and each objective's term, still on the device: reading one makes the host wait."""
    state: Callable[[], dict[str, Any]]
    """What `train` needs to go on after this step. Call it before asking for the next."""

    @property
    def epoch(self) -> float:
        return self.number / self.per_epoch

    @property
    def ends_epoch(self) -> bool:
        return self.number % self.per_epoch == 0


def train(
    network: Network,
    inputs: Inputs,
    settings: Training,
    objectives: list[Objective],
    compute: Compute,
    path: ExecutionPath,
    seed: int,
    state: dict[str, Any] | None = None,
) -> Generator[Step, None, None]:
    """Yields after every optimizer step, so that the caller can report, measure and evaluate in between."""
    step_size = settings.batch_size * settings.gradient_accumulation
    per_epoch = math.ceil(len(inputs) / step_size)
    total = per_epoch * settings.epochs
    restore({"network": network}, state or {})
    skips_embeddings = state.get("skips_embeddings", True) if state else None
    with Stepper(network, inputs, settings, objectives, compute, path, skips_embeddings) as stepper:
        torch.manual_seed(seed)
        parts = {"optimizer": stepper.optimizer, "scaler": stepper.scaler, "chance": RngState(compute.device)}
        terms = {objective.name: objective for objective in objectives}
        done = state["step"] if state else 0
        restore(parts, state or {})
        # Within an epoch, these go back to what was saved after the objectives have started it a second time.
        restarted = terms | {"chance": parts["chance"]}
        as_saved = {name: state[name] for name in restarted} if state and done % per_epoch else {}
        if state:
            state.clear()  # it holds a second copy of every weight

        def state_after(step: int) -> dict[str, Any]:
            about = {"step": step, "skips_embeddings": stepper.skips_embeddings}
            return states_of(parts | terms | {"network": network}) | about

        for epoch in range(done // per_epoch, settings.epochs):
            for objective in objectives:
                objective.start_epoch(network, inputs, compute, (seed, epoch))
            restore(restarted, as_saved if epoch == done // per_epoch else {})
            for step, items in enumerate(epoch_steps(len(inputs), step_size, seed, epoch), start=epoch * per_epoch):
                if step < done:
                    continue
                losses = stepper(items, rate_factor(step, total, settings))
                if compute.device.type == "cpu" and step % 20 == 19:
                    release_memory(compute.device)  # batches of ever new sizes leave ever more gaps in the heap
                yield Step(step + 1, per_epoch, total, ("loss", *terms), losses, partial(state_after, step + 1))
