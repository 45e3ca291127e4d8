"""From a run's spec to its network."""

from typing import Any

import torch

from evalcore.models.decoder import build_decoder
from evalcore.models.encoder import build_encoder
from evalcore.models.loading import forget_weights, is_causal, load_config
from evalcore.models.network import Network, Path
from evalcore.models.proof import quickest_proven_path
from evalcore.models.zero_shot import build_zero_shot
from evalcore.spec.run import RunSpec

_proven: dict[tuple[Any, ...], Path] = {}


def build_network(spec: RunSpec, device: torch.device | str = "cpu") -> Network:
    spec.model.verify()
    task, settings = spec.data.task, spec.training
    network: Network
    if settings.zero_shot:
        network = build_zero_shot(spec.model, task, settings)
    else:
        build = build_decoder if is_causal(load_config(spec.model)) else build_encoder
        network = build(spec.model, task, settings, spec.seed)
    kind = network.to(device).device.type
    if kind == "cpu" and not spec.small:
        forget_weights()  # reading them again is nothing beside such a run, and their memory is
    if kind in ("cpu", "cuda"):
        key = (spec.model.revision, type(network), type(network.model), task.kind, settings.max_length, kind)
        if key not in _proven:
            _proven[key] = quickest_proven_path(network, settings.max_length or 0)
        network.path = _proven[key]
    return network
