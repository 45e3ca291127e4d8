"""The training loop, for fine-tuning and pre-training."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from evalcore import registry
from evalcore.training.acceleration.embedding_rows import resize_saved_moments
from evalcore.training.batches import Sampler
from evalcore.training.changing_weights import ChangingWeights
from evalcore.training.devices import release_memory
from evalcore.training.hooks import Epoch, Position
from evalcore.training.method_state import MethodState
from evalcore.training.optimizer import rate_factor
from evalcore.training.rng import RngState
from evalcore.training.saving import collect_states, restore_states
from evalcore.training.step import ExecutionPath, Stepper, Workload


@dataclass(frozen=True)
class FinishedStep:
    number: int
    """Counted from 1."""
    per_epoch: int
    total: int
    names: tuple[str, ...]
    losses: Tensor
    """The task's loss and each method's term. They are still on the device, because reading them would synchronise."""
    state: Callable[[], dict[str, Any]]
    """Returns the state that `train` needs to resume after this step. Call it before the next step."""

    @property
    def epoch(self) -> float:
        return self.number / self.per_epoch

    @property
    def ends_epoch(self) -> bool:
        return self.number % self.per_epoch == 0


class _Trainable:
    """Saves which weights are trainable, because a method may freeze and unfreeze them during training."""

    def __init__(self, network: nn.Module) -> None:
        self._parameters = dict(network.named_parameters())

    def state_dict(self) -> dict[str, bool]:
        return {name: parameter.requires_grad for name, parameter in self._parameters.items()}

    def load_state_dict(self, state: dict[str, bool]) -> None:
        for name, parameter in self._parameters.items():
            parameter.requires_grad_(state[name])


def train(
    work: Workload, path: ExecutionPath, sampler: Sampler, state: dict[str, Any] | None = None
) -> Generator[FinishedStep, None, None]:
    """Train, and yield after every optimizer step so that the caller can report, measure and evaluate."""
    network = work.network
    device = work.compute.device
    state = {} if state is None else state
    weights = ChangingWeights(network)
    restore_states({"network": weights}, state)
    with Stepper(work, path) as stepper:
        torch.manual_seed(sampler.seed)
        parts = {
            "network": weights,
            "optimizer": stepper.optimizer,
            "scaler": stepper.scaler,
            "chance": RngState(device),
        }
        parts |= {"trainable": _Trainable(network)}
        for name, method in work.methods.items():
            is_built_in = name in registry.METHODS
            parts[name if is_built_in else f"method {name}"] = MethodState(method, network, device, is_built_in)
        if state:
            resize_saved_moments(state["optimizer"], stepper.optimizer, network, work.inputs)
        restore_states(parts, state)
        done = state.get("step", 0)
        stepper.with_states |= state.get("with_states", False)

        def state_after(step: int) -> dict[str, Any]:
            return collect_states(parts) | {"step": step, "with_states": stepper.with_states}

        for step in range(done, sampler.total):
            epoch, within_epoch = divmod(step, sampler.per_epoch)
            if step == done or not within_epoch:
                for name in work.methods_with("start_epoch"):
                    work.call(
                        name, "start_epoch", Epoch(epoch, network, work.inputs, work.compute, sampler.seed), epoch
                    )
                if within_epoch:  # `start_epoch` has just run a second time for this epoch, so undo its effects.
                    restore_states(parts, state)
                state.clear()  # It holds a second copy of every weight.
            position = Position(step + 1, sampler.total, epoch)
            losses = stepper(sampler.items(step), rate_factor(step, sampler.total, work.settings), position)
            for name in work.methods_with("after_step"):
                work.call(name, "after_step", position, step)
            if device.type == "cpu" and step % 20 == 19:
                release_memory(device)  # Batches of varying sizes fragment the heap.
            names = ("loss", *stepper.terms)
            yield FinishedStep(
                step + 1, sampler.per_epoch, sampler.total, names, losses, partial(state_after, step + 1)
            )
