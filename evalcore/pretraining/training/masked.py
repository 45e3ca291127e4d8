"""Masked-language modelling, for adapting an encoder. transformers' own collator draws the masks."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from evalcore.config.training import Training
from evalcore.errors import EvalcoreError
from evalcore.models.batch import Batch
from evalcore.models.inputs import Inputs, Tokens
from evalcore.models.loading import load_config, load_model
from evalcore.models.network import Network, Output
from evalcore.models.sentence_model import SentenceModel
from evalcore.models.starting import POOLING, starting_model
from evalcore.pretraining.training.tokens import TokenFile
from evalcore.runs.checkpoint import Checkpoint

_UNMASKED = -100


def special_tokens_around(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Return the ids that the tokenizer puts before a text, and after it."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    is_special = encoded["special_tokens_mask"]
    return encoded["input_ids"][: is_special.index(0)], encoded["input_ids"][
        len(is_special) - is_special[::-1].index(0) :
    ]


@dataclass(frozen=True)
class _MaskedTokens(Tokens):
    labels: np.ndarray | None = None
    share: float = 0
    """The weight of each of its masked tokens, for a mean over sequences that is the mean over the step's tokens."""


class MaskedWindows(Inputs):
    """The windows of a file, as an encoder reads them. Its items are the windows that were last drawn."""

    def __init__(self, path: Path, context: int, tokenizer: Any, most_items: int) -> None:
        if tokenizer.mask_token is None:
            raise EvalcoreError("This encoder's tokenizer has no mask token, so it cannot learn to fill one in.")
        self._before, self._after = special_tokens_around(tokenizer)
        self.file = TokenFile(path, context - len(self._before) - len(self._after))
        self._tokenizer = tokenizer
        self._collator = transformers.DataCollatorForLanguageModeling(tokenizer)
        self._drawn: list[Tokens] = []
        self.lengths, self.targets = (np.broadcast_to(value, most_items) for value in (context, 0))

    def draw(self, windows: np.ndarray) -> np.ndarray:
        """Mask these windows with torch's random numbers, and return their items. A split batch has the same masks."""
        texts = self.file.read(windows)
        around = [np.tile(np.array(ids, np.int64), (len(texts), 1)) for ids in (self._before, self._after)]
        ids = np.hstack([around[0], texts, around[1]])
        is_special = torch.from_numpy(np.isin(ids, self._tokenizer.all_special_ids))
        masked, labels = (grid.numpy() for grid in self._collator.torch_mask_tokens(torch.from_numpy(ids), is_special))
        share = len(ids) / max((labels != _UNMASKED).sum(), 1)
        self._drawn = [_MaskedTokens(row, labels=own, share=share) for row, own in zip(masked, labels, strict=True)]
        return np.arange(len(ids))

    def item(self, index: int) -> list[Tokens]:
        return [self._drawn[index]]


class MaskedLanguageModel(Network):
    """Its windows are full, so there is no padding for a faster path to save."""

    def loss_arrays(self, sequences: list[Any], targets: np.ndarray, batch: Batch) -> dict[str, np.ndarray]:
        labels = np.concatenate([sequence.labels for sequence in sequences])
        masked = np.flatnonzero(labels != _UNMASKED)
        weight = np.array([sequences[0].share / len(sequences)], np.float32)
        return {"masked": masked, "targets": labels[masked], "weight": weight}

    def forward(self, batch: Batch, with_states: bool = False) -> Output:
        """Return the [masked tokens, vocabulary] logits. The output layer is spared the other tokens."""

        def of_masked(grid: Tensor) -> Tensor:
            return grid.flatten(0, 1).index_select(0, batch["masked"])

        with self.model.get_output_embeddings().register_forward_pre_hook(lambda _, given: of_masked(given[0])):
            logits = self.model(input_ids=batch["input_ids"], return_dict=True).logits
        # A few models use that layer's weights without calling it.
        return Output((of_masked(logits) if logits.ndim == 3 else logits).float(), [], None)

    def loss(self, output: Output, batch: Batch) -> Tensor:
        return functional.cross_entropy(output.logits, batch["targets"], reduction="sum") * batch["weight"][0]


def masked_model(source: Checkpoint, seed: int) -> Any:
    """Load an encoder with its head for masked tokens. If the checkpoint lacks that, it is drawn from the seed."""
    config = copy.deepcopy(load_config(source))
    if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        raise EvalcoreError(f"transformers has no head for masked tokens for a {config.model_type} model.")
    vars(config).pop(POOLING, None)
    return starting_model(source, transformers.AutoModelForMaskedLM, config, Training(), seed, needs_head=False)


def save_adapted(model: Any, source: Checkpoint, folder: Path) -> None:
    """Keep the source's pooler and its sentence modules too. A recipe then differs from it only by the adapting."""
    _, weights, _ = load_model(source, transformers.AutoModel, copy.deepcopy(load_config(source)))
    pooler = {
        f"{model.base_model_prefix}.{name}": tensor for name, tensor in weights.items() if name.startswith("pooler.")
    }
    model.save_pretrained(folder, state_dict=pooler | model.state_dict())
    sentences = SentenceModel.of(source)
    if sentences:
        sentences.copy_to(folder)
