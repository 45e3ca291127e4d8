"""Initialise a run's model: some weights come from the checkpoint, and the rest are drawn from the seed."""

import re
from typing import Any

import torch
import transformers
from torch import Tensor

from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, Message
from evalcore.models.adapter import ADAPTER_BASE
from evalcore.models.frozen import WeightFormat, hold_frozen_weights
from evalcore.models.loading import has_custom_code, load_frozen_model, load_model
from evalcore.models.packed.packing import layer_stack
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.input_format import EXPORT_KEYS

POOLING = "logit_pooling"
SCORE_OFFSET = "score_offset"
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
    for name in (POOLING, SCORE_OFFSET, ADAPTER_BASE, *EXPORT_KEYS):  # These belonged to an earlier head.
        vars(config).pop(name, None)


def starting_model(
    checkpoint: Checkpoint,
    auto_class: Any,
    config: Any,
    settings: Training,
    seed: int,
    needs_head: bool,
    frozen_format: WeightFormat | None = None,
) -> Any:
    """Build the model that a run starts from.

    With `needs_head`, it must have a trained head or output layer. `frozen_format` is for a run that never changes
    the checkpoint's weights.
    """
    kept: dict[str, Tensor] = {}
    if settings.dropout is not None:
        _set_dropout(config, settings.dropout)
    if settings.initial_weights == "checkpoint":
        model_class, weights, missing = _load(checkpoint, auto_class, config, frozen_format)
        if needs_head and missing:
            raise EvalcoreError(f"{checkpoint.source} has no trained head: it lacks {', '.join(missing[:3])}.")
        config = _config_of_class(config, model_class)
        keeps_head = needs_head or auto_class is transformers.AutoModelForCausalLM
        names = _transferred(checkpoint, model_class, config, list(weights), missing, settings, keeps_head)
        kept = {name: weights[name] if frozen_format else weights[name].clone() for name in names}
        dtype = frozen_format.dtype if frozen_format else torch.float32
        if frozen_format and frozen_format.quantize:
            dtype = max(kept.values(), key=Tensor.numel).dtype  # They stay as they were saved, until that is done.
        torch.manual_seed(seed)
        model = model_class.from_pretrained(None, config=config, state_dict=kept, dtype=dtype)
    else:
        torch.manual_seed(seed)
        model = auto_class.from_config(config, dtype=torch.float32, trust_remote_code=has_custom_code(checkpoint))
    hold_frozen_weights(model)

    # A pooler that the checkpoint lacks belongs to the head.
    drawn_pooler = {
        parameter
        for name, parameter in model.base_model.named_parameters()
        if name.startswith("pooler.") and f"{model.base_model_prefix}.{name}" not in kept
    }
    model.has_drawn_pooler = bool(drawn_pooler)
    if settings.freeze_encoder:
        for parameter in model.base_model.parameters():
            parameter.requires_grad_(parameter in drawn_pooler)
    return model


def _load(
    checkpoint: Checkpoint, auto_class: Any, config: Any, frozen_format: WeightFormat | None
) -> tuple[type[Any], dict[str, Tensor], list[str]]:
    if frozen_format:
        return load_frozen_model(checkpoint, auto_class, config, frozen_format.dtype_to_load)
    return load_model(checkpoint, auto_class, config)


def _config_of_class(config: Any, model_class: Any) -> Any:
    """Return the text part of the config, if the class leaves out the model's vision part."""
    text_config = config.get_text_config()
    if not isinstance(text_config, model_class.config_class) or type(text_config) is type(config):
        return config
    text_config.update({name: getattr(config, name) for name in ("id2label", "label2id", "problem_type")})
    return text_config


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
    names: list[str],
    missing: list[str],
    settings: Training,
    keeps_head: bool,
) -> list[str]:
    """Return the names of the weights that the run takes from the checkpoint."""
    prefix = f"{model_class.base_model_prefix}."
    lost = [name for name in missing if name.startswith(prefix) and ".pooler." not in name]
    if lost:
        raise EvalcoreError(f"{checkpoint.source} lacks {len(lost)} of its encoder's weights, such as {lost[0]}.")
    # A head trained on another task is dropped even when its shape happens to fit.
    if not keeps_head and trained_head(config):
        names = [name for name in names if name.startswith(prefix)]
    if settings.transfer_layers is not None:
        names = _below_layer(names, model_class, config, settings.transfer_layers)
    return names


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
