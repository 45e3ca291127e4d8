"""A model takes a quicker path only once that path has given the stock model's outputs."""

import logging

import numpy as np
import torch
from torch import Tensor

from evalcore.models.inputs import Tokens
from evalcore.models.network import Network, Path

TOLERANCE = 1e-3
"""Relative. Rounding stays a hundred times below it, and a wrong mask or position goes far above."""
log = logging.getLogger(__name__)


def quickest_proven_path(network: Network, max_length: int) -> Path:
    """Tried on made-up sequences, one of them as long as any that the run will see."""
    random, vocabulary = np.random.RandomState(0), len(network.tokenizer)
    lengths = np.repeat([max_length, 7, 5], network.sequences_per_item)
    sequences = [Tokens(random.randint(vocabulary // 2, vocabulary, length)) for length in lengths]

    def outputs(path: Path, with_states: bool) -> list[Tensor]:
        network.path = path
        with torch.no_grad():
            output = network.eval()(sequences, with_states)
        return [output.logits.nan_to_num(neginf=0), *output.states]

    expected = outputs("padded", with_states=True)
    proven: Path = "padded"
    path: Path
    for path in ("packed", "trimmed"):
        try:
            found = outputs(path, with_states=path == "packed")
            if not all((a - b).norm() <= TOLERANCE * b.norm() for a, b in zip(found, expected, strict=False)):
                break
        except Exception as error:  # its layers are built in a way that packing does not foresee
            log.info("The %s path does not fit this model: %r", path, error)
            break
        proven = path
    network.path = "padded"
    return proven
