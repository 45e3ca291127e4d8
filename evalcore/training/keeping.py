"""Save the weights that a run keeps: its adapter and head if those are enough, and otherwise the whole model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from evalcore.config.run import RunSpec
from evalcore.models.frozen import FP32, convert_weights
from evalcore.models.kept_adapter import is_adapter_enough, save_adapter
from evalcore.models.task_network import TaskNetwork
from evalcore.training.step import Workload


def weights_saver(spec: RunSpec, network: TaskNetwork, work: Workload) -> Callable[[Path], None]:
    """Return a function that writes the weights into a folder. The network is of no other use afterwards."""
    max_length = spec.training.max_length
    if is_adapter_enough(network, spec.model):
        return partial(save_adapter, network, spec.model, max_length=max_length)
    if network.weight_format != FP32:
        _expand_to_fp32(network)
    for method in reversed(list(work.methods.values())):
        method.before_save(network.model)
    return partial(network.save, max_length=max_length)


def _expand_to_fp32(network: TaskNetwork) -> None:
    """The run was scored in fp32, and half precision would round away much of a merged update. A GPU may lack room."""
    if network.weight_format.quantize:
        from evalcore.models.quantized import dequantize_layers

        dequantize_layers(network.model, torch.float32)
    network.to("cpu")
    convert_weights(network.model, torch.float32)
