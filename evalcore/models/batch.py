"""A batch as the model gets it: arrays that are made on the host, and reach the device in one copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from evalcore.system.devices import is_gpu

Layout = Literal["stock", "grouped", "packed", "trimmed"]
"""`stock` is one padded batch, and `grouped` a pass for each group of like lengths. `packed` runs the layers on real
tokens only, and `trimmed` also finishes the last layer only for the token that the head reads."""

_ALIGNMENT = 256
_DTYPES = {"int64": torch.int64, "int32": torch.int32, "float32": torch.float32, "bool": torch.bool}


@dataclass(frozen=True)
class Batch:
    layout: Layout
    groups: tuple[tuple[int, int], ...]
    """The sequences and the padded length of each group. Only a CPU has more than one."""
    starts: np.ndarray
    """[sequences]: the row of the states at which each sequence begins. A step must not read it: a graph would not."""
    rows: int
    """Of the states: the real tokens, and in a batch of a static shape some filler after them."""
    is_static: bool
    wants_every_state: bool
    """Otherwise the last layer's states are right only at the positions that were named when it was collated."""
    arrays: dict[str, Any]
    """NumPy's on the host, and tensors once the batch is placed."""

    def __getitem__(self, name: str) -> Tensor:
        return self.arrays[name]

    @property
    def shape(self) -> tuple[Any, ...]:
        """Batches of one shape take the very same kernels."""
        return (self.groups, *((name, array.shape) for name, array in self.arrays.items()))


def place(batches: Sequence[Batch], device: torch.device) -> list[Batch]:
    if device.type == "cpu":
        return [
            replace(batch, arrays={name: torch.from_numpy(a) for name, a in batch.arrays.items()}) for batch in batches
        ]
    return views(batches, staged(batches, device).to(device, non_blocking=is_gpu(device)))


def _room(array: np.ndarray) -> int:
    return -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT


def staged(batches: Sequence[Batch], device: torch.device) -> Tensor:
    """Every array in one buffer of bytes. It is pinned for a GPU, whose copy then makes nobody wait."""
    arrays = [array for batch in batches for array in batch.arrays.values()]
    buffer, start = np.zeros(sum(map(_room, arrays)), np.uint8), 0
    for array in arrays:
        buffer[start : start + array.nbytes] = array.ravel().view(np.uint8)
        start += _room(array)
    return torch.from_numpy(buffer).pin_memory() if is_gpu(device) else torch.from_numpy(buffer)


def views(batches: Sequence[Batch], buffer: Tensor) -> list[Batch]:
    """The same batches, with their arrays read from a copy of what `staged` gave."""
    placed, start = [], 0
    for batch in batches:
        tensors = {}
        for name, array in batch.arrays.items():
            tensors[name] = buffer[start : start + array.nbytes].view(_DTYPES[array.dtype.name]).view(array.shape)
            start += _room(array)
        placed.append(replace(batch, arrays=tensors))
    return placed
