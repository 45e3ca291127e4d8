"""Load a checkpoint with stock transformers, once per process."""

import copy
import os
import pickle
import tempfile
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import torch
import transformers
from cachetools import LRUCache, cached
from torch import Tensor

from evalcore.config.model_names import ADAPTER_CONFIG
from evalcore.errors import EvalcoreError, Message, cause_chain
from evalcore.models.adapter import ADAPTER_BASE, Adapter
from evalcore.models.frozen import WeightFormat, convert_weights
from evalcore.models.hub_files import download_weights
from evalcore.models.lstm import LstmConfig, LstmForCausalLM, LstmModel
from evalcore.runs.checkpoint import TRUST_VARIABLE, Checkpoint, model_files

# transformers would start every log with a report on the new head. Unexpectedly missing weights are an error here.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
# Otherwise it would ask a service on the hub to convert old weights, in the user's name.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
# Otherwise, on a GPU, it would download and run kernels from the hub at no fixed revision, and fail offline.
os.environ["USE_HUB_KERNELS"] = "0"

transformers.AutoConfig.register(LstmConfig.model_type, LstmConfig)
transformers.AutoModel.register(LstmConfig, LstmModel)
transformers.AutoModelForCausalLM.register(LstmConfig, LstmForCausalLM)
LstmConfig.register_for_auto_class()
LstmForCausalLM.register_for_auto_class("AutoModelForCausalLM")

_HOW_TO_TRUST = (
    f"If you trust it, pass --allow-unsafe-models to evalcore run or evalcore ui, or set {TRUST_VARIABLE}=1."
)

_WRAPPERS = {r"^(?:module\.|_orig_mod\.)+": ""}
"""The prefixes that DataParallel and torch.compile add to the name of each weight."""

STOCK_FAMILIES = frozenset(transformers.CONFIG_MAPPING.keys())
"""Copied at import, because a model's own code adds to the mapping."""


def _revision(checkpoint: Checkpoint) -> str | None:
    return None if checkpoint.local else checkpoint.revision


@lru_cache(maxsize=16)
def custom_code_classes(checkpoint: Checkpoint) -> dict[str, str]:
    """Return the classes that a model brings in its own code, as `module.Class`, by auto class."""
    if checkpoint.base or checkpoint.is_tokenizer:
        return custom_code_classes(checkpoint.base) if checkpoint.base else {}
    fields, _ = transformers.PreTrainedConfig.get_config_dict(checkpoint.location, revision=_revision(checkpoint))
    classes = {name: path for name, path in (fields.get("auto_map") or {}).items() if isinstance(path, str)}
    if fields.get("model_type") in STOCK_FAMILIES:
        # A family that transformers has since adopted still lists its original code, under the same class names.
        is_taken_in = all(path.rpartition(".")[2] in dir(transformers) for path in classes.values())
        files = (Path(checkpoint.location, f"{path.rpartition('.')[0]}.py") for path in classes.values())
        if fields["model_type"] == LstmConfig.model_type or (is_taken_in and not any(map(Path.exists, files))):
            return {}
    if classes and not checkpoint.trusted:
        named = ", ".join(dict.fromkeys(classes.values()))
        raise EvalcoreError(f"it brings its own code ({named}), which would run as you. {_HOW_TO_TRUST}")
    return classes


def has_custom_code(checkpoint: Checkpoint) -> bool:
    return bool(custom_code_classes(checkpoint))


def _options(checkpoint: Checkpoint) -> dict[str, Any]:
    return {"trust_remote_code": has_custom_code(checkpoint), "revision": _revision(checkpoint)}


@lru_cache(maxsize=16)
def load_config(checkpoint: Checkpoint) -> Any:
    if checkpoint.base and not Path(checkpoint.location, "config.json").is_file():
        config = copy.deepcopy(load_config(checkpoint.base))
    else:
        config = transformers.AutoConfig.from_pretrained(checkpoint.location, **_options(checkpoint))
    if checkpoint.has_adapter and not hasattr(config, ADAPTER_BASE):
        Adapter(checkpoint.location, _revision(checkpoint)).describe_head(config)
    # A config can name a hub kernel as its attention, which USE_HUB_KERNELS does not prevent.
    config._attn_implementation = "eager" if config._attn_implementation == "eager" else None
    return config


def is_causal(config: Any) -> bool:
    """Return whether a model is a decoder. BERT can be run as one, but counts only if its config says so."""
    if config.model_type == "xlnet" or getattr(config, "is_encoder_decoder", False):
        return False
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    return type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not is_encoder


def load_tokenizer(checkpoint: Checkpoint, keeps_special_tokens: bool = False, adds_prefix_space: bool = False) -> Any:
    """Load the tokenizer.

    Unless `keeps_special_tokens` is set, a fast tokenizer treats [SEP] in a text as plain text.
    """
    return _cached_tokenizer(checkpoint, keeps_special_tokens, adds_prefix_space)


@lru_cache(maxsize=4)
def _cached_tokenizer(checkpoint: Checkpoint, keeps_special_tokens: bool, adds_prefix_space: bool) -> Any:
    source = checkpoint
    while source.tokenizer:
        source = source.tokenizer
    options = _options(source) | {"split_special_tokens": not keeps_special_tokens}
    if source.local and source.is_tokenizer:  # A copy on a cluster's node has no config.
        options["config"] = load_config(checkpoint)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, **options)
    if adds_prefix_space and getattr(tokenizer, "add_prefix_space", None) is False and _is_byte_level(tokenizer):
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, add_prefix_space=True, **options)
    if not tokenizer.is_fast:  # A Python tokenizer would otherwise stop matching any added token, special or not.
        tokenizer.split_special_tokens = False
    # Without its files, transformers builds a tokenizer that knows the special tokens and turns all else into [UNK].
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
        raise EvalcoreError(
            Message("it has no tokenizer files. Save the tokenizer beside the model, or name it with `{tokenizer}`.")
        )
    return tokenizer


def _is_byte_level(tokenizer: Any) -> bool:
    return tokenizer.is_fast and "ByteLevel" in str(tokenizer.backend_tokenizer.pre_tokenizer)


def _weights_key(checkpoint: Checkpoint, auto_class: Any, config: Any) -> Hashable:
    return checkpoint, auto_class, None if auto_class is transformers.AutoModelForCausalLM else config.num_labels


@cached(LRUCache(1), key=_weights_key)
def load_model(checkpoint: Checkpoint, auto_class: Any, config: Any) -> tuple[type[Any], dict[str, Tensor], list[str]]:
    """Return the model's class, the checkpoint's weights for it in fp32, and the names of the missing weights.

    The weights are shared between runs, so clone them before training.
    """
    model_class, weights, missing = load_frozen_model(checkpoint, auto_class, config, torch.float32)
    # Clone the tensors, because they map the file, which its owner may overwrite.
    weights = {name: tensor.clone() for name, tensor in weights.items()}
    checkpoint.verify()
    return model_class, weights, missing


def load_frozen_model(
    checkpoint: Checkpoint, auto_class: Any, config: Any, dtype: torch.dtype | str
) -> tuple[type[Any], dict[str, Tensor], list[str]]:
    """Like `load_model`, for one run alone. Nothing is copied, so the weights may map the checkpoint's file."""
    load_model.cache_clear()  # Clear first, so that two models are never in memory at once.
    model, missing = stock_model(checkpoint, auto_class, config, dtype)
    weights = {name: tensor for name, tensor in model.state_dict().items() if name not in missing}
    return type(model), weights, sorted(missing)


def stock_model(
    checkpoint: Checkpoint, auto_class: Any, config: Any, dtype: torch.dtype | str = torch.float32
) -> tuple[Any, set[str]]:
    """Load the model with any adapter merged in. Also return the names of the missing weights."""
    if not checkpoint.has_adapter:
        if not checkpoint.local and not hub.is_offline_mode():
            download_weights(checkpoint.source, checkpoint.revision)
        return _from_pretrained(checkpoint, auto_class, checkpoint.location, config, dtype=dtype)
    _, weights = merged_adapter(checkpoint, dtype)
    with torch.device("meta"):
        build = getattr(auto_class, "from_config", auto_class)
        model_class = type(build(copy.deepcopy(config)))
    dtype = next(iter(weights.values())).dtype if dtype == "auto" else dtype
    return _from_pretrained(checkpoint, model_class, None, config, state_dict=weights, dtype=dtype)


def merged_adapter(checkpoint: Checkpoint, dtype: torch.dtype | str = torch.float32) -> tuple[Any, dict[str, Tensor]]:
    """Merge an adapter into its base model. Return that model, and the weights that the two files have together."""
    adapter = Adapter(checkpoint.location, _revision(checkpoint))
    config = load_config(checkpoint)
    if checkpoint.base and hasattr(config, ADAPTER_BASE):
        model, missing = _base_of_kept_adapter(checkpoint.base, config, dtype)
        return model, adapter.merged_with_own_head(model, missing)
    if checkpoint.base:
        model, missing = stock_model(checkpoint.base, adapter.model_class(config), config, dtype)
    else:
        # Link everything but the adapter, which transformers would load without merging.
        with tempfile.TemporaryDirectory() as folder:
            for path in model_files(Path(checkpoint.location)):
                if path.name != ADAPTER_CONFIG:
                    Path(folder, path.name).symlink_to(path)
            model, missing = _from_pretrained(checkpoint, adapter.model_class(config), folder, config, dtype=dtype)
    return model, adapter.merged_weights(model, missing)


def _base_of_kept_adapter(base: Checkpoint, config: Any, dtype: torch.dtype | str) -> tuple[Any, set[str]]:
    """Load the base model with the values that the adapter's run computed with: rounded, or even quantized."""
    about = dict(getattr(config, ADAPTER_BASE))
    base.verify()
    if about.pop("identity") != base.revision:
        raise EvalcoreError(f"The adapter was trained on other weights than those that {base.source} has now.")
    weight_format = WeightFormat(**about)
    is_decoder = getattr(config, "has_score_head", False)
    auto_name = "AutoModelForCausalLM" if is_decoder else f"AutoModelFor{config.architectures[0].rpartition('For')[2]}"
    model, missing = stock_model(base, getattr(transformers, auto_name), load_config(base), weight_format.dtype_to_load)
    dtype = dtype if isinstance(dtype, torch.dtype) else weight_format.dtype
    if weight_format.quantize:
        from evalcore.models import quantized

        quantized.quantize_layers(model, weight_format.dtype, torch.device("cpu"))
        quantized.dequantize_layers(model, dtype)
    convert_weights(model, dtype)
    if is_decoder and model.get_input_embeddings().num_embeddings < config.get_text_config().vocab_size:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # An output layer gets new rows too. Nothing reads them, but they should repeat.
            model.resize_token_embeddings(config.get_text_config().vocab_size, mean_resizing=False)
    return model, missing


def _from_pretrained(
    checkpoint: Checkpoint, model_class: Any, location: str | None, config: Any, **options: Any
) -> tuple[Any, set[str]]:
    try:
        model, report = model_class.from_pretrained(
            location,
            config=copy.deepcopy(config),
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            weights_only=not checkpoint.trusted,
            key_mapping=_WRAPPERS,
            **_options(checkpoint) | options,
        )
    except Exception as error:
        if not any(isinstance(cause, pickle.UnpicklingError) for cause in cause_chain(error)):
            raise
        raise EvalcoreError(
            f"The weights of {checkpoint.source} are damaged, or are a pickle that holds more than tensors and "
            f"could run code. {_HOW_TO_TRUST}"
        ) from error
    if hasattr(model, "peft_config"):
        raise EvalcoreError(f"{checkpoint.source} has both a model and an adapter. Download it, and name the folder.")
    missing = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    # Detect weights under another prefix, as Lightning saves them.
    for name in sorted(report["unexpected_keys"]) if len(missing) > len(model.state_dict()) / 2 else ():
        fitting = [wanted for wanted in missing if name.endswith(f".{wanted}")]
        if fitting:
            prefix = name.removesuffix(max(fitting, key=len))
            raise EvalcoreError(f"The names of the weights in {checkpoint.source} start with '{prefix}'. Remove that.")
    return model, missing
