"""The sample of hidden states that a run keeps: in half precision, and within a few MB."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

STATES_TABLE = "states"
"""It has a row for each of `all` and `pooled` tokens and each layer."""
_BYTES = 5_000_000
_FEWEST_POINTS = 64
_MOST_POINTS = 512


def what_to_keep(layers: int, width: int) -> tuple[int, list[int]]:
    """Return how many points fit, and of which layers. A large model keeps evenly spaced ones, up to its last."""
    fitting = _BYTES // (2 * np.dtype(np.float16).itemsize * layers * width)
    step = math.ceil(_FEWEST_POINTS / max(fitting, 1))
    return min(max(fitting, _FEWEST_POINTS), _MOST_POINTS), list(range(layers - 1, -1, -step))[::-1]


def pack_states(points: np.ndarray) -> dict[str, Any]:
    """Store [n, d] points about their mean, since a shared offset would use up the few digits of half precision."""
    centre = points.mean(axis=0)
    scale = float(np.abs(points - centre).max()) or 1.0
    return {"centre": centre, "scale": scale, "values": ((points - centre) / scale).astype("<f2").tobytes()}


def unpack_states(record: Mapping[Any, Any]) -> np.ndarray:
    centre = np.asarray(record["centre"], np.float32)
    return np.frombuffer(record["values"], "<f2").reshape(-1, len(centre)) * np.float32(record["scale"]) + centre
