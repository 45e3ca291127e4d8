import warnings
from typing import Any

from pydantic import Field

from evalcore.config.method import Method
from evalcore.config.model_facts import ModelFacts
from evalcore.config.training import Training
from evalcore.errors import EvalcoreError, Message, SpecError, suggest_name


class LoRA(Method):
    """Freezes the model, and trains its head and a low-rank update of some linear layers with peft (Hu et al. 2021)."""

    supports_packing = True
    supports_graphs = True
    extra_passes = -0.8

    rank: int = Field(8, ge=1)
    """The rank of each update."""
    alpha: float = Field(8, gt=0, title="α")
    """An update is scaled by α / rank."""
    dropout: float = Field(0, ge=0, lt=1)
    """Dropout on the input of each update."""
    targets: list[str] | None = None
    """Suffixes of the layers' names, or all-linear. Defaults to peft's choice for the family, or else all-linear."""

    def applies(self, training: Training, model: ModelFacts | None) -> bool:
        if training.freeze_encoder:
            raise SpecError(
                Message("{lora} freezes the model itself and trains updates of it, so leave out {freeze_encoder}.")
            )
        return True

    def edit(self, model: Any) -> None:
        import peft
        from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as USUAL_TARGETS

        targets = self.targets or USUAL_TARGETS.get(model.config.model_type, ["all-linear"])
        names = [f".{name}" for name, _ in model.base_model.named_modules()]
        # peft accepts the list as long as any one of them matches.
        unknown = [end for end in self.targets or () if not any(name.endswith(f".{end}") for name in names)]
        if unknown and targets != ["all-linear"]:
            raise EvalcoreError(
                Message(
                    "{lora.targets}: the model has no layer '{}'. {}",
                    unknown[0],
                    suggest_name(unknown[0], _linear_layers(model)),
                )
            )
        layers = dict(model.base_model.named_modules())
        config = peft.LoraConfig(
            r=self.rank,
            lora_alpha=self.alpha,
            lora_dropout=self.dropout,
            target_modules="all-linear" if targets == ["all-linear"] else targets,
            exclude_modules=[name for name, layer in layers.items() if _is_router(layer)] or None,
        )
        if model.config.model_type == "ibert":
            _adapt_to_ibert(config, model)
        with warnings.catch_warnings(action="ignore"):  # peft warns that GPT-2's layers are transposed.
            self._tuner = peft.LoraModel(model.base_model, config, "default")
        output_layer = model.get_output_embeddings()
        if output_layer is not None:
            output_layer.requires_grad_(False)

    def before_save(self, model: Any) -> None:
        self._tuner.merge_and_unload()


def _linear_layers(model: Any) -> list[str]:
    layers = model.base_model.named_modules()
    return sorted(
        {
            name.rpartition(".")[2]
            for name, layer in layers
            if type(layer).__name__ in ("Linear", "Conv1D", "QuantLinear", "QuantizedLinear")
        }
    )


def _is_router(layer: Any) -> bool:
    """Recognise a linear layer that returns more than a tensor, such as an expert router. LoRA cannot wrap it."""
    import torch

    if not isinstance(layer, torch.nn.Linear) or type(layer).forward is torch.nn.Linear.forward:
        return False
    with torch.no_grad():
        return not isinstance(layer.forward(layer.weight.new_zeros(1, layer.in_features)), torch.Tensor)


def _adapt_to_ibert(config: Any, model: Any) -> None:
    """Teach peft about I-BERT's linear layers, which have their own class and return a scale with their output."""
    from peft.tuners.lora import Linear
    from transformers.models.ibert.quant_modules import QuantLinear

    if model.config.quant_mode:
        raise EvalcoreError(Message("{lora} cannot train I-BERT in quant_mode, whose layers compute with integers."))

    class LinearWithScale(Linear):
        def forward(self, states: Any, *scale: Any) -> tuple[Any, Any]:
            product, scale = self.base_layer(states, *scale)
            update = self.lora_B["default"](self.lora_A["default"](self.lora_dropout["default"](states)))
            return product + update * self.scaling["default"], scale

    config._register_custom_module({QuantLinear: LinearWithScale})
    if config.target_modules == "all-linear":
        layers = model.base_model.named_modules()
        config.target_modules = {name for name, layer in layers if type(layer).__name__ in ("Linear", "QuantLinear")}
