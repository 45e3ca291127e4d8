"""Finish an exported folder, so that stock transformers gives the run's predictions without evalcore.

This works on the files, and so also on weights that an earlier evalcore kept.
- A picked threshold moves into the bias of the last layer.
- A decoder's tokenizer puts its markers around a single text too, which an earlier evalcore's did not.
- What no stock class can do is written into the config, for the pipeline in `models/shipped_pipeline.py`.
"""

import json
import shutil
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from evalcore.data.kind import kind_of
from evalcore.runs.checkpoint import is_adapter_folder
from evalcore.runs.input_format import MARKERS, PREFIX_KEY, InputFormat, marker_template

_PIPELINE_CLASS = "AutoModelForSequenceClassification"
"""The class of the kinds that the text-classification pipeline serves."""
_LAST_BIASES = ("classifier.bias", "out_proj.bias", "logits_proj.bias", "score.bias", "linear_out.bias")


def finish_for_stock(folder: Path, usage: InputFormat) -> InputFormat:
    """Change the folder in place. Return the input format of what it holds now."""
    config = json.loads((folder / "config.json").read_bytes())
    is_decoder = config.get("has_score_head", False)
    offsets = usage.threshold_logits()
    if offsets.any() and _add_to_last_bias(folder, offsets):
        usage = usage.model_copy(update={"is_threshold_in_bias": True})
        offsets = np.zeros_like(offsets)
        config.pop("threshold", None)
    offsets = offsets + config.get("score_offset", 0)
    has_template = is_decoder and _mark_single_texts(folder)

    if offsets.any():
        config["logit_offsets"] = offsets.tolist()
    if usage.prefix:
        config[PREFIX_KEY] = usage.prefix
    needs_pipeline = offsets.any() or config.get("logit_pooling") or usage.prefix
    if is_decoder:
        config["markers"] = _marker_ids(folder)
        config["both_orders"] = bool(usage.task.symmetric)
        is_cleaned = any(config.get("evalcore_text", {}).values())
        needs_pipeline = needs_pipeline or config["both_orders"] or is_cleaned or not has_template
    if needs_pipeline and kind_of(usage.task).auto_class == _PIPELINE_CLASS and not is_adapter_folder(folder):
        _ship_pipeline(folder, config)
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
    return usage


def _add_to_last_bias(folder: Path, offsets: np.ndarray) -> bool:
    """Return whether the head has a bias to add them to. A decoder's has none."""
    biases = []
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if name.endswith(_LAST_BIASES)]  # noqa: SIM118
            biases += [(path, name) for name in names if file.get_slice(name).get_shape() == [len(offsets)]]
    if len(biases) != 1:
        return False
    path, name = biases[0]
    weights = load_file(path)
    weights[name] = (weights[name] + offsets).astype(np.float32)
    save_file(weights, path, metadata={"format": "pt"})
    return True


def _marker_ids(folder: Path) -> list[int]:
    if (folder / "tokenizer.json").is_file():
        ids = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    else:
        added = json.loads((folder / "tokenizer_config.json").read_bytes())["added_tokens_decoder"]
        ids = {token["content"]: int(token_id) for token_id, token in added.items()}
    return [ids[marker] for marker in MARKERS]


def _mark_single_texts(folder: Path) -> bool:
    """Return whether the tokenizer has a template. One that is written in Python has none."""
    path = folder / "tokenizer.json"
    if not path.is_file():
        return False
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.post_processor = marker_template(_marker_ids(folder))
    tokenizer.save(str(path))
    return True


def _ship_pipeline(folder: Path, config: dict[str, Any]) -> None:
    with resources.as_file(resources.files("evalcore.models") / "shipped_pipeline.py") as source:
        shutil.copyfile(source, folder / "pipeline.py")
    auto_class = "AutoModelForTokenClassification" if config.get("logit_pooling") else _PIPELINE_CLASS
    entry = {"impl": "pipeline.TrainedLayoutPipeline", "pt": [auto_class], "type": "text"}
    config["custom_pipelines"] = {"text-classification": entry}
