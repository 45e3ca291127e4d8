"""Reading a checkpoint with stock transformers, once per process."""

import copy
from functools import lru_cache
from typing import Any

import torch
import transformers
from torch import Tensor

from evalcore.errors import EvalcoreError
from evalcore.spec.checkpoint import Checkpoint

# Its report of a newly drawn head would head every log. Weights that should not be missing are an error instead.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

Loaded = tuple[type[Any], dict[str, Tensor], list[str]]
_last_loaded: dict[tuple[Any, ...], Loaded] = {}


def _options(checkpoint: Checkpoint) -> dict[str, Any]:
    return {"trust_remote_code": False, "revision": None if checkpoint.local else checkpoint.revision}


@lru_cache(maxsize=16)
def load_config(checkpoint: Checkpoint) -> Any:
    return transformers.AutoConfig.from_pretrained(checkpoint.source, **_options(checkpoint))


@lru_cache(maxsize=4)
def load_tokenizer(checkpoint: Checkpoint) -> Any:
    # split_special_tokens: a user's text that spells [SEP] stays text.
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        checkpoint.source, split_special_tokens=True, **_options(checkpoint)
    )
    # Without its files, transformers builds a tokenizer that knows the special tokens and turns all else into [UNK].
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
        raise EvalcoreError("it has no tokenizer files. Save the tokenizer beside the model, with save_pretrained.")
    return tokenizer


def load_model(checkpoint: Checkpoint, auto_class: Any, config: Any) -> Loaded:
    """The model's class, the weights that the checkpoint has for it, and the names of those it lacks.

    The weights are shared between runs: clone them before training.
    """
    key = (checkpoint, auto_class, config.num_labels)
    if key not in _last_loaded:
        _last_loaded.clear()
        model, report = auto_class.from_pretrained(
            checkpoint.source,
            config=copy.deepcopy(config),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **_options(checkpoint),
        )
        missing = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        # Cloned, because loaded tensors map the file, which its owner may overwrite.
        weights = {name: tensor.clone() for name, tensor in model.state_dict().items() if name not in missing}
        checkpoint.verify()
        _last_loaded[key] = (type(model), weights, sorted(missing))
    return _last_loaded[key]
