"""The methods of one run."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from evalcore.spec.method import Method
from evalcore.spec.method_info import built_in_method
from evalcore.spec.training import Training


def build_methods(settings: Training) -> dict[str, Method]:
    return {name: built_in_method(name).create(values) for name, values in settings.methods.items()}


class MethodState:
    def __init__(self, method: Method, device: torch.device) -> None:
        self.state_dict, self._method, self._device = method.state_dict, method, device

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._method.load_state_dict(tree_map_only(Tensor, lambda tensor: tensor.to(self._device, copy=True), state))
