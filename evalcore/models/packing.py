"""Running a stock model's layers on the real tokens only.

The model gets its usual padded batch, so its embeddings and its head are untouched. Hooks pack the tokens into one
sequence before the first layer and spread them out after the last. In between only attention knows the boundaries.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.pytorch_utils import Conv1D

from evalcore.models.attention import PackedAttention, placed

_NAME = "evalcore_packed"
_current: ContextVar["_Pass"] = ContextVar("pass")


def layer_stack(model: nn.Module) -> nn.ModuleList:
    """The list of a model's layers, whatever its family calls it."""
    stacks = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
    return max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()), default=nn.ModuleList([model]))


class _Pass:
    def __init__(self, lengths: np.ndarray, layers: int, read: int | None, unread: float, device: torch.device) -> None:
        self.attention, self.layers_left = PackedAttention(lengths, device), layers
        self._shape = (len(lengths), int(lengths[0]))
        self._real = placed(np.flatnonzero(np.arange(lengths[0]) < lengths[:, None]), device)
        self._read = None if read is None else placed(lengths.cumsum() - lengths + read % lengths, device)
        self._is_packed, self._unread = False, unread

    def _pack(self, padded: Tensor) -> Tensor:
        return padded.expand(*self._shape, -1).flatten(0, 1).index_select(0, self._real)[None]

    def before_layer(self, _: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        if not self._is_packed:
            self._is_packed = True
            if args:
                args = (self._pack(args[0]), *args[1:])
            else:
                kwargs["hidden_states"] = self._pack(kwargs["hidden_states"])
        if rotary := kwargs.get("position_embeddings"):
            kwargs["position_embeddings"] = tuple(map(self._pack, rotary))
        return args, kwargs

    def after_layer(self, _: nn.Module, args: tuple, output: Any) -> Any:
        if self.layers_left:
            return output
        packed = (output[0] if isinstance(output, tuple) else output).squeeze(0)
        padded = _spread(packed, self._real, self._shape[0] * self._shape[1]).unflatten(0, self._shape)
        return (padded, *output[1:]) if isinstance(output, tuple) else padded

    # After the last attention, tokens no longer affect each other, so only the one that the head reads matters.
    def before_dense(self, _: nn.Module, args: tuple) -> tuple:
        return args if self.layers_left or self._read is None else (args[0].index_select(1, self._read),)

    def after_dense(self, _: nn.Module, args: tuple, output: Tensor) -> Tensor:
        if self.layers_left or self._read is None:
            return output
        return _spread(output.squeeze(0), self._read, len(self._real), self._unread)[None]


def _spread(rows: Tensor, places: Tensor, count: int, rest: float = 0) -> Tensor:
    return rows.new_full((count, rows.shape[1]), rest).index_copy_(0, places, rows)


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: None = None, **options: Any
) -> tuple[Tensor, None]:
    current = _current.get()
    current.layers_left -= 1
    scale, causal = options.get("scaling") or query.shape[-1] ** -0.5, getattr(module, "is_causal", False)
    drop, window = options.get("dropout", 0.0), options.get("sliding_window")
    return current.attention(query, key, value, scale, drop, causal, window), None


AttentionInterface.register(_NAME, _attend)


@contextmanager
def packed(model: Any, stack: nn.ModuleList, lengths: np.ndarray, read: int | None, unread: float) -> Iterator[None]:
    """For one forward pass over falling `lengths`.

    With `read`, the last layer is finished for that position alone, and the others get the value `unread`.
    """
    current = _Pass(lengths, model.config.num_hidden_layers, read, unread, model.device)
    with ExitStack() as undo:
        for layer in stack:
            undo.enter_context(layer.register_forward_pre_hook(current.before_layer, with_kwargs=True))
            undo.enter_context(layer.register_forward_hook(current.after_layer))
        for module in stack[-1].modules():
            if isinstance(module, nn.Linear | Conv1D):
                undo.enter_context(module.register_forward_pre_hook(current.before_dense))
                undo.enter_context(module.register_forward_hook(current.after_dense))
        undo.callback(_current.reset, _current.set(current))
        undo.callback(setattr, model.config, "_attn_implementation", model.config._attn_implementation)
        model.config._attn_implementation = _NAME
        yield
