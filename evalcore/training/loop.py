"""The training loop, for fine-tuning and pre-training."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from evalcore.training.batches import Sampler
from evalcore.training.devices import release_memory
from evalcore.training.hooks import Epoch
from evalcore.training.methods import MethodState
from evalcore.training.optimizer import rate_factor
from evalcore.training.rng import RngState
from evalcore.training.saving import restore, states_of
from evalcore.training.step import ExecutionPath, Stepper, Workload


@dataclass(frozen=True)
class FinishedStep:
    number: int
    """Counted from 1."""
    per_epoch: int
    total: int
    names: tuple[str, ...]
    losses: Tensor
    """The task's `loss` and each method's term, still on the device: reading one makes the host wait."""
    state: Callable[[], dict[str, Any]]
    """What `train` needs to go on after this step. Call it before asking for the next."""

    @property
    def epoch(self) -> float:
        return self.number / self.per_epoch

    @property
    def ends_epoch(self) -> bool:
        return self.number % self.per_epoch == 0


def train(
    work: Workload, path: ExecutionPath, sampler: Sampler, state: dict[str, Any] | None = None
) -> Generator[FinishedStep, None, None]:
    """Yields after every optimizer step, so that the caller can report, measure and evaluate in between."""
    network, device, state = work.network, work.compute.device, {} if state is None else state
    restore({"network": network}, state)
    with Stepper(work, path, state.get("skips_embeddings", True) if state else None) as stepper:
        torch.manual_seed(sampler.seed)
        parts = {
            "network": network,
            "optimizer": stepper.optimizer,
            "scaler": stepper.scaler,
            "chance": RngState(device),
        }
        parts |= {name: MethodState(method, device) for name, method in work.methods.items()}
        restore(parts, state)
        done = state.get("step", 0)

        def state_after(step: int) -> dict[str, Any]:
            return states_of(parts) | {"step": step, "skips_embeddings": stepper.skips_embeddings}

        for step in range(done, sampler.total):
            epoch, within_epoch = divmod(step, sampler.per_epoch)
            if step == done or not within_epoch:
                for method in work.methods.values():
                    method.start_epoch(Epoch(epoch, network, work.inputs, work.compute, sampler.seed))
                if within_epoch:  # the methods have started this epoch a second time
                    restore(parts, state)
                state.clear()  # it holds a second copy of every weight
            losses = stepper(sampler.items(step), rate_factor(step, sampler.total, work.settings))
            if device.type == "cpu" and step % 20 == 19:
                release_memory(device)  # batches of ever new sizes leave ever more gaps in the heap
            names = ("loss", *stepper.terms)
            yield FinishedStep(
                step + 1, sampler.per_epoch, sampler.total, names, losses, partial(state_after, step + 1)
            )
