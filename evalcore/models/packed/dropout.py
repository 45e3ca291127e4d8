"""Faster dropout for the CPU, where torch's own spends a tenth of a step on drawing random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 2**16


def dropout(states: Tensor, p: float) -> Tensor:
    """Apply dropout with 16 random bits per value.

    The bits are seeded from torch's generator, so runs stay repeatable.
    """
    dropped = round(p * _LEVELS)
    if states.device.type != "cpu" or not 0 < dropped < _LEVELS:
        return nn.functional.dropout(states, p)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((states.numel() + 3) // 4)
    kept = torch.from_numpy((bits.view(np.uint16)[: states.numel()] >= dropped).view(np.uint8))
    return _Masked.apply(states, kept.view(states.shape), _LEVELS / (_LEVELS - dropped))


class _Masked(torch.autograd.Function):
    """Applies a byte mask. The scale is applied separately, because half precision would round it."""

    @staticmethod
    def forward(context: Any, states: Tensor, kept: Tensor, scale: float) -> Tensor:
        context.save_for_backward(kept)
        context.scale = scale
        return kept.to(states.dtype).mul_(states).mul_(scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (kept,) = context.saved_tensors
        return kept.to(gradient.dtype).mul_(gradient).mul_(context.scale), None, None


class _Dropout(nn.Dropout):
    def forward(self, states: Tensor) -> Tensor:
        return dropout(states, self.p) if self.training else states


@contextmanager
def fast_cpu_dropout(model: nn.Module) -> Iterator[None]:
    modules = [module for module in model.modules() if type(module) is nn.Dropout]
    for module in modules:
        module.__class__ = _Dropout
    try:
        yield
    finally:
        for module in modules:
            module.__class__ = nn.Dropout
