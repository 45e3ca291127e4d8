"""A model takes a quicker path only once that path has given the stock model's outputs."""

import logging
import math

import numpy as np
import torch
from torch import Tensor

from evalcore.models.inputs import Tokens
from evalcore.models.network import Network, Output, Path

STATES_TOLERANCE = 1e-4
"""Relative. Rounding stays far below it, and a wrong mask or position goes far above."""
LOGITS_TOLERANCE = 1e-2
"""Loose, because a head differs from seed to seed, and the choice of path must not."""
log = logging.getLogger(__name__)


def quickest_proven_path(network: Network, max_length: int) -> Path:
    """Tried on made-up sequences, one of them as long as any that the run will see."""
    random, vocabulary = np.random.RandomState(0), network.tokenizer.vocab_size
    lengths = [max_length, *[7] * network.sequences_per_item, *[5] * (3 * network.sequences_per_item - 1)]
    sequences = [Tokens(random.randint(vocabulary // 2, vocabulary, length), scored=3) for length in lengths]

    def forward(path: Path) -> Output:
        network.path = path
        with torch.no_grad():
            return network.eval()(sequences, with_states=path != "trimmed")

    expected = forward("padded")
    proven: Path = "padded"
    network.unread = math.nan  # so that a head that reads any other token gives itself away, however slightly
    path: Path
    for path in ("packed", "trimmed"):
        try:
            found = forward(path)
            states = all(_close(*pair, STATES_TOLERANCE) for pair in zip(found.states, expected.states, strict=False))
            if not (states and _close(found.logits, expected.logits, LOGITS_TOLERANCE)):
                break
        except Exception as error:  # its layers are built in a way that packing does not foresee
            log.info("The %s path does not fit this model: %r", path, error)
            break
        proven = path
    network.path, network.unread = "padded", 0
    return proven


def _close(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    real = expected.isfinite()
    return bool((found[real] - expected[real]).norm() <= tolerance * expected[real].norm())
