"""What a method's hooks are given."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from evalcore.models.batch import Batch
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network, Output
from evalcore.training.batches import evaluating
from evalcore.training.devices import Compute

_BATCH = 16


class Step:
    """One batch on its way through the model."""

    def __init__(self, network: Network, batch: Batch, output: Output) -> None:
        self._network, self._batch = network, batch
        self.logits, self.states, self.real = output.logits, output.states, output.real
        self.logged: Tensor | None = None

    def language_model_loss(self) -> Tensor:
        """Each sequence's mean next-token loss, averaged over the batch."""
        return self._network.vocabulary.loss(self.states[-1], self._batch)

    def log(self, value: Tensor) -> Tensor:
        """Draws this on the method's curve, in place of what `term` returns. Returns it."""
        self.logged = value
        return value


class Epoch:
    def __init__(self, number: int, network: Network, inputs: Inputs, compute: Compute, seed: int) -> None:
        self.number, self.device = number, compute.device
        self._network, self._inputs, self._compute, self._seed = network, inputs, compute, seed

    def states(self) -> Iterator[list[Tensor]]:
        """Like `Step.states`, for one small batch of the training rows after another, with no dropout or gradient."""
        network, size = self._network, self._compute.micro_batch_size(_BATCH)
        order = np.random.RandomState([self._seed, self.number, 1]).permutation(len(self._inputs))
        for items in np.split(order, range(_BATCH, len(order), _BATCH)):
            parts = [self._inputs.sequences(part) for part in np.split(items, range(size, len(items), size))]
            with evaluating(network), self._compute.autocast():
                found = [network(network.batch(sequences), with_states=True).states for sequences in parts]
            yield [torch.cat(layer) for layer in zip(*found, strict=True)]
