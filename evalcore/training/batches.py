"""Form batches for training and for evaluation."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Protocol

import numpy as np
import torch
from torch import nn

from evalcore.config.training import Training


def epoch_steps(count: int, step_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    """Return the items of each optimizer step. They depend only on the seed, never on the model or on lengths."""
    order = np.random.RandomState([seed, epoch]).permutation(count)
    return np.split(order, range(step_size, count, step_size))


class Sampler(Protocol):
    seed: int
    total: int
    per_epoch: int

    def items(self, step: int) -> np.ndarray:
        """Return the items of an optimizer step, counted from 0."""


class EpochSampler:
    def __init__(self, count: int, settings: Training, seed: int) -> None:
        step_size = settings.batch_size * settings.gradient_accumulation
        self.seed = seed
        self.per_epoch = math.ceil(count / step_size)
        self.total = self.per_epoch * settings.epochs
        self._epoch = lru_cache(maxsize=1)(partial(epoch_steps, count, step_size, seed))

    def items(self, step: int) -> np.ndarray:
        return self._epoch(step // self.per_epoch)[step % self.per_epoch]


def batches_by_length(lengths: np.ndarray, tokens: int, items: np.ndarray) -> Iterator[np.ndarray]:
    """Yield evaluation batches, longest first, each with about this many tokens."""
    order = items[np.argsort(-lengths[items], kind="stable")]
    while len(order):
        size = max(tokens // lengths[order[0]], 1)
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
