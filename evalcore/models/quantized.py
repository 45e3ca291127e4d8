"""Quantize frozen layers to 4 bits with bitsandbytes, as QLoRA does (Dettmers et al. 2023).

The format is NF4 with quantized scales. bitsandbytes is an extra, so import this module only for a run that needs it.
"""

import copy
from typing import Any

import bitsandbytes
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from evalcore.errors import EvalcoreError, Message
from evalcore.models.frozen import convert_weights, hold_frozen_weights


class QuantizedLinear(nn.Linear):
    """A frozen linear layer in 4 bits. Like a plain one, it computes in fp32 unless autocast is on.

    bitsandbytes' own layer has one precision for training and scoring, and cannot be merged with an update without
    being quantized again. To peft this is a plain layer. It stays on the device on which it was made.
    """

    def __init__(self, layer: Any, dtype: torch.dtype, device: torch.device) -> None:
        weight = layer.weight.data.T if isinstance(layer, Conv1D) else layer.weight.data
        super().__init__(weight.shape[1], weight.shape[0], bias=False, device="meta")
        packed, self.quant_state = bitsandbytes.functional.quantize_4bit(
            weight.to(device, dtype).contiguous(), quant_type="nf4", compress_statistics=True
        )
        self.weight = nn.Parameter(packed, requires_grad=False)
        self.bias = layer.bias
        self.was_transposed = isinstance(layer, Conv1D)

    def forward(self, states: Tensor) -> Tensor:
        device = states.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        bias = None if self.bias is None else self.bias.to(dtype)
        return bitsandbytes.matmul_4bit(states.to(dtype), self.weight, self.quant_state, bias=bias)

    def dequantized(self, dtype: torch.dtype) -> nn.Module:
        """Return the plain layer that computes the same, with its weights on the host."""
        quant_state = copy.copy(self.quant_state)
        quant_state.dtype = dtype
        weight = bitsandbytes.functional.dequantize_4bit(self.weight.data, quant_state).cpu()
        with torch.device("meta"):
            if self.was_transposed:
                plain = Conv1D(self.out_features, self.in_features)
            else:
                plain = nn.Linear(self.in_features, self.out_features)
        plain.weight = nn.Parameter(weight.T.contiguous() if self.was_transposed else weight, requires_grad=False)
        plain.bias = self.bias
        return plain


def quantize_layers(model: Any, dtype: torch.dtype, device: torch.device) -> None:
    """Quantize the linear layers of the base model, and hold its other large matrices in `dtype`.

    The layers go to the device one at a time, so it never holds the whole model unquantized.
    """
    # A pooler may be new, like the head. transformers does not quantize the layers that a family keeps in fp32.
    left_alone = {"pooler", *(model._keep_in_fp32_modules or ())}
    names = [
        name
        for name, layer in model.base_model.named_modules()
        if type(layer) in (nn.Linear, Conv1D) and not left_alone & set(name.split("."))
    ]
    if not names:
        raise EvalcoreError(Message("{quantize}: a {} model has no plain linear layers.", model.config.model_type))
    for name in names:
        layer = model.base_model.get_submodule(name)
        model.base_model.set_submodule(name, QuantizedLinear(layer, dtype, device))
        vars(layer).pop("forward", None)  # That refers to the layer, and would keep its weights alive.
    convert_weights(model.base_model, dtype)
    output_layer = model.get_output_embeddings()
    if output_layer is not None:
        convert_weights(output_layer, dtype)
    hold_frozen_weights(model)


def dequantize_layers(model: Any, dtype: torch.dtype) -> None:
    """Replace each quantized layer by a plain one, also inside LoRA's layers."""
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, QuantizedLinear):
                setattr(parent, name, layer.dequantized(dtype))
                if hasattr(parent, "fan_in_fan_out"):  # This tells peft how to merge its update.
                    parent.fan_in_fan_out = layer.was_transposed
