"""The part of a network's cost that needs no timing."""

from typing import Any

import torch

from evalcore.models.task_network import TaskNetwork
from evalcore.training.cost import describe_cpu
from evalcore.training.devices import DeviceSetup


def _exported_parameters(model: torch.nn.Module) -> int:
    """Count the weights of the exported model, which has any adapter merged in and nothing quantized."""
    count = sum(tensor.numel() for name, tensor in model.named_parameters() if ".lora_" not in name)
    quantized: list[Any] = [layer for layer in model.modules() if hasattr(layer, "quant_state")]
    return count + sum(layer.in_features * layer.out_features - layer.weight.numel() for layer in quantized)


def network_cost(network: TaskNetwork, compute: DeviceSetup) -> dict[str, Any]:
    """Return the fields of `Cost` that need no timing."""
    about = compute.provenance()
    count = _exported_parameters(network.model)
    is_cpu = compute.device.type == "cpu"
    return {
        "parameters": count,
        "size": count * torch.float32.itemsize,
        "device": describe_cpu(about["threads"]) if is_cpu else f"{about['hardware']}, {about['device']}",
    }
