"""Reading a checkpoint with stock transformers, once per process."""

import contextlib
import copy
import os
import pickle
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import torch
import transformers
from cachetools import LRUCache, cached
from huggingface_hub.errors import RemoteEntryNotFoundError
from torch import Tensor

from evalcore.errors import EvalcoreError, causes
from evalcore.models.lstm import LstmConfig, LstmForCausalLM, LstmModel
from evalcore.spec.checkpoint import TRUST_VARIABLE, Checkpoint

# Its report of a newly drawn head would head every log. Weights that should not be missing are an error instead.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
# Or it would ask a service on the hub to convert old weights, in the user's name.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
# Or on a GPU it would download kernels from the hub and run them, at no fixed revision, and fail offline.
os.environ["USE_HUB_KERNELS"] = "0"

transformers.AutoConfig.register(LstmConfig.model_type, LstmConfig)
transformers.AutoModel.register(LstmConfig, LstmModel)
transformers.AutoModelForCausalLM.register(LstmConfig, LstmForCausalLM)
LstmConfig.register_for_auto_class()
LstmForCausalLM.register_for_auto_class("AutoModelForCausalLM")

_HOW_TO_TRUST = (
    f"If you trust it, pass --allow-unsafe-models to evalcore run or evalcore ui, or set {TRUST_VARIABLE}=1."
)

STOCK_FAMILIES = frozenset(transformers.CONFIG_MAPPING.keys())
"""Taken now, because a model's own code adds to that mapping."""


def _revision(checkpoint: Checkpoint) -> str | None:
    return None if checkpoint.local else checkpoint.revision


@lru_cache(maxsize=16)
def own_classes(checkpoint: Checkpoint) -> dict[str, str]:
    """By auto class: those that the model brings itself, as `module.Class`."""
    fields, _ = transformers.PreTrainedConfig.get_config_dict(checkpoint.location, revision=_revision(checkpoint))
    classes = {name: path for name, path in (fields.get("auto_map") or {}).items() if isinstance(path, str)}
    if fields.get("model_type") in STOCK_FAMILIES:
        # A family that transformers has taken in since still names its first code, under the same class names.
        is_taken_in = all(path.rpartition(".")[2] in dir(transformers) for path in classes.values())
        files = (Path(checkpoint.location, f"{path.rpartition('.')[0]}.py") for path in classes.values())
        if fields["model_type"] == LstmConfig.model_type or (is_taken_in and not any(map(Path.exists, files))):
            return {}
    if classes and not checkpoint.trusted:
        named = ", ".join(dict.fromkeys(classes.values()))
        raise EvalcoreError(f"it brings its own code ({named}), which would run as you. {_HOW_TO_TRUST}")
    return classes


def runs_own_code(checkpoint: Checkpoint) -> bool:
    return bool(own_classes(checkpoint))


def _options(checkpoint: Checkpoint) -> dict[str, Any]:
    return {"trust_remote_code": runs_own_code(checkpoint), "revision": _revision(checkpoint)}


@lru_cache(maxsize=16)
def load_config(checkpoint: Checkpoint) -> Any:
    config = transformers.AutoConfig.from_pretrained(checkpoint.location, **_options(checkpoint))
    # A config can name a kernel on the hub as its attention, which that variable does not stop.
    config._attn_implementation = "eager" if config._attn_implementation == "eager" else None
    return config


def is_causal(config: Any) -> bool:
    """transformers can also run BERT and its kin as decoders, but a checkpoint is one only if it says so."""
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    return type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not is_encoder


@lru_cache(maxsize=4)
def load_tokenizer(checkpoint: Checkpoint) -> Any:
    # split_special_tokens: a user's text that spells [SEP] stays text.
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        checkpoint.location, split_special_tokens=True, **_options(checkpoint)
    )
    # Without its files, transformers builds a tokenizer that knows the special tokens and turns all else into [UNK].
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
        raise EvalcoreError("it has no tokenizer files. Save the tokenizer beside the model, with save_pretrained.")
    return tokenizer


def _download(checkpoint: Checkpoint) -> None:
    """transformers would report a refusal or an outage as weights that do not exist."""
    place: dict[str, Any] = {
        "repo_id": checkpoint.source,
        "filename": "model.safetensors",
        "revision": checkpoint.revision,
    }
    if not checkpoint.local and hub.try_to_load_from_cache(**place) is None and not hub.is_offline_mode():
        with contextlib.suppress(RemoteEntryNotFoundError):
            hub.hf_hub_download(**place)


def _weights_key(checkpoint: Checkpoint, auto_class: Any, config: Any) -> Hashable:
    return checkpoint, auto_class, None if auto_class is transformers.AutoModelForCausalLM else config.num_labels


@cached(LRUCache(1), key=_weights_key)
def load_model(checkpoint: Checkpoint, auto_class: Any, config: Any) -> tuple[type[Any], dict[str, Tensor], list[str]]:
    """The model's class, the weights that the checkpoint has for it, and the names of those it lacks.

    The weights are shared between runs: clone them before training.
    """
    load_model.cache_clear()  # first, so that two models are never in memory at once
    _download(checkpoint)
    try:
        model, report = auto_class.from_pretrained(
            checkpoint.location,
            config=copy.deepcopy(config),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            weights_only=not checkpoint.trusted,
            **_options(checkpoint),
        )
    except Exception as error:
        if not any(isinstance(cause, pickle.UnpicklingError) for cause in causes(error)):
            raise
        raise EvalcoreError(
            f"The weights of {checkpoint.source} are damaged, or are a pickle that holds more than tensors and "
            f"could run code. {_HOW_TO_TRUST}"
        ) from error
    missing = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    # Cloned, because loaded tensors map the file, which its owner may overwrite.
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items() if name not in missing}
    checkpoint.verify()
    return type(model), weights, sorted(missing)
