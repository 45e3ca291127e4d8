"""Forming batches, for training and for evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from evalcore.models.inputs import Inputs
from evalcore.training.devices import Compute


def epoch_steps(count: int, step_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    """The items of each optimizer step. They depend on the seed alone, never on the model or on lengths."""
    order = np.random.RandomState([seed, epoch]).permutation(count)
    return np.split(order, range(step_size, count, step_size))


def by_length(inputs: Inputs, compute: Compute, items: np.ndarray) -> Iterator[np.ndarray]:
    """Evaluation batches: longest first, each with about the same number of tokens."""
    tokens = compute.fitting(2048 if compute.device.type == "cpu" else 16_384)
    order = items[np.argsort(-inputs.lengths[items], kind="stable")]
    while len(order):
        size = max(tokens // inputs.lengths[order[0]], 1)
        yield order[:size]
        order = order[size:]


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    was_training = network.training
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        network.train(was_training)
