"""What a sentence-transformers model's own files say about reading a text. That library is not needed."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from evalcore.errors import EvalcoreError, Message
from evalcore.models.hub_files import model_file, model_json
from evalcore.runs.checkpoint import Checkpoint
from evalcore.system.paths import safe_join

_BEFORE_THE_VECTOR = ("Transformer", "Pooling")
_WITHOUT_EFFECT = ("Dropout",)
_TRANSFORMER_CONFIG = "sentence_bert_config.json"
_DENSE_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class SentenceModel:
    checkpoint: Checkpoint

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "SentenceModel | None":
        parts = filter(None, (checkpoint, checkpoint.base))
        return next((cls(part) for part in parts if model_json(part, "modules.json", download=True)), None)

    def _json(self, name: str) -> Any:
        return model_json(self.checkpoint, name, download=True) or {}

    @cached_property
    def _modules(self) -> list[tuple[str, str]]:
        """Return each module's class and folder."""
        return [(module["type"].rpartition(".")[2], module["path"]) for module in self._json("modules.json")]

    @property
    def _after_pooling(self) -> list[tuple[str, str]]:
        return [module for module in self._modules if module[0] not in (*_BEFORE_THE_VECTOR, *_WITHOUT_EFFECT)]

    @property
    def default_prompt(self) -> str:
        config = self._json("config_sentence_transformers.json")
        return (config.get("prompts") or {}).get(config.get("default_prompt_name")) or ""

    @property
    def max_length(self) -> int | None:
        return self._json(_TRANSFORMER_CONFIG).get("max_seq_length")

    @cached_property
    def lowers_case(self) -> bool:
        return bool(self._json(_TRANSFORMER_CONFIG).get("do_lower_case"))

    @cached_property
    def pools_the_prompt(self) -> bool:
        poolings = [self._json(f"{folder}/config.json") for name, folder in self._modules if name == "Pooling"]
        return all(config.get("include_prompt", True) for config in poolings)

    @property
    def does_more_than_pool(self) -> bool:
        return bool(self._after_pooling) or self.lowers_case or not self.pools_the_prompt

    def files(self) -> dict[str, Path]:
        """Return the files of its modules by their path in the model, and download them if need be."""
        names = ["modules.json", _TRANSFORMER_CONFIG]
        for name, folder in self._modules:
            if name in ("Pooling", "Dense"):
                names.append(f"{folder}/config.json")
            if name == "Dense":
                names += [file for file in (f"{folder}/{weights}" for weights in _DENSE_WEIGHTS) if self._file(file)][
                    :1
                ]
        return {name: path for name in names if (path := self._file(name))}

    def _file(self, name: str) -> Path | None:
        return model_file(self.checkpoint, name, download=True)

    def copy_to(self, folder: Path) -> None:
        for name, path in self.files().items():
            target = safe_join(folder, name)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)

    def finish(self, pooled: Tensor) -> Tensor:
        """Apply the modules that follow the pooling to [texts, width] vectors."""
        for name, folder in self._after_pooling:
            if name == "Normalize":
                pooled = functional.normalize(pooled, dim=1)
            elif name == "Dense":
                pooled = self._dense(pooled, folder)
            else:
                raise EvalcoreError(
                    Message("it has a {} module, which evalcore cannot follow. Give {probe} `modules: false`.", name)
                )
        return pooled

    def _dense(self, pooled: Tensor, folder: str) -> Tensor:
        config = self._json(f"{folder}/config.json")
        weights = self._dense_weights[folder]
        activation = config.get("activation_function", "torch.nn.Tanh")
        activation_class = getattr(torch.nn, activation.rpartition(".")[2], None)
        if not (activation.startswith("torch.") and activation_class):
            raise EvalcoreError(f"its Dense module has the activation {activation}, which is not one of PyTorch's.")
        output = activation_class().eval()(
            functional.linear(pooled, weights["linear.weight"], weights.get("linear.bias"))
        )
        if not config.get("use_residual"):
            return output
        return output + (
            functional.linear(pooled, weights["residual.weight"]) if "residual.weight" in weights else pooled
        )

    @cached_property
    def _dense_weights(self) -> dict[str, dict[str, Tensor]]:
        found = {}
        for folder in (folder for name, folder in self._modules if name == "Dense"):
            path = next(filter(None, (self._file(f"{folder}/{name}") for name in _DENSE_WEIGHTS)), None)
            if path is None:
                raise EvalcoreError(f"the weights of its module {folder} are missing.")
            weights = (
                load_file(path) if path.name.endswith(".safetensors") else torch.load(path, "cpu", weights_only=True)
            )
            found[folder] = {name: tensor.float() for name, tensor in weights.items()}
        return found
