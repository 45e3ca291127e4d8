"""Save the weights that a run keeps: its adapter and head if those are enough, and otherwise the whole model."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import torch

from evalcore.models.frozen import FP32, convert_weights
from evalcore.models.kept_adapter import is_adapter_enough, save_adapter
from evalcore.models.task_network import TaskNetwork
from evalcore.runs.spec import RunSpec
from evalcore.training.step import Workload


def weights_saver(spec: RunSpec, network: TaskNetwork, work: Workload) -> Callable[[Path], None]:
    """Return a function that writes the weights into a folder. The network is of no other use after its first call."""
    max_length = spec.training.max_length
    if is_adapter_enough(network, spec.model):
        return partial(save_adapter, network, spec.model, max_length=max_length)

    @cache  # A full disk makes the caller write again.
    def make_stock() -> None:
        if network.weight_format != FP32:
            _expand_to_fp32(network)
        for method in reversed(list(work.methods.values())):
            method.before_save(network.model)

    def save(folder: Path) -> None:
        make_stock()
        network.save(folder, max_length)

    return save


def _expand_to_fp32(network: TaskNetwork) -> None:
    """The run was scored in fp32, and half precision would round away much of a merged update. A GPU may lack room."""
    if network.weight_format.quantize:
        from evalcore.models.quantized import dequantize_layers

        dequantize_layers(network.model, torch.float32)
    network.to("cpu")
    convert_weights(network.model, torch.float32)
