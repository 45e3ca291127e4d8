"""Build the network for a run."""

from collections.abc import Callable

import torch

from evalcore.models.decoder import build_decoder
from evalcore.models.encoder import build_encoder
from evalcore.models.frozen import FP32, WeightFormat
from evalcore.models.loading import is_causal, load_config, load_model
from evalcore.models.prompt import build_prompted
from evalcore.models.starting import SCORE_OFFSET
from evalcore.models.task_network import TaskNetwork
from evalcore.models.zero_shot import build_zero_shot
from evalcore.runs.spec import RunSpec


def has_stock_head(spec: RunSpec) -> bool:
    """Return whether the head is transformers' own.

    A decoder gets ours, unless its trained stock head is being scored.
    """
    config = load_config(spec.model)
    return not is_causal(config) or (spec.run_type.scores_own_head and not getattr(config, "has_score_head", False))


def build_network(
    spec: RunSpec, device: torch.device | str = "cpu", precision: str = "fp32", may_map_files: bool = False
) -> TaskNetwork:
    """Build a run's network, in the stock layout. Weights that stay frozen are held in the run's `precision`.

    With `may_map_files`, those of a folder are not copied into memory. That is for a check, which soon ends.
    """
    spec.model.verify()
    device = torch.device(device)
    settings = spec.training
    weight_format = WeightFormat(precision, settings.quantize) if spec.has_frozen_base else FP32
    network = _builder(spec)(spec, weight_format if spec.has_frozen_base else None)
    network.has_frozen_base = spec.has_frozen_base
    network.weight_format = weight_format
    network.head.label_smoothing = settings.label_smoothing
    if settings.trains:
        network.head.score_scale = spec.data.task.score_scale or (0, 1)
    elif not settings.probe:
        network.head.score_scale = (getattr(network.model.config, SCORE_OFFSET, 0), 1)

    if weight_format.quantize:
        from evalcore.models.quantized import quantize_layers

        quantize_layers(network.model, weight_format.dtype, device)
    network.move_to(device)
    if spec.has_frozen_base and not may_map_files and any(part.local for part in spec.model.parts):
        _detach_from_files(network)
        spec.model.verify()
    if device.type == "cpu" and not spec.small:
        # A run this large needs the memory, and reading the weights again costs little beside it.
        load_model.cache_clear()
    return network


def _builder(spec: RunSpec) -> Callable[[RunSpec, WeightFormat | None], TaskNetwork]:
    if spec.training.prompt:
        return build_prompted
    if spec.run_type.is_zero_shot:
        return build_zero_shot
    return build_encoder if has_stock_head(spec) else build_decoder


def _detach_from_files(network: TaskNetwork) -> None:
    """Copy the weights on the host that still map a file. The owner of a folder may overwrite it during the run."""
    for parameter in network.parameters():
        if parameter.is_cpu and not parameter.untyped_storage().resizable():
            parameter.data = parameter.data.clone()
