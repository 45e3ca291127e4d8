"""The forward pass, with little padding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from evalcore.models.inputs import Inputs, Tokens
from evalcore.spec.training import Training
from evalcore.tasks.task import Task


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

    def __init__(self, model: Any, tokenizer: Any, task: Task) -> None:
        super().__init__()
        self.model, self.tokenizer, self.task = model, tokenizer, task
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
        return per_sequence

    def forward(self, sequences: list[Tokens], with_states: bool = False) -> Output:
        """Sequences of like length are padded together. Outputs and gradients are those of one padded batch."""
        lengths = np.array([len(sequence.ids) for sequence in sequences])
        order = np.argsort(-lengths, kind="stable")
        # A GPU gains more from one large pass than from less padding.
        cuts = _cuts(lengths[order], self._pass_cost) if self.device.type == "cpu" and self.training else []
        outputs, states = [], []
        for group in np.split(order, cuts):
            inputs = self._pad([sequences[index] for index in group])
            output, hidden = self.run_padded(inputs, with_states)
            real = inputs["attention_mask"].bool()
            if self.task.kind == "span":
                output = output.masked_fill(~real[..., None], -torch.inf)
                output = nn.functional.pad(output, (0, 0, 0, lengths.max() - real.shape[1]), value=-torch.inf)
            outputs.append(output)
            if with_states:
                rows = real.flatten().nonzero()[:, 0]
                states.append([layer.flatten(0, 1).index_select(0, rows) for layer in hidden])
        back = np.argsort(order)
        return Output(
            logits=self.finish(torch.cat(outputs)[torch.from_numpy(back)]).float(),
            states=[torch.cat(layer) for layer in zip(*states, strict=True)],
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
        return {name: torch.from_numpy(array).long().to(self.device) for name, array in arrays.items()}


def _cuts(lengths: np.ndarray, pass_cost: float) -> list[int]:
    """Where to split falling lengths, for as long as a split saves more padding than another pass costs."""
    saved = (lengths[0] - lengths) * np.arange(len(lengths), 0, -1)
    cut = int(saved.argmax())
    if saved[cut] <= pass_cost:
        return []
    return [*_cuts(lengths[:cut], pass_cost), cut, *(cut + later for later in _cuts(lengths[cut:], pass_cost))]
