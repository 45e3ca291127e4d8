import warnings
from typing import Any

from pydantic import Field

from evalcore.errors import EvalcoreError, suggest
from evalcore.spec.checkpoint import ModelFacts
from evalcore.spec.method import Method
from evalcore.spec.training import Training


class LoRA(Method):
    """Freezes the model, and trains its head and a low-rank update of some linear layers (Hu et al. 2021), by peft."""

    supports_packing = supports_graphs = True
    extra_passes = -0.8

    rank: int = Field(8, ge=1)
    """Of each update."""
    alpha: float = Field(8, gt=0, title="α")
    """An update is scaled by α / rank."""
    dropout: float = Field(0, ge=0, lt=1)
    """On the input of each update."""
    targets: list[str] | None = None
    """The ends of the layers' names, or all-linear. Without it, peft's choice for the family, or else all-linear."""

    def applies(self, training: Training, model: ModelFacts | None) -> bool:
        if training.freeze_encoder:
            raise ValueError("lora freezes the model itself and trains updates of it, so leave out freeze_encoder.")
        return True

    def edit(self, model: Any) -> None:
        import peft
        from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as USUAL_TARGETS

        targets = self.targets or USUAL_TARGETS.get(model.config.model_type, ["all-linear"])
        names = [f".{name}" for name, _ in model.base_model.named_modules()]
        # peft is content if any of them matches.
        unknown = [end for end in self.targets or () if not any(name.endswith(f".{end}") for name in names)]
        if unknown and targets != ["all-linear"]:
            raise EvalcoreError(
                f"lora.targets: the model has no layer '{unknown[0]}'. {suggest(unknown[0], _linear_layers(model))}"
            )
        config = peft.LoraConfig(
            r=self.rank,
            lora_alpha=self.alpha,
            lora_dropout=self.dropout,
            target_modules="all-linear" if targets == ["all-linear"] else targets,
        )
        with warnings.catch_warnings(action="ignore"):  # that it finds GPT-2's layers transposed
            self._tuner = peft.LoraModel(model.base_model, config, "default")
        if (output_layer := model.get_output_embeddings()) is not None:
            output_layer.requires_grad_(False)

    def before_save(self, model: Any) -> None:
        self._tuner.merge_and_unload()


def _linear_layers(model: Any) -> list[str]:
    layers = model.base_model.named_modules()
    return sorted({name.rpartition(".")[2] for name, layer in layers if type(layer).__name__ in ("Linear", "Conv1D")})
