"""Hold the frozen weights of a run in half precision.

Only the large matrices stay in half precision: those of the linear layers, the token embeddings and any experts.
Training runs under autocast, which uses them as they are. Scores, geometry and the checks run in fp32, as for every
other run. For those, each layer converts its own weights when it is called, so that the whole model is never in fp32.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint
from transformers.pytorch_utils import Conv1D

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_HALF = (torch.bfloat16, torch.float16)


@dataclass(frozen=True)
class WeightFormat:
    """How a run holds the weights of its checkpoint."""

    precision: str = "fp32"
    quantize: str | None = None

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def dtype_to_load(self) -> torch.dtype | str:
        """Weights that will be quantized load as they were saved. That maps their file, and copies nothing."""
        return "auto" if self.quantize else self.dtype


FP32 = WeightFormat()


def hold_frozen_weights(model: Any) -> None:
    """Freeze the large matrices that are in half precision, and convert all other weights to fp32."""
    matrices = _kept_in_half(model)
    for parameter in model.parameters():
        if parameter.dtype in _HALF and parameter in matrices:
            parameter.requires_grad_(False)
        elif parameter.dtype in _HALF:
            parameter.data = parameter.data.float()
    for module in model.modules():
        if _half_weights(module):
            module.forward = partial(_forward, module)
        elif getattr(vars(module).get("forward"), "func", None) is _forward:
            del module.forward


def train_in_fp32(network: nn.Module) -> None:
    """Convert every weight that trains. peft creates its updates in the precision of the layer that they adapt."""
    for parameter in network.parameters():
        if parameter.requires_grad and parameter.dtype in _HALF:
            parameter.data = parameter.data.float()


def convert_weights(model: nn.Module, dtype: torch.dtype) -> None:
    """Unlike `model.to(dtype)`, this leaves the buffers alone. Rotary frequencies must stay in fp32."""
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.data = parameter.data.to(dtype)


def _kept_in_half(model: Any) -> set[Tensor]:
    matrices = {model.get_input_embeddings().weight}
    output_layer = model.get_output_embeddings()
    if output_layer is not None:
        matrices.add(output_layer.weight)
    for module in model.base_model.modules():
        if isinstance(module, nn.Linear | Conv1D):
            matrices.add(module.weight)
        elif "RMSNorm" in type(module).__name__:
            # With its scale in fp32 it would give fp32, and each layer that reads it would keep a copy of its own.
            matrices.update(module.parameters(recurse=False))
        elif not isinstance(module, nn.Conv1d):
            matrices.update(parameter for parameter in module.parameters(recurse=False) if parameter.ndim > 2)
    return matrices


def _half_weights(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in module.named_parameters(recurse=False) if weight.dtype in _HALF}


def _forward(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    """The forward pass of a layer that has weights in half precision."""
    stock_forward = type(module).forward
    weights = _half_weights(module)
    if not weights or any(torch.is_autocast_enabled(weight.device.type) for weight in weights.values()):
        return stock_forward(module, *args, **kwargs)
    if stock_forward is nn.Embedding.forward:
        return stock_forward(module, *args, **kwargs).float()
    in_fp32 = partial(_forward_in_fp32, module, **kwargs)
    if torch.is_grad_enabled():
        # The backward pass converts the weights again. Otherwise it would keep an fp32 copy of every layer.
        return checkpoint(in_fp32, *args, use_reentrant=False, preserve_rng_state=False)
    return in_fp32(*args)


def _forward_in_fp32(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    weights = _half_weights(module)
    # Some families, such as T5, cast a layer's input to the type of its weights.
    args = tree_map_only(Tensor, lambda tensor: tensor.float() if tensor.dtype in _HALF else tensor, args)
    module._parameters.update({name: weight.float() for name, weight in weights.items()})  # type: ignore[misc]
    try:
        return type(module).forward(module, *args, **kwargs)
    finally:
        module._parameters.update(weights)
