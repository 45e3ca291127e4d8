"""Attention over sequences that are packed end to end."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evalcore.models.dropout import dropout

_GROUP_COST = 150
"""What one more group costs, in padded tokens."""


def length_cuts(lengths: np.ndarray, group_cost: float) -> list[int]:
    """Where to split falling lengths, for as long as a split saves more padding than another group costs."""
    saved = (lengths[0] - lengths) * np.arange(len(lengths), 0, -1)
    cut = int(saved.argmax())
    if saved[cut] <= group_cost:
        return []
    later = length_cuts(lengths[cut:], group_cost)
    return [*length_cuts(lengths[:cut], group_cost), cut, *(cut + index for index in later)]


class PackedAttention:
    """Sequences of like length are padded together for the attention itself, and packed again after it."""

    def __init__(self, lengths: np.ndarray) -> None:
        """`lengths` must be falling."""
        groups = np.split(lengths, length_cuts(lengths, _GROUP_COST))
        self._real = [torch.from_numpy(np.arange(group[0]) < group[:, None]) for group in groups]
        real = torch.cat([mask.flatten() for mask in self._real])
        # Padding repeats the token before it, and is masked.
        self._to_padded, self._to_packed = real.cumsum(0) - 1, real.nonzero()[:, 0]
        self._is_padded = not real.all()

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, drop: float, causal: bool, window: int | None
    ) -> Tensor:
        """Three [1, heads, tokens, size] → [1, tokens, heads, size]."""
        heads, sizes = query.shape[1], [real.numel() for real in self._real]
        parts = []
        for states in (query, key, value):
            states = states.squeeze(0).transpose(0, 1)
            if states.shape[1] < heads:  # grouped-query attention
                states = states.repeat_interleave(heads // states.shape[1], dim=1)
            parts.append((states.index_select(0, self._to_padded) if self._is_padded else states).split(sizes))
        outputs = []
        for real, *group in zip(self._real, *parts, strict=True):
            q, k, v = (states.unflatten(0, real.shape).transpose(1, 2) for states in group)
            mask = _mask(real, causal, window).to(q.dtype)
            if drop:  # torch's fused kernel for the CPU has no dropout
                weights = torch.add(mask, q @ k.transpose(2, 3), alpha=scale).softmax(dim=-1)
                output = dropout(weights, drop) @ v
            else:
                output = functional.scaled_dot_product_attention(q, k, v, mask, scale=scale)
            outputs.append(output.transpose(1, 2).flatten(0, 1))
        joined = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return (joined.index_select(0, self._to_packed) if self._is_padded else joined)[None]


def _mask(real: Tensor, causal: bool, window: int | None) -> Tensor:
    allowed = real[:, None, None, :]
    if causal or window:
        behind = torch.arange(real.shape[1])[:, None] - torch.arange(real.shape[1])
        allowed = allowed & ((behind >= 0) | (not causal)) & (behind.abs() < (window or real.shape[1]))
    return torch.where(allowed, 0.0, -1e30)  # finite, because a padding token may be allowed to see nothing
