"""The forward pass, with as little padding as the model allows."""

import copy
import pathlib
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from evalcore.models.attention import length_cuts, placed
from evalcore.models.dropout import use_quick_dropout
from evalcore.models.inputs import Inputs, Tokens
from evalcore.models.packing import layer_stack, packed
from evalcore.spec.training import Training
from evalcore.tasks.task import Task

Path = Literal["padded", "packed", "trimmed"]
"""`trimmed` is `packed`, with the last layer finished only for the token that the head reads."""


@dataclass(frozen=True)
class Output:
    logits: Tensor
    """[items, outputs], or for a span task [items, longest, 2] with −∞ at the padding."""
    states: list[Tensor]
    """When asked for: per layer, embeddings first, the [tokens, width] states of real tokens, in no set order."""
    starts: np.ndarray
    """[sequences]: the row of `states` at which each sequence begins."""


class Network(nn.Module):
    """A stock model with a head for one task, and the way it lays out that task's text."""

    pooled_position = 0
    """The token of a sequence that the head reads."""
    unread = 0.0
    """What the trimmed path leaves in the places that the head is not to read."""

    def __init__(self, model: Any, tokenizer: Any, task: Task) -> None:
        super().__init__()
        self.model, self.tokenizer, self.task = model, tokenizer, task
        self.sequences_per_item = len(task.labels) if task.kind == "choice" else 1
        self.path: Path = "padded"
        self._stack = [layer_stack(model)]  # in a list, so that it is not registered as a module twice
        use_quick_dropout(model)
        embeddings = model.get_input_embeddings().weight.numel()
        total = sum(parameter.numel() for parameter in model.parameters())
        # Every extra pass adds a gradient for each weight, embeddings included. This is that cost, in tokens.
        self._pass_cost = 40 * total / max(total - embeddings, 1)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        raise NotImplementedError

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        """A row of output for each sequence, and the [sequences, length, width] states if asked for."""
        raise NotImplementedError

    def finish(self, per_sequence: Tensor) -> Tensor:
        """From a row per sequence to the logits of each item."""
        return per_sequence.view(-1, self.sequences_per_item) if self.task.kind == "choice" else per_sequence

    def save(self, folder: pathlib.Path) -> None:
        self.model.save_pretrained(folder)
        tokenizer = copy.deepcopy(self.tokenizer)
        if hasattr(tokenizer, "backend_tokenizer"):  # it remembers the last call's truncation, and would save it
            tokenizer.backend_tokenizer.no_truncation()
        tokenizer.save_pretrained(folder)

    def forward(self, sequences: list[Tokens], with_states: bool = False) -> Output:
        """On every path, outputs and gradients are those of one padded batch."""
        lengths = np.array([len(sequence.ids) for sequence in sequences])
        order = np.argsort(-lengths, kind="stable")
        device, packs = self.device, self.path != "padded"
        on_cpu = device.type == "cpu"  # a GPU gains more from one large pass than from less padding
        cuts = length_cuts(lengths[order], self._pass_cost) if on_cpu and self.training and not packs else []
        read = self.pooled_position if self.path == "trimmed" and not with_states else None
        outputs, states = [], []
        for group in np.split(order, cuts):
            inputs = self._pad([sequences[index] for index in group])
            with packed(self.model, self._stack[0], lengths[group], read, self.unread) if packs else nullcontext():
                output, hidden = self.run_padded(inputs, with_states)
            real = inputs["attention_mask"].bool()
            if self.task.kind == "span":
                output = output.masked_fill(~real[..., None], -torch.inf)
                output = nn.functional.pad(output, (0, 0, 0, lengths.max() - real.shape[1]), value=-torch.inf)
            outputs.append(output)
            if with_states:
                rows = placed(np.flatnonzero(np.arange(real.shape[1]) < lengths[group][:, None]), device)
                flat = [layer.flatten(0, 1) for layer in hidden]
                states.append([layer if len(layer) == len(rows) else layer.index_select(0, rows) for layer in flat])
        back = np.argsort(order)
        return Output(
            logits=self.finish(torch.cat(outputs)[placed(back, device)]).float(),
            states=[torch.cat(layer) if cuts else layer[0] for layer in zip(*states, strict=True)],
            starts=(np.cumsum(lengths[order]) - lengths[order])[back],
        )

    def _pad(self, sequences: list[Tokens]) -> dict[str, Tensor]:
        lengths = np.array([len(sequence.ids) for sequence in sequences])
        real = np.arange(lengths.max()) < lengths[:, None]
        arrays = {"input_ids": np.full(real.shape, self.tokenizer.pad_token_id or 0), "attention_mask": real}
        arrays["input_ids"][real] = np.concatenate([sequence.ids for sequence in sequences])
        if types := [sequence.types for sequence in sequences if sequence.types is not None]:
            arrays["token_type_ids"] = np.zeros(real.shape, np.int64)
            arrays["token_type_ids"][real] = np.concatenate(types)
        if any(sequence.scored is not None for sequence in sequences):
            unscored = lengths - [sequence.scored or 0 for sequence in sequences]
            arrays["scored"] = real & (np.arange(lengths.max()) >= unscored[:, None])
        return {name: placed(array.astype(np.int64), self.device) for name, array in arrays.items()}
