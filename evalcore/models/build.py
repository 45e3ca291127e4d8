"""From a run's spec to its network, and from a trained network back to a folder."""

import copy
from pathlib import Path

from evalcore.models.encoder import build_encoder
from evalcore.models.network import Network
from evalcore.spec.run import RunSpec


def build_network(spec: RunSpec) -> Network:
    spec.model.verify()
    return build_encoder(spec.model, spec.data.task, spec.training, spec.seed)


def save_network(network: Network, folder: Path) -> None:
    network.model.save_pretrained(folder)
    tokenizer = copy.deepcopy(network.tokenizer)
    if hasattr(tokenizer, "backend_tokenizer"):  # it remembers the last call's truncation, and would save it
        tokenizer.backend_tokenizer.no_truncation()
    tokenizer.save_pretrained(folder)
