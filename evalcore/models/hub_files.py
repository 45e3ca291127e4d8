"""Find and download the files of a model on the hub."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors

from evalcore.config.model_names import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from evalcore.runs.checkpoint import Checkpoint, tokenizer_files
from evalcore.system.paths import safe_join

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_ADAPTER_FILES = (ADAPTER_WEIGHTS, "adapter_model.bin")
_POOLINGS = {"mean_tokens": "mean", "cls_token": "first", "cls": "first", "lasttoken": "last"}
_NOT_CACHED = "in a file that is not on this machine"


def find_cached_file(repository: str, revision: str | None, *names: str) -> Path | None:
    """Return the first of these files that is in the cache."""
    paths = (hub.try_to_load_from_cache(repository, name, revision=revision) for name in names)
    return next((Path(path) for path in paths if isinstance(path, str)), None)


def hub_has_file(repository: str, commit: str, name: str) -> bool:
    """Return whether the hub has a file. Wait if it is busy, and raise any error other than "not found"."""
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, name, revision=commit), retry_on_errors=True)
    except errors.RemoteEntryNotFoundError:
        return False
    return True


def _shards(weights: Path) -> list[str]:
    if not weights.name.endswith(".index.json"):
        return []
    return sorted(set(json.loads(weights.read_bytes())["weight_map"].values()))


def download_weights(repository: str, commit: str) -> None:
    """Download the weights that transformers would load. transformers would report an outage as missing weights."""
    weights = find_cached_file(repository, commit, *WEIGHT_FILES, *_ADAPTER_FILES)
    for name in (*WEIGHT_FILES, *_ADAPTER_FILES):
        with suppress(errors.RemoteEntryNotFoundError):
            weights = weights or Path(hub.hf_hub_download(repository, name, revision=commit))
    for shard in _shards(weights) if weights else ():
        hub.hf_hub_download(repository, shard, revision=commit)


def missing_from_cache(repository: str, revision: str | None) -> list[str]:
    """Return which of `config`, `tokenizer` and `weights` are missing from the cache."""
    config = find_cached_file(repository, revision, "config.json", ADAPTER_CONFIG, "tokenizer_config.json")
    weights = find_cached_file(repository, revision, *WEIGHT_FILES, *_ADAPTER_FILES)
    is_there = {
        "config": config,
        "tokenizer": config and (config.name == ADAPTER_CONFIG or tokenizer_files(config.parent)),
        "weights": weights and all(find_cached_file(repository, revision, shard) for shard in _shards(weights)),
    }
    return [part for part, found in is_there.items() if not found]


def model_file(checkpoint: Checkpoint, name: str, download: bool = False) -> Path | None:
    """Return one of a model's files.

    Return None if it is missing, or if it is not cached and `download` is false.
    """
    if checkpoint.local:
        path = safe_join(Path(checkpoint.location), name) if "/" in name else Path(checkpoint.location, name)
        return path if path.is_file() else None
    known = hub.try_to_load_from_cache(checkpoint.source, name, revision=checkpoint.revision)
    if known is None and download:
        with suppress(errors.EntryNotFoundError):  # also raised offline
            known = hub.hf_hub_download(checkpoint.source, name, revision=checkpoint.revision)
    return Path(known) if isinstance(known, str) else None


def model_json(checkpoint: Checkpoint, name: str, download: bool = False) -> Any:
    path = model_file(checkpoint, name, download)
    return json.loads(path.read_bytes()) if path else None


def sentence_pooling(checkpoint: Checkpoint, download: bool = False) -> str | None:
    """Return a sentence-transformers model's pooling, such as mean, first or last. Return None for other models."""
    for module in model_json(checkpoint, "modules.json", download) or ():
        if module["type"].endswith(".Pooling"):
            config = model_json(checkpoint, f"{module['path']}/config.json", download) or {}
            modes = config.get("pooling_mode") or [
                name.removeprefix("pooling_mode_")
                for name in config
                if name.startswith("pooling_mode_") and config[name]
            ]
            mode = modes if isinstance(modes, str) else " and ".join(modes)
            return _POOLINGS.get(mode, mode or _NOT_CACHED)
    if checkpoint.base:
        return sentence_pooling(checkpoint.base, download)
    return _NOT_CACHED if checkpoint.source.startswith("sentence-transformers/") else None
