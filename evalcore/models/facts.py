"""What transformers makes of a checkpoint, short of loading its weights."""

import contextlib
from typing import Any

import torch
import transformers
from torch import nn

from evalcore import registry
from evalcore.errors import EvalcoreError
from evalcore.models.loading import STOCK_FAMILIES, is_causal, load_config, load_tokenizer, own_classes, runs_own_code
from evalcore.models.packing import layer_stack
from evalcore.spec.checkpoint import Checkpoint, ModelFacts
from evalcore.tasks.kind import Kind, kind_named


def inspect_checkpoint(checkpoint: Checkpoint) -> ModelFacts:
    config, tokenizer = load_config(checkpoint), load_tokenizer(checkpoint)
    if getattr(config, "is_encoder_decoder", False):
        raise EvalcoreError(f"it is an encoder-decoder ({config.model_type}), which evalcore does not fine-tune.")
    own_code = runs_own_code(checkpoint)
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config, trust_remote_code=own_code)
    vocabulary = model.get_input_embeddings().num_embeddings
    if len(tokenizer) > vocabulary:
        raise EvalcoreError(f"its tokenizer has {len(tokenizer):,} tokens, and the model only {vocabulary:,}.")
    causal = is_causal(config)
    every = {name: kind_named(name) for name in registry.KINDS}
    kinds = tuple(
        name
        for name, kind in every.items()
        if (kind.suits_decoders if causal else _has_head(kind.auto_class, config, own_code))
    )
    # Where its code has no class for a kind, transformers would quietly take the stock one.
    if own_models := [name for name in own_classes(checkpoint) if name.startswith("AutoModel")]:
        kinds = tuple(
            name for name in kinds if ("AutoModelForCausalLM" if causal else every[name].auto_class) in own_models
        )
        if not kinds:
            raise EvalcoreError(f"its own code is for {', '.join(own_models)}, and none of those has a head to train.")
    heads = {kind.auto_class.removeprefix("AutoModel"): kind.head for kind in every.values()}
    architecture = (config.architectures or [""])[0]
    head = next((head for suffix, head in heads.items() if architecture.endswith(suffix)), None)
    if getattr(config, "has_score_head", False) and _has_head(Kind.auto_class, config, own_code):
        head = Kind.head
    stack = layer_stack(model)
    return ModelFacts(
        family=config.model_type,
        causal=causal,
        replaces_stock_class=own_code and config.model_type in STOCK_FAMILIES,
        kinds=kinds,
        head=head,
        head_labels=tuple(config.id2label[index] for index in range(config.num_labels)),
        max_length=_max_length(model, config),
        layers=config.num_hidden_layers,
        width=config.hidden_size,
        vocabulary=vocabulary,
        parameters=_size(model),
        parameters_per_token=_size(stack) * config.num_hidden_layers // len(stack),
    )


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _has_head(auto_class: str, config: Any, own_code: bool) -> bool:
    with contextlib.suppress(ValueError), torch.device("meta"):
        getattr(transformers, auto_class).from_config(config, trust_remote_code=own_code)
        return True
    return False


def _max_length(model: Any, config: Any) -> int:
    positions = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    # RoBERTa's positions start after its padding index.
    unused = 0 if getattr(positions, "padding_idx", None) is None else positions.padding_idx + 1  # type: ignore[union-attr]
    return getattr(config, "max_position_embeddings", 1_000_000) - unused
