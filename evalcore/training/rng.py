"""The state of the random numbers that dropout draws."""

import torch
from torch import Tensor


class RngState:
    def __init__(self, device: torch.device) -> None:
        self._device, self._module = device, torch.get_device_module(device)

    def state_dict(self) -> dict[str, Tensor]:
        on_device = {} if self._device.type == "cpu" else {self._device.type: self._module.get_rng_state(self._device)}
        return on_device | {"cpu": torch.get_rng_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        torch.set_rng_state(state["cpu"])
        if self._device.type != "cpu" and self._device.type in state:  # a pre-training may go on on another device
            self._module.set_rng_state(state[self._device.type], self._device)
