"""Save a method's state with a run's, whatever objects it contains."""

import io
import pickle
from itertools import chain
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.hooks import RemovableHandle

from evalcore.config.method import Method
from evalcore.errors import EvalcoreError, one_line
from evalcore.runs.code import CopiedPath

_PICKLES = "pickled attributes"
_TENSORS = "their tensors"


class MethodState:
    """Pickles a method's attributes.

    Tensors are saved beside the pickles, so that they load on any device. Parts of the network are saved by name.
    """

    def __init__(self, method: Method, network: nn.Module, device: torch.device, is_built_in: bool) -> None:
        self._method = method
        self._network = network
        self._device = device
        self._is_built_in = is_built_in

    def _shared(self) -> dict[str, Any]:
        network = self._network
        named = chain(network.named_modules(), network.named_parameters(), network.named_buffers())
        return dict(named) | {"the method": self._method, "the device": self._device}

    def state_dict(self) -> dict[str, Any]:
        state = self._method.state_dict()
        if self._is_built_in:  # `edit` rebuilds a built-in method's other attributes.
            return {name: value for name, value in state.items() if isinstance(value, int | float | str | Tensor)}
        names = {id(part): name for name, part in self._shared().items()}
        pickles: dict[str, bytes] = {}
        tensors: list[Tensor] = []
        for name, value in state.items():
            buffer = io.BytesIO()
            pickler = _Pickler(buffer, names, tensors)
            try:
                pickler.dump(value)
            except Exception as error:
                raise EvalcoreError(
                    f"{type(self._method).__name__}.{name} cannot be saved, so a stopped run could not resume "
                    f"({one_line(error)}). Write `state_dict` and `load_state_dict` without it."
                ) from error
            if not (pickler.is_of_this_process and not self._method.has("state_dict")):
                pickles[name] = buffer.getvalue()
        return {_PICKLES: pickles, _TENSORS: tensors}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a copy of the state, because the same state may be loaded twice."""
        state = tree_map_only(Tensor, lambda tensor: tensor.to(self._device, copy=True), state)
        if _PICKLES in state and not self._is_built_in:
            parts = self._shared() | dict(enumerate(state[_TENSORS]))
            state = {name: _Unpickler(io.BytesIO(content), parts).load() for name, content in state[_PICKLES].items()}
        self._method.load_state_dict(state)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, names: dict[int, str], tensors: list[Tensor]) -> None:
        super().__init__(file)
        self._names = names
        self._tensors = tensors
        self.is_of_this_process = False
        """Whether it met a hook's handle or a copied file's path. A resumed run creates those afresh."""

    def persistent_id(self, value: Any) -> str | int | None:
        if isinstance(value, RemovableHandle | CopiedPath):
            self.is_of_this_process = True
        if isinstance(value, torch.device) and value.type != "cpu":
            return "the device"
        if id(value) in self._names and not isinstance(value, torch.device):
            return self._names[id(value)]
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            self._tensors.append(value.detach())
            return len(self._tensors) - 1
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, parts: dict[Any, Any]) -> None:
        super().__init__(file)
        self._parts = parts

    def persistent_load(self, key: str | int) -> Any:
        return self._parts[key]
