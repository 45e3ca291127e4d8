"""Inspect a checkpoint with transformers, without loading its weights."""

import contextlib
import copy
from functools import lru_cache
from typing import Any

import torch
import transformers
from torch import nn

from evalcore import registry
from evalcore.config.model_facts import UNLIMITED, ModelFacts
from evalcore.data.kind import kind_named
from evalcore.errors import EvalcoreError
from evalcore.models.hub_files import sentence_pooling
from evalcore.models.loading import (
    STOCK_FAMILIES,
    custom_code_classes,
    has_custom_code,
    is_causal,
    load_config,
    load_tokenizer,
)
from evalcore.models.packed.packing import layer_stack
from evalcore.models.sentence_model import SentenceModel
from evalcore.models.starting import POOLING, trained_head
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.input_format import PREFIX_KEY


@lru_cache(maxsize=16)
def inspect_checkpoint(checkpoint: Checkpoint) -> ModelFacts:
    config = load_config(checkpoint)
    tokenizer = load_tokenizer(checkpoint)
    own_code = has_custom_code(checkpoint)
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(copy.deepcopy(config), trust_remote_code=own_code)
    vocabulary, embedding_width = _embeddings_shape(model)
    if len(tokenizer) > vocabulary:
        raise EvalcoreError(f"its tokenizer has {len(tokenizer):,} tokens, and the model only {vocabulary:,}.")
    causal = is_causal(config)
    every = {name: kind_named(name) for name in registry.KINDS}
    kinds = tuple(
        name
        for name, kind in every.items()
        if (kind.suits_decoders if causal else _has_head(kind.auto_class, config, own_code))
    )
    # If the model's code has no class for a kind, transformers would silently use the stock class.
    own_models = [name for name in custom_code_classes(checkpoint) if name.startswith("AutoModel")]
    if own_models:
        kinds = tuple(
            name for name in kinds if ("AutoModelForCausalLM" if causal else every[name].auto_class) in own_models
        )
        if not kinds:
            raise EvalcoreError(f"its own code is for {', '.join(own_models)}, and none of those has a head to train.")
    head = trained_head(config)
    if head and not _has_head(head, config, own_code):
        head = None
    stack = layer_stack(model)
    text = config.get_text_config()
    layers = getattr(text, "num_hidden_layers", len(stack))
    sentences = SentenceModel.of(checkpoint)
    if sentences:
        sentences.files()  # A worker may have no network.
    return ModelFacts(
        has_sentence_modules=bool(sentences and sentences.does_more_than_pool),
        sentence_length=sentences.max_length if sentences else None,
        prefix=getattr(config, PREFIX_KEY, None) or (sentences.default_prompt if sentences else ""),
        family=config.model_type,
        causal=causal,
        is_encoder_decoder=getattr(config, "is_encoder_decoder", False),
        replaces_stock_class=own_code and config.model_type in STOCK_FAMILIES,
        kinds=kinds,
        head=head,
        head_labels=tuple(config.id2label[index] for index in range(config.num_labels)),
        pooling=getattr(config, POOLING, None) or sentence_pooling(checkpoint, download=True),
        max_length=_max_length(model, text),
        layers=layers,
        width=getattr(text, "hidden_size", embedding_width),
        vocabulary=vocabulary,
        parameters=_size(model),
        parameters_per_token=_size(stack) * layers // len(stack),
    )


def _embeddings_shape(model: Any) -> torch.Size:
    with contextlib.suppress(NotImplementedError, AttributeError):
        return model.get_input_embeddings().weight.shape
    raise EvalcoreError(f"a {model.config.model_type} model has no plain table of token embeddings.")


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _has_head(auto_class: str, config: Any, own_code: bool) -> bool:
    with contextlib.suppress(ValueError), torch.device("meta"):
        getattr(transformers, auto_class).from_config(copy.deepcopy(config), trust_remote_code=own_code)
        return True
    return False


def _max_length(model: Any, config: Any) -> int:
    positions = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    # RoBERTa's positions start after its padding index.
    unused = 0 if getattr(positions, "padding_idx", None) is None else positions.padding_idx + 1  # type: ignore[union-attr]
    limit = getattr(config, "max_position_embeddings", None) or -1  # XLNet has −1, for no limit.
    return limit - unused if limit > 0 else UNLIMITED
