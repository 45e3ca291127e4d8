"""From a run's spec to its network, and from a trained network back to a folder."""

import copy
from pathlib import Path
from typing import Any

import torch

from evalcore.models.encoder import build_encoder
from evalcore.models.network import Network
from evalcore.models.proof import quickest_proven_path
from evalcore.spec.run import RunSpec


_proven: dict[tuple[Any, ...], Any] = {}


def build_network(spec: RunSpec, device: torch.device | str = "cpu") -> Network:
    spec.model.verify()
    network = build_encoder(spec.model, spec.data.task, spec.training, spec.seed).to(device)
    if network.device.type == "cpu":
        key = (spec.model.revision, spec.data.task.kind, spec.training.max_length)
        if key not in _proven:
            _proven[key] = quickest_proven_path(network, spec.training.max_length or 0)
        network.path = _proven[key]
    return network


def save_network(network: Network, folder: Path) -> None:
    network.model.save_pretrained(folder)
    tokenizer = copy.deepcopy(network.tokenizer)
    if hasattr(tokenizer, "backend_tokenizer"):  # it remembers the last call's truncation, and would save it
        tokenizer.backend_tokenizer.no_truncation()
    tokenizer.save_pretrained(folder)
