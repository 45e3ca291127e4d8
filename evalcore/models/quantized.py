"""Quantize frozen layers to 4 bits with bitsandbytes, as QLoRA does (Dettmers et al. 2023).

The format is NF4 with quantized scales. bitsandbytes is an extra, so import this module only for a run that needs it.
"""

from typing import Any

import bitsandbytes
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from evalcore.errors import EvalcoreError, Message
from evalcore.models.frozen import convert_weights, hold_frozen_weights


class QuantizedLinear(bitsandbytes.nn.Linear4bit):
    """Computes in half precision under autocast, and otherwise in fp32, like a plain linear layer."""

    def forward(self, states: Tensor) -> Tensor:
        device = states.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        bias = None if self.bias is None else self.bias.to(dtype)
        return bitsandbytes.matmul_4bit(states.to(dtype), self.weight, self.weight.quant_state, bias=bias)


def quantize_layers(model: Any, dtype: torch.dtype, device: torch.device) -> None:
    """Quantize the linear layers of the base model, and hold its other large matrices in `dtype`.

    The layers go to the device one at a time, so it never holds the whole model unquantized.
    """
    names = [
        name
        for name, layer in model.base_model.named_modules()
        if type(layer) in (nn.Linear, Conv1D) and not name.startswith("pooler")  # A pooler may be new, like the head.
    ]
    if not names:
        raise EvalcoreError(Message("{quantize}: a {} model has no plain linear layers.", model.config.model_type))
    for name in names:
        layer = model.base_model.get_submodule(name)
        model.base_model.set_submodule(name, _quantized(layer, dtype, device))
        vars(layer).pop("forward", None)  # That refers to the layer, and would keep its weights alive.
    convert_weights(model.base_model, dtype)
    if (output_layer := model.get_output_embeddings()) is not None:
        convert_weights(output_layer, dtype)
    hold_frozen_weights(model)
    model.base_model.is_loaded_in_4bit = True  # peft chooses its layers by this.


def _quantized(layer: Any, dtype: torch.dtype, device: torch.device) -> QuantizedLinear:
    weight = layer.weight.data.T if isinstance(layer, Conv1D) else layer.weight.data
    outputs, inputs = weight.shape
    quantized = QuantizedLinear(inputs, outputs, bias=False, compute_dtype=dtype, quant_type="nf4", device="meta")
    quantized.weight = bitsandbytes.nn.Params4bit(
        weight.to(dtype), requires_grad=False, compress_statistics=True, quant_type="nf4", module=quantized
    ).to(device)
    quantized.bias = layer.bias
    quantized.was_transposed = isinstance(layer, Conv1D)
    return quantized


def dequantized(layer: QuantizedLinear, dtype: torch.dtype) -> nn.Module:
    """Return the plain layer that computes the same."""
    weight = bitsandbytes.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state).to(dtype)
    outputs, inputs = weight.shape
    with torch.device("meta"):
        plain = Conv1D(outputs, inputs) if layer.was_transposed else nn.Linear(inputs, outputs)
    plain.weight = nn.Parameter(weight.T.contiguous() if layer.was_transposed else weight, requires_grad=False)
    plain.bias = layer.bias
    return plain


def dequantize_layers(model: Any, dtype: torch.dtype) -> None:
    """Replace each quantized layer by a plain one, also inside LoRA's layers."""
    names = [name for name, layer in model.named_modules() if isinstance(layer, QuantizedLinear)]
    for name in names:
        model.set_submodule(name, dequantized(model.get_submodule(name), dtype))
    del model.base_model.is_loaded_in_4bit
