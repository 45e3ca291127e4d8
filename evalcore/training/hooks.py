"""The arguments that a method's hooks receive."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from evalcore.errors import EvalcoreError
from evalcore.models.batch import Batch
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network
from evalcore.training.batches import evaluating
from evalcore.training.devices import DeviceSetup
from evalcore.training.rng import RngState

_BATCH = 16


@dataclass(frozen=True)
class Position:
    """The position of an optimizer step in training. `after_step` receives it."""

    number: int = 1
    """The step's number, counted from 1."""
    total: int = 1
    epoch: int = 0
    """The epoch, counted from 0."""

    @property
    def progress(self) -> float:
        """The share of training that is done, from 0 to 1."""
        return self.number / self.total


class Step:
    """One batch after its forward pass. `loss` and `term` receive it.

    Attributes:
        logits: [examples, classes, labels or options], or [examples, 1] for a score. Spans have [windows, length, 2]
            and tagging [windows, length, tags], with −∞ at the padding.
        real: A mask of the rows of `states` that are real tokens, or None if all are.
        number: The optimizer step, counted from 1.
        total: The number of optimizer steps in the run.
        epoch: The epoch, counted from 0.
        progress: The share of training that is done, from 0 to 1.

    Example:
        ```python
        def term(self, step):
            return self.weight * step.log(step.pooled.norm(dim=1).mean())
        ```
    """

    def __init__(
        self,
        network: Network,
        batch: Batch,
        position: Position,
        with_states: bool,
        on_replay: Callable[[], None] | None = None,
    ) -> None:
        self._network = network
        self._batch = batch
        self._position = position
        self._on_replay = on_replay
        self._rng_state = RngState(network.device).state_dict() if on_replay and not with_states else {}
        self._output = network(batch, with_states)
        self.number = position.number
        self.total = position.total
        self.epoch = position.epoch
        self.progress = position.progress
        self.logits = self._output.logits
        self.real = self._output.real
        self.logged: Tensor | None = None

    @property
    def targets(self) -> Tensor:
        """The labels, in the order of `logits`. In tagging, a piece with no tag has −100."""
        return self._batch["targets"]

    @cached_property
    def task_loss(self) -> Tensor:
        """The task's own loss on this batch, with the recipe's label smoothing and class weights."""
        return self._network.loss(self._output, self._batch)

    @cached_property
    def states(self) -> list[Tensor]:
        """Each layer's [tokens, width] states, embeddings first. They have no padding, and are in no fixed order."""
        if self._output.states:
            return self._output.states
        if not self._on_replay:
            raise EvalcoreError("A method with supports_graphs that reads step.states must also set reads_states.")
        self._on_replay()
        with RngState(self._network.device).forked() as rng:
            rng.load_state_dict(self._rng_state)
            return self._network(self._batch, with_states=True).states

    @property
    def inputs(self) -> dict[str, Tensor]:
        """The padded [sequences, length] arguments of a stock model, in the order of the examples."""
        arrays = self._batch.arrays
        names = ("input_ids", "attention_mask", "token_type_ids")
        return {name: arrays[name][arrays.get("back", slice(None))] for name in names if name in arrays}

    @property
    def pooled(self) -> Tensor:
        """The last layer's [sequences, width] state of the token that the head reads."""
        lengths = self.inputs["attention_mask"].sum(dim=1)
        starts = torch.from_numpy(self._batch.starts).to(lengths.device)
        return self.states[-1][starts + self._network.pooled_position % lengths]

    def forward(self) -> "Step":
        """Run the same batch again with different dropout, and return that step."""
        return Step(self._network, self._batch, self._position, bool(self._output.states), self._on_replay)

    def language_model_loss(self) -> Tensor:
        """Return each sequence's mean next-token loss, averaged over the batch."""
        if "next_tokens" not in self._batch.arrays:
            raise EvalcoreError("A method that calls step.language_model_loss() must set needs_language_model.")
        return self._network.vocabulary.loss(self.states[-1], self._batch)

    def log(self, value: Tensor) -> Tensor:
        """Plot `value` on the method's curve instead of what `term` returns. Return `value`."""
        self.logged = value
        return value


class Epoch:
    """The epoch that is about to start. `start_epoch` receives it.

    Attributes:
        number: The epoch, counted from 0.
        device: The device that the run trains on.
    """

    def __init__(self, number: int, network: Network, inputs: Inputs, compute: DeviceSetup, seed: int) -> None:
        self.number = number
        self.device = compute.device
        self._network = network
        self._inputs = inputs
        self._compute = compute
        self._seed = seed

    def states(self) -> Iterator[list[Tensor]]:
        """Yield states like `Step.states` for small batches of the training rows, with no dropout or gradient."""
        network = self._network
        size = self._compute.micro_batch_size(_BATCH)
        order = np.random.RandomState([self._seed, self.number, 1]).permutation(len(self._inputs))
        for items in np.split(order, range(_BATCH, len(order), _BATCH)):
            parts = [self._inputs.sequences(part) for part in np.split(items, range(size, len(items), size))]
            with evaluating(network), self._compute.autocast():
                found = [network(network.batch(sequences), with_states=True).states for sequences in parts]
            yield [torch.cat(layer) for layer in zip(*found, strict=True)]
