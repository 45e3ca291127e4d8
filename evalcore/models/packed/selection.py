"""Select rows of a tensor, and spread them back to their positions.

Both directions and both gradients are gathers. The gradient of torch's own `index_select` is `index_add`, which on a
GPU sorts its indices in order to be deterministic.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from evalcore.models.batch import Batch


def selection_arrays(name: str, chosen: np.ndarray, size: int | None = None) -> dict[str, np.ndarray]:
    """Return the arrays that `Selection(batch, name)` needs.

    With `size`, filler rows pad the selection to that count.
    """
    places = np.flatnonzero(chosen)
    if len(places) == len(chosen) and size in (None, len(chosen)):
        return {}
    arrays = {"places": places, "sources": np.maximum(chosen.cumsum() - 1, 0), "chosen": chosen}
    if size is not None:
        arrays |= {"places": np.pad(places, (0, size - len(places))), "real": np.arange(size) < len(places)}
    return {f"{name}.{part}": array for part, array in arrays.items()}


class Selection:
    """A selection of rows. Filler and unselected positions hold copies of other rows, so nothing may depend on them."""

    def __init__(self, batch: Batch, name: str) -> None:
        self._places, self._sources, self.chosen, self.real = (
            batch.arrays.get(f"{name}.{part}") for part in ("places", "sources", "chosen", "real")
        )

    def select(self, whole: Tensor) -> Tensor:
        return whole if self._places is None else _Gather.apply(whole, self._places, self._sources, self.chosen)

    def spread(self, selected: Tensor) -> Tensor:
        return selected if self._places is None else _Gather.apply(selected, self._sources, self._places, self.real)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, index: Tensor, inverse: Tensor, used: Tensor | None) -> Tensor:
        context.inverse = inverse
        context.used = used
        return rows.index_select(0, index)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        if not len(gradient):
            return gradient.new_zeros(len(context.inverse), *gradient.shape[1:]), None, None, None
        gradient = gradient.index_select(0, context.inverse)
        if context.used is not None:
            gradient.mul_(context.used.view(-1, *[1] * (gradient.ndim - 1)))
        return gradient, None, None, None
