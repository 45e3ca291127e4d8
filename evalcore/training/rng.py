"""The state of the random numbers that dropout draws."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from torch import Tensor


class RngState:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._module = torch.get_device_module(device)

    def state_dict(self) -> dict[str, Tensor]:
        on_device = {} if self._device.type == "cpu" else {self._device.type: self._module.get_rng_state(self._device)}
        return on_device | {"cpu": torch.get_rng_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        torch.set_rng_state(state["cpu"])
        # A pre-training may resume on another kind of device.
        if self._device.type != "cpu" and self._device.type in state:
            self._module.set_rng_state(state[self._device.type], self._device)

    @contextmanager
    def forked(self) -> Iterator[Self]:
        """Restore the state afterwards, so that draws inside do not affect draws outside."""
        before = self.state_dict()
        try:
            yield self
        finally:
            self.load_state_dict(before)


@contextmanager
def isolated_rng(device: torch.device, *occasion: int | str) -> Iterator[None]:
    """Seed a hook's random numbers from `occasion` alone, so that the method leaves the run's dropout unchanged."""
    seed = zlib.crc32(repr(occasion).encode())
    with RngState(device).forked():
        torch.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        yield
