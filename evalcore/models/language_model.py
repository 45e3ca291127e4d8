"""A decoder for pre-training, and the helpers that all decoders share."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from evalcore.models.batch import Batch
from evalcore.models.inputs import Tokens
from evalcore.models.network import Network, Output
from evalcore.models.vocabulary import Vocabulary


def causal_states(model: Any, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Return the last layer's [sequences, length, width] states, and every layer's if `with_states` is set."""
    output = model.base_model(
        input_ids=inputs["input_ids"],
        attention_mask=inputs["attention_mask"],
        output_hidden_states=with_states,
        use_cache=False,
        return_dict=True,
    )
    last = output.last_hidden_state
    return last, (*output.hidden_states[:-1], last) if with_states else ()


def at_last_token(states: Tensor, mask: Tensor) -> Tensor:
    """[sequences, length, width] → [sequences, width]. It masks, since indexing makes a GPU sort in backward."""
    is_last = torch.arange(1, mask.shape[1] + 1, device=mask.device) == mask.sum(dim=1, keepdim=True)
    return torch.where(is_last[..., None], states, 0).sum(dim=1)


class LanguageModel(Network):
    pooled_position = -1
    loss_reads_states = True

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        self.vocabulary = Vocabulary(model, model.get_output_embeddings().out_features)

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return the last token's state as the output, since there is no head.

        Only the last layer's states are kept.
        """
        last, _ = causal_states(self.model, inputs, with_states=False)
        return at_last_token(last, inputs["attention_mask"]), (last,) if with_states else ()

    def loss_arrays(self, sequences: list[Tokens], targets: np.ndarray, batch: Batch) -> dict[str, np.ndarray]:
        return self.vocabulary.next_tokens(sequences, batch)

    def loss(self, output: Output, batch: Batch) -> Tensor:
        return self.vocabulary.loss(output.states[-1], batch)
