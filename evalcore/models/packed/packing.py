"""Run a stock model's layers on the real tokens only.

Take a batch of three sequences with 5, 2 and 1 tokens. Padded, it has 15 positions, of which 8 are real.

The model is called with that padded batch, as usual, and hooks do the rest:
1. The embeddings run on the padded batch, so positions and token types stay the model's own business.
2. Before the first layer, a hook gathers the 8 real states into one sequence of shape [1, 8, width].
3. Linear layers and norms treat each token by itself, so they work unchanged on that sequence.
4. Only attention mixes tokens. It is replaced by `PackedAttention`, which knows the bounds [0, 5, 7, 8].
5. After the last layer, a hook spreads the states back to [3, 5, width], and the stock head reads them.

This is wrong for a model that mixes tokens elsewhere, such as in a convolution. So `training/checks/equivalence.py`
compares each model with its stock forward pass before it may be packed.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.pytorch_utils import Conv1D

from evalcore.models.batch import Batch
from evalcore.models.packed.attention import PackedAttention
from evalcore.models.packed.selection import Selection

_NAME = "evalcore_packed"
_current: ContextVar["_Pass"] = ContextVar("pass")


def layer_stack(model: nn.Module) -> nn.ModuleList:
    """Find the list of a model's layers, whatever its family calls it."""
    stacks = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
    return max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()), default=nn.ModuleList([model]))


class _Pass:
    """The hooks and state of one packed forward pass."""

    def __init__(self, batch: Batch, config: Any, trims: bool, unread: float | None) -> None:
        self.attention = PackedAttention(batch)
        self.layers_left = config.num_hidden_layers
        self._config = config
        self._shape = batch["input_ids"].shape
        self._tokens = Selection(batch, "tokens")
        self._read = Selection(batch, "read") if trims else None
        self._is_packed = False
        self._unread = unread
        self._rotary: list[tuple[Tensor, Tensor]] = []

    @contextmanager
    def attending(self) -> Iterator[None]:
        """Send the model's attention to this pass."""
        stock_attention = self._config._attn_implementation
        self._config._attn_implementation = _NAME
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self._config._attn_implementation = stock_attention

    def _pack(self, padded: Tensor) -> Tensor:
        return self._tokens.select(padded.expand(*self._shape, -1).flatten(0, 1))[None]

    def _pack_once(self, padded: Tensor) -> Tensor:
        """Pack rotary position embeddings. Every layer gets the same tensors, so the result is cached."""
        for known, packed in self._rotary:
            if known is padded:
                return packed
        self._rotary.append((padded, self._pack(padded)))
        return self._rotary[-1][1]

    def before_layer(self, _: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        if not self._is_packed:
            self._is_packed = True
            if args:
                args = (self._pack(args[0]), *args[1:])
            else:
                kwargs["hidden_states"] = self._pack(kwargs["hidden_states"])
        rotary = kwargs.get("position_embeddings")
        if rotary:
            kwargs["position_embeddings"] = tuple(map(self._pack_once, rotary))
        return args, kwargs

    def after_layer(self, _: nn.Module, args: tuple, output: Any) -> Any:
        """Spread the states out again after the last layer. Layers are counted because some models reuse one module."""
        if self.layers_left:
            return output
        packed = (output[0] if isinstance(output, tuple) else output).squeeze(0)
        padded = self._tokens.spread(packed).unflatten(0, self._shape)
        return (padded, *output[1:]) if isinstance(output, tuple) else padded

    # Trimming. After the last attention, tokens no longer affect each other, so only the one that the head reads
    # matters. These two hooks run each remaining linear layer on just those rows.
    def before_dense(self, _: nn.Module, args: tuple) -> tuple:
        return args if self.layers_left or self._read is None else (self._read.select(args[0].squeeze(0))[None],)

    def after_dense(self, _: nn.Module, args: tuple, output: Tensor) -> Tensor:
        if self.layers_left or self._read is None:
            return output
        whole = self._read.spread(output.squeeze(0))
        if self._unread is not None and self._read.chosen is not None:
            whole = whole.masked_fill(~self._read.chosen[:, None], self._unread)
        return whole[None]


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: None = None, **options: Any
) -> tuple[Tensor, None]:
    """The attention function that transformers calls in every layer while a pass is packed."""
    current = _current.get()
    current.layers_left -= 1
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    causal = getattr(module, "is_causal", False)
    drop = options.get("dropout", 0.0)
    window = options.get("sliding_window")
    return current.attention(query, key, value, scale, drop, causal, window), None


AttentionInterface.register(_NAME, _attend)


@contextmanager
def packed_forward(
    model: Any, stack: nn.ModuleList, batch: Batch, trims: bool, unread: float | None
) -> Iterator[PackedAttention]:
    """Pack one forward pass. With `trims`, the last layer is finished only for the token that the head reads."""
    current = _Pass(batch, model.config, trims, unread)
    with ExitStack() as undo:
        for layer in stack:
            undo.enter_context(layer.register_forward_pre_hook(current.before_layer, with_kwargs=True))
            undo.enter_context(layer.register_forward_hook(current.after_layer))
        for module in stack[-1].modules():
            if trims and isinstance(module, nn.Linear | Conv1D):
                undo.enter_context(module.register_forward_pre_hook(current.before_dense))
                undo.enter_context(module.register_forward_hook(current.after_dense))
        undo.enter_context(current.attending())
        yield current.attention


def reentry() -> Callable[[], AbstractContextManager[None]]:
    """Return a context in which a layer of the current pass, packed or not, can run again after the pass has ended."""
    current = _current.get(None)
    return current.attending if current else nullcontext
