"""Attention over sequences that are packed end to end."""

import torch
from torch import Tensor
from torch.nn import functional

from evalcore.models.batch import Batch
from evalcore.models.packed import varlen
from evalcore.models.packed.dropout import dropout
from evalcore.models.packed.selection import Selection


class PackedAttention:
    """Attention that keeps packed sequences apart.

    It uses a variable-length kernel if one fits. Otherwise it pads each group for the attention, and packs it again.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._sizes = [sequences * length for sequences, length in batch.groups]
        self._tokens = Selection(batch, "groups" if len(batch.groups) > 1 else "tokens")
        self._masks: dict[tuple[bool, int | None], list[Tensor]] = {}
        self.kernel = "padded"
        """The name of the kernel that was used last."""

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, drop: float, causal: bool, window: int | None
    ) -> Tensor:
        """Attend. Query, key and value are [1, heads, tokens, size], and the result is [1, tokens, heads, size]."""
        longest = self._batch.groups[0][1]
        # Rotary positions may leave queries and keys in fp32.
        packed = [states.squeeze(0).transpose(0, 1).to(value.dtype) for states in (query, key, value)]
        if window and window >= longest:
            window = None
        use = (value.device, value.dtype, value.shape[-1], causal, drop, key.shape[1] < query.shape[1])
        kernel = None if window else varlen.checked_kernel(*use)
        if kernel:
            self.kernel = kernel.__name__
            # A static shape's length is that of the run's longest row. The memory-efficient kernel's backward pass
            # refuses a length above the batch's number of tokens.
            longest = min(longest, self._batch.rows)
            return kernel(packed, self._batch["bounds"], longest, scale, drop, causal)[None]
        parts = [self._tokens.spread(states) for states in varlen.with_all_heads(packed)]
        groups = zip(*(part.split(self._sizes) for part in parts), strict=True) if len(self._sizes) > 1 else [parts]
        outputs = []
        for shape, allowed, group in zip(self._batch.groups, self._allowed(causal, window), groups, strict=True):
            q, k, v = (states.unflatten(0, shape).transpose(1, 2) for states in group)
            if drop and value.is_cpu:  # torch's fused CPU kernel has no dropout.
                weights = torch.add(torch.where(allowed, 0.0, -torch.inf).to(q.dtype), q @ k.mT, alpha=scale)
                output = dropout(weights.softmax(dim=-1), drop) @ v
            else:
                output = functional.scaled_dot_product_attention(q, k, v, allowed, drop, scale=scale)
            outputs.append(output.transpose(1, 2).flatten(0, 1))
        return self._tokens.select(torch.cat(outputs) if len(outputs) > 1 else outputs[0])[None]

    def _allowed(self, causal: bool, window: int | None) -> list[Tensor]:
        """Return each group's mask. It is built once for all layers."""
        if (causal, window) not in self._masks:
            groups = self._batch["attention_mask"].bool().split([sequences for sequences, _ in self._batch.groups])
            self._masks[causal, window] = [
                _mask(real[:, :length], causal, window)
                for real, (_, length) in zip(groups, self._batch.groups, strict=True)
            ]
        return self._masks[causal, window]


def _mask(real: Tensor, causal: bool, window: int | None) -> Tensor:
    allowed = real[:, None, None, :]
    if causal or window:
        places = torch.arange(real.shape[1], device=real.device)
        behind = places[:, None] - places
        allowed = allowed & ((behind >= 0) | (not causal)) & (behind.abs() < (window or real.shape[1]))
        allowed = allowed | (behind == 0)  # Otherwise a padding token might attend to nothing, which gives NaN.
    return allowed
