"""Initialise a run's model: some weights come from the checkpoint, and the rest are drawn from the seed."""

import re
from typing import Any

import torch
import transformers
from torch import Tensor

from evalcore.config.checkpoint import Checkpoint
from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, Message
from evalcore.models.loading import has_custom_code, load_model
from evalcore.models.packed.packing import layer_stack

POOLING, SCORE_OFFSET = "logit_pooling", "score_offset"
"""Keys in a saved model's config: how its token logits are pooled, and an offset to add to its score."""
_TASK_HEADS = re.compile("For(SequenceClassification|QuestionAnswering|TokenClassification|MultipleChoice)")


def trained_head(config: Any) -> str | None:
    """Return the auto class of the head that a checkpoint was saved with."""
    if getattr(config, "has_score_head", False) or getattr(config, POOLING, None):
        return "AutoModelForSequenceClassification"
    found = _TASK_HEADS.search(" ".join(config.architectures or ()))
    return f"AutoModel{found[0]}" if found else None


def name_outputs(config: Any, task: Task) -> None:
    names = kind_of(task).output_names
    config.id2label = dict(enumerate(names))
    config.label2id = {name: index for index, name in enumerate(names)}
    config.problem_type = kind_of(task).problem_type
    for name in (POOLING, SCORE_OFFSET):  # These belonged to an earlier head.
        vars(config).pop(name, None)


def starting_model(
    checkpoint: Checkpoint, auto_class: Any, config: Any, settings: Training, seed: int, needs_head: bool
) -> Any:
    """Build the model that a run starts from. With `needs_head`, it must have a trained head or output layer."""
    kept = {}
    if settings.dropout is not None:
        _set_dropout(config, settings.dropout)
    if settings.initial_weights != "checkpoint":
        torch.manual_seed(seed)
        model = auto_class.from_config(config, dtype=torch.float32, trust_remote_code=has_custom_code(checkpoint))
    else:
        model_class, weights, missing = load_model(checkpoint, auto_class, config)
        if needs_head and missing:
            raise EvalcoreError(f"{checkpoint.source} has no trained head: it lacks {', '.join(missing[:3])}.")
        if isinstance(text := config.get_text_config(), model_class.config_class) and type(text) is not type(config):
            text.update({name: getattr(config, name) for name in ("id2label", "label2id", "problem_type")})
            config = text  # This class leaves out the model's vision part.
        keeps_head = needs_head or auto_class is transformers.AutoModelForCausalLM
        kept = _transferred(checkpoint, model_class, config, weights, missing, settings, keeps_head)
        torch.manual_seed(seed)
        model = model_class.from_pretrained(None, config=config, state_dict=kept, dtype=torch.float32)
    if settings.freeze_encoder:
        for name, parameter in model.base_model.named_parameters():
            # A pooler that the checkpoint lacks belongs to the head.
            parameter.requires_grad_(name.startswith("pooler.") and f"{model.base_model_prefix}.{name}" not in kept)
    return model


def _set_dropout(config: Any, rate: float) -> None:
    """Set every dropout rate in a config. A rate that is None follows another, and is left alone."""
    rates = [
        name
        for name, value in config.to_dict().items()
        if re.search("dropout|pdrop", name) and type(value) in (int, float)
    ]
    if not rates:
        raise EvalcoreError(f"A {config.model_type} model has no dropout to set.")
    config.update(dict.fromkeys(rates, rate))


def _transferred(
    checkpoint: Checkpoint,
    model_class: Any,
    config: Any,
    weights: dict[str, Tensor],
    missing: list[str],
    settings: Training,
    keeps_head: bool,
) -> dict[str, Tensor]:
    prefix = f"{model_class.base_model_prefix}."
    if lost := [name for name in missing if name.startswith(prefix) and ".pooler." not in name]:
        raise EvalcoreError(f"{checkpoint.source} lacks {len(lost)} of its encoder's weights, such as {lost[0]}.")
    names = list(weights)
    # A head trained on another task is dropped even when its shape happens to fit.
    if not keeps_head and trained_head(config):
        names = [name for name in names if name.startswith(prefix)]
    if settings.transfer_layers is not None:
        names = _below_layer(names, model_class, config, settings.transfer_layers)
    return {name: weights[name].clone() for name in names}


def _below_layer(names: list[str], model_class: Any, config: Any, count: int) -> list[str]:
    """Keep the names of the embeddings, the output layer and the first `count` layers."""
    with torch.device("meta"):
        model = model_class(config)
    stack = layer_stack(model)
    if len(stack) != config.num_hidden_layers:
        raise EvalcoreError(
            Message("A {} model shares its layers, so {transfer_layers} cannot separate them.", config.model_type)
        )
    if count >= len(stack):
        return names
    path = next(name for name, module in model.named_modules() if module is stack)
    order = list(model.state_dict())
    numbers = {name: int(found[1]) for name in order if (found := re.match(rf"{re.escape(path)}\.(\d+)\.", name))}
    first_left_out = next(name for name, number in numbers.items() if number == count)
    output = [name for name, module in model.named_modules() if module is model.get_output_embeddings()]
    kept = {
        *order[: order.index(first_left_out)],
        *(f"{name}.{part}" for name in output for part in ("weight", "bias")),
    }
    return [name for name in names if name in kept]
