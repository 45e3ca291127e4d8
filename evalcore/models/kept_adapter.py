"""Keep a LoRA run as its adapter and its head, in peft's format.

Beside peft's two files, the folder has the run's config and tokenizer. The config says under `adapter_base` which
revision of the base model the adapter needs, and in which format the run held it. `adapter.py` merges such a folder.
"""

import copy
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from evalcore.config.model_names import ADAPTER_WEIGHTS
from evalcore.models.adapter import ADAPTER_BASE, PEFT_PREFIX, TOKEN_ROWS, task_type_of
from evalcore.models.starting import SCORE_OFFSET
from evalcore.models.task_network import TaskNetwork
from evalcore.runs.checkpoint import Checkpoint


def is_adapter_enough(network: TaskNetwork, base: Checkpoint) -> bool:
    """Return whether the adapter and the head, with a checkpoint that the user has, give the whole model."""
    if not network.has_frozen_base or not _lora_layers(network.model):
        return False
    # `clean` may remove another run's weights, and peft cannot put an adapter on an adapter.
    if base.is_kept_by_a_run or base.has_adapter:
        return False
    is_plain_peft = all(type(layer).__module__.startswith("peft.") for layer in _lora_layers(network.model).values())
    return is_plain_peft and not network.model.has_drawn_pooler


def save_adapter(network: TaskNetwork, base: Checkpoint, folder: Path, max_length: int | None) -> None:
    model = network.model
    trained = _trained_weights(model)
    in_score_units = network.weights_in_score_units()
    weights = {_peft_name(name): in_score_units[name] for name in trained}

    adapter_config = copy.deepcopy(model.base_model.peft_config["default"])
    adapter_config.base_model_name_or_path = base.source
    adapter_config.revision = None if base.local else base.revision
    adapter_config.inference_mode = True
    adapter_config.target_modules = set(_lora_layers(model))
    adapter_config.exclude_modules = None
    adapter_config.modules_to_save = sorted({name.partition(".")[0] for name in trained if ".lora_" not in name})
    adapter_config.task_type = task_type_of(model)
    if network.new_tokens:
        adapter_config.trainable_token_indices = list(network.new_tokens)
        weights[_token_rows_name(model)] = model.get_input_embeddings().weight[list(network.new_tokens)].float()

    config = copy.deepcopy(model.config)
    config.architectures = [type(model).__name__]
    config.dtype = torch.float32
    config.update({ADAPTER_BASE: {"identity": base.revision, **vars(network.weight_format)}})

    folder.mkdir(parents=True, exist_ok=True)
    save_file({name: weight.detach().cpu().contiguous() for name, weight in weights.items()}, folder / ADAPTER_WEIGHTS)
    adapter_config.save_pretrained(folder)
    config.save_pretrained(folder)
    network.save_tokenizer(folder, max_length)


def restore_adapter(network: TaskNetwork, folder: Path, config: Any) -> None:
    """Put kept weights back into the run's untrained network. Nothing is merged, so it needs no more than the run."""
    model = network.model
    weights = load_file(folder / ADAPTER_WEIGHTS)
    with torch.no_grad():
        for name, parameter in _trained_weights(model).items():
            parameter.copy_(weights[_peft_name(name)])
        if network.new_tokens:
            table = model.get_input_embeddings().weight
            table[list(network.new_tokens)] = weights[_token_rows_name(model)].to(table)
    network.head.score_scale = (getattr(config, SCORE_OFFSET, 0), 1)


def _lora_layers(model: Any) -> dict[str, Any]:
    return {name: layer for name, layer in model.named_modules() if hasattr(layer, "lora_A")}


def _trained_weights(model: Any) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


def _peft_name(name: str) -> str:
    return PEFT_PREFIX + name.replace(".default", "")


def _token_rows_name(model: Any) -> str:
    table = next(name for name, module in model.named_modules() if module is model.get_input_embeddings())
    return f"{PEFT_PREFIX}{table}.{TOKEN_ROWS}"
