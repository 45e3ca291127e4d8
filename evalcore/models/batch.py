"""A batch as the model receives it. Its arrays are built on the host, and reach the device in one copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from evalcore.system.devices import is_gpu

Layout = Literal["stock", "grouped", "packed", "trimmed"]
"""How a batch goes through the model.

`stock` is one padded batch. `grouped` makes one pass for each group of similar lengths. `packed` runs the layers on
real tokens only. `trimmed` is packed, and finishes the last layer only for the token that the head reads.
"""

_ALIGNMENT = 256
_DTYPES = {"int64": torch.int64, "int32": torch.int32, "float32": torch.float32, "bool": torch.bool}


@dataclass(frozen=True)
class Batch:
    layout: Layout
    groups: tuple[tuple[int, int], ...]
    """The number of sequences and the padded length of each group. Only a CPU uses more than one group."""
    starts: np.ndarray
    """[sequences]: the row of the states where each one starts. A graphed step must not read this host array."""
    rows: int
    """The number of rows of states: the real tokens, plus filler if the batch has a static shape."""
    is_static: bool
    wants_every_state: bool
    """If false, the last layer's states are right only at the positions that were named to `collate`."""
    arrays: dict[str, Any]
    """NumPy arrays on the host, and tensors after `to_device`."""

    def __getitem__(self, name: str) -> Tensor:
        return self.arrays[name]

    @property
    def shape(self) -> tuple[Any, ...]:
        """Return a key that is equal for batches that launch exactly the same kernels."""
        return (self.groups, *((name, array.shape) for name, array in self.arrays.items()))


def to_device(batches: Sequence[Batch], device: torch.device) -> list[Batch]:
    if device.type == "cpu":
        return [
            replace(batch, arrays={name: torch.from_numpy(a) for name, a in batch.arrays.items()}) for batch in batches
        ]
    return buffer_views(batches, to_buffer(batches, device).to(device, non_blocking=is_gpu(device)))


def _aligned_size(array: np.ndarray) -> int:
    return -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT


def to_buffer(batches: Sequence[Batch], device: torch.device) -> Tensor:
    """Copy every array into one byte buffer. For a GPU it is pinned, so that the copy does not block."""
    arrays = [array for batch in batches for array in batch.arrays.values()]
    buffer = np.zeros(sum(map(_aligned_size, arrays)), np.uint8)
    start = 0
    for array in arrays:
        buffer[start : start + array.nbytes] = array.ravel().view(np.uint8)
        start += _aligned_size(array)
    return torch.from_numpy(buffer).pin_memory() if is_gpu(device) else torch.from_numpy(buffer)


def buffer_views(batches: Sequence[Batch], buffer: Tensor) -> list[Batch]:
    """Return the batches with their arrays as views of a device copy of `to_buffer`'s result."""
    placed = []
    start = 0
    for batch in batches:
        tensors = {}
        for name, array in batch.arrays.items():
            tensors[name] = buffer[start : start + array.nbytes].view(_DTYPES[array.dtype.name]).view(array.shape)
            start += _aligned_size(array)
        placed.append(replace(batch, arrays=tensors))
    return placed
