"""From a run's spec to its network."""

import torch

from evalcore.models.decoder import build_decoder
from evalcore.models.encoder import build_encoder
from evalcore.models.loading import is_causal, load_config, load_model
from evalcore.models.task_network import TaskNetwork
from evalcore.models.zero_shot import build_zero_shot
from evalcore.spec.run import RunSpec


def build_network(spec: RunSpec, device: torch.device | str = "cpu") -> TaskNetwork:
    """In the stock layout."""
    spec.model.verify()
    task, settings = spec.data.task, spec.training
    network: TaskNetwork
    if settings.zero_shot:
        network = build_zero_shot(spec.model, task, settings)
    elif is_causal(load_config(spec.model)):
        network = build_decoder(spec.model, task, settings, spec.seed, spec.uses_language_model)
    else:
        network = build_encoder(spec.model, task, settings, spec.seed)
    network.head.label_smoothing = settings.label_smoothing
    if network.to(device).device.type == "cpu" and not spec.small:
        load_model.cache_clear()  # reading them again is nothing beside such a run, and their memory is
    return network
