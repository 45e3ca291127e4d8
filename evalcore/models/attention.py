"""Attention over sequences that are packed end to end."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evalcore.models import varlen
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


def placed(array: np.ndarray, device: torch.device | str) -> Tensor:
    """On CUDA without waiting for the kernels that are queued."""
    return torch.from_numpy(array).to(device, non_blocking=torch.device(device).type == "cuda")


class PackedAttention:
    """Sequences of like length are padded together for the attention itself, and packed again after it."""

    def __init__(self, lengths: np.ndarray, device: torch.device | str = "cpu") -> None:
        """`lengths` must be falling."""
        self._on_cpu = torch.device(device).type == "cpu"
        # A GPU gains more from one large kernel than from less padding.
        groups = np.split(lengths, length_cuts(lengths, _GROUP_COST) if self._on_cpu else [])
        masks = [np.arange(group[0]) < group[:, None] for group in groups]
        self._real = [placed(mask, device) for mask in masks]
        real = np.concatenate([mask.flatten() for mask in masks])
        # Padding repeats the token before it, and is masked.
        self._to_padded, self._to_packed = placed(real.cumsum() - 1, device), placed(np.flatnonzero(real), device)
        self._is_padded = not real.all()
        self._bounds, self._longest = placed(np.r_[0, lengths.cumsum()].astype(np.int32), device), int(lengths[0])

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, drop: float, causal: bool, window: int | None
    ) -> Tensor:
        """Three [1, heads, tokens, size] → [1, tokens, heads, size]."""
        heads, sizes = query.shape[1], [real.numel() for real in self._real]
        packed = []
        for states in (query, key, value):
            states = states.squeeze(0).transpose(0, 1)
            if states.shape[1] < heads:  # grouped-query attention
                states = states.repeat_interleave(heads // states.shape[1], dim=1)
            packed.append(states)
        if not drop and not window and varlen.is_usable(value, causal):
            # Rotary positions leave queries and keys in fp32.
            return varlen.attend([own.to(value.dtype) for own in packed], self._bounds, self._longest, scale, causal)[
                None
            ]
        parts = [(own.index_select(0, self._to_padded) if self._is_padded else own).split(sizes) for own in packed]
        outputs = []
        for real, *group in zip(self._real, *parts, strict=True):
            q, k, v = (states.unflatten(0, real.shape).transpose(1, 2) for states in group)
            allowed = _allowed(real, causal, window)
            if drop and self._on_cpu:  # torch's fused kernel for the CPU has no dropout
                weights = torch.add(torch.where(allowed, 0.0, -torch.inf).to(q.dtype), q @ k.mT, alpha=scale)
                output = dropout(weights.softmax(dim=-1), drop) @ v
            else:
                output = functional.scaled_dot_product_attention(q, k, v, allowed, drop, scale=scale)
            outputs.append(output.transpose(1, 2).flatten(0, 1))
        joined = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return (joined.index_select(0, self._to_packed) if self._is_padded else joined)[None]


def _allowed(real: Tensor, causal: bool, window: int | None) -> Tensor:
    allowed = real[:, None, None, :]
    if causal or window:
        places = torch.arange(real.shape[1], device=real.device)
        behind = places[:, None] - places
        allowed = allowed & ((behind >= 0) | (not causal)) & (behind.abs() < (window or real.shape[1]))
        allowed = allowed | (behind == 0)  # or a padding token might see nothing, which gives NaN
    return allowed
