"""The forward pass, with as little padding as the layout allows."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evalcore.models.batch import Batch, Layout, to_device
from evalcore.models.collation import GRIDS, StaticShape, collate
from evalcore.models.frozen import FP32
from evalcore.models.inputs import Tokens
from evalcore.models.packed.packing import layer_stack, packed_forward
from evalcore.models.packed.selection import Selection
from evalcore.models.vocabulary import Vocabulary

_ATTENTION_GROUP_COST = 150
"""The cost of one more group in packed attention on a CPU, in padded tokens."""


@dataclass(frozen=True)
class Output:
    logits: Tensor
    """[items, outputs], or for a span task [items, length, 2] with −∞ at the padding."""
    states: list[Tensor]
    """If requested: each layer's [rows, width] states of real tokens, embeddings first. Rows are in any order."""
    real: Tensor | None
    """A [rows] mask of the real rows, if the states end in filler."""


class Network(nn.Module):
    """A stock model and the ways to run it. Every layout gives the outputs and gradients of one padded batch."""

    sequences_per_item = 1
    pooled_position = 0
    """The position of the token that the head reads."""
    loss_reads_states = False
    may_pack = True
    padding_matters = False
    """Whether padding changes its outputs. If so, it scores each sequence alone, and trains padded like stock."""
    has_frozen_base = False
    """Whether the checkpoint's weights stay as they are for the whole run."""
    weight_format = FP32
    """How those frozen weights are held."""
    uses_output_layer = True
    """If not, a decoder's output layer stays on the host. At 8 billion weights that saves a GB."""
    recomputes_layers = False
    """Whether gradient checkpointing is on."""
    vocabulary: Vocabulary
    """A decoder's output layer."""
    unread: float | None = None
    """For `check_equivalence`: the value that the trimmed layout writes wherever the head should not read."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        self.model = model
        self.tokenizer = tokenizer
        self.padding_id: int = tokenizer.pad_token_id or 0
        self.layout: Layout = "stock"
        self.attention_kernel = ""
        """The name of the kernel that packed training used."""

    @cached_property
    def _stack(self) -> nn.ModuleList:
        """Find the layers on first use, which is after the methods have edited the model."""
        return layer_stack(self.model)

    @cached_property
    def _pass_cost(self) -> float:
        """Estimate the cost of one more pass, in tokens. Each pass adds a gradient for every weight and embedding."""
        embeddings = self.model.get_input_embeddings().weight.numel()
        total = sum(parameter.numel() for parameter in self.model.parameters())
        return 40 * total / max(total - embeddings, 1)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def move_to(self, device: torch.device | str) -> None:
        output_layer = self.model.get_output_embeddings()
        if self.uses_output_layer or output_layer is None:
            self.to(device)
            return
        name = next(name for name, module in self.model.named_modules() if module is output_layer)
        self.model.set_submodule(name, nn.Identity())
        self.to(device)
        self.model.set_submodule(name, output_layer)

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return one row of output for each sequence, and the [sequences, length, width] states if requested."""
        raise NotImplementedError

    def finish(self, per_sequence: Tensor) -> Tensor:
        """Turn one row per sequence into the logits of each item."""
        return per_sequence

    def loss_arrays(self, sequences: list[Tokens], targets: np.ndarray, batch: Batch) -> dict[str, np.ndarray]:
        """Return the arrays that `loss` needs in the batch."""
        return {"targets": targets}

    def loss(self, output: Output, batch: Batch) -> Tensor:
        raise NotImplementedError

    def collate(
        self,
        sequences: list[Tokens],
        shape: StaticShape | None = None,
        also_read: list[np.ndarray] | None = None,
        min_length: int = 0,
    ) -> Batch:
        group_cost: float | None = None
        if self.layout == "grouped":
            group_cost = self._pass_cost
        elif self.layout != "stock" and self.device.type == "cpu":  # A GPU gains more from one large kernel.
            group_cost = _ATTENTION_GROUP_COST
        return collate(
            sequences, self.layout, self.padding_id, self.pooled_position, group_cost, shape, also_read, min_length
        )

    def batch(self, sequences: list[Tokens], shape: StaticShape | None = None) -> Batch:
        """Collate sequences and move them to the device."""
        return to_device([self.collate(sequences, shape)], self.device)[0]

    def forward(self, batch: Batch, with_states: bool = False) -> Output:
        inputs = {name: batch[name] for name in GRIDS if name in batch.arrays}
        tokens = Selection(batch, "tokens")
        packs = batch.layout in ("packed", "trimmed")
        if batch.layout == "grouped" and len(batch.groups) > 1:
            output, states = self._run_groups(batch, inputs, with_states)
        else:
            trims = batch.layout == "trimmed" and not (with_states and batch.wants_every_state)
            if self.recomputes_layers and torch.is_grad_enabled():
                trims = False  # The hooks that trim are gone by the time that the last layer is computed again.
            with (
                packed_forward(self.model, self._stack, batch, trims, self.unread)
                if packs
                else nullcontext() as attention
            ):
                output, hidden = self.run_padded(inputs, with_states)
            if attention and self.training:
                self.attention_kernel = attention.kernel
            # States from between packed layers are already rows of real tokens.
            is_packed = [packs and layer.shape[:2] != inputs["input_ids"].shape for layer in hidden]
            states = [
                layer.flatten(0, 1) if as_rows else tokens.select(layer.flatten(0, 1))
                for layer, as_rows in zip(hidden, is_packed, strict=True)
            ]
        if "back" in batch.arrays:
            output = output.index_select(0, batch["back"])
        return Output(self.finish(output).float(), states, tokens.real)

    def _run_groups(self, batch: Batch, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, list[Tensor]]:
        outputs = []
        states = []
        first = 0
        longest = batch.groups[0][1]
        for count, length in batch.groups:
            group = {name: grid[first : first + count, :length].contiguous() for name, grid in inputs.items()}
            output, hidden = self.run_padded(group, with_states)
            if output.ndim == 3:  # one output for each token
                output = nn.functional.pad(output, (0, 0, 0, longest - length), value=-torch.inf)
            outputs.append(output)
            states.append([layer.flatten(0, 1) for layer in hidden])
            first += count
        tokens = Selection(batch, "groups")
        return torch.cat(outputs), [tokens.select(torch.cat(layer)) for layer in zip(*states, strict=True)]
