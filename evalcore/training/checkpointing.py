"""Gradient checkpointing: keep only each layer's input, and compute the rest again in the backward pass.

transformers' own switch would not do. It repeats a layer with its hooks, after a packed pass has removed them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from evalcore.models.network import Network
from evalcore.models.packed.packing import layer_stack, reentry


@contextmanager
def gradient_checkpointing(network: Network) -> Iterator[None]:
    layers = _layers(network.model)
    own_forwards = {layer: vars(layer)["forward"] for layer in layers if "forward" in vars(layer)}
    for layer in layers:
        layer.forward = partial(_checkpointed, layer.forward)
    network.recomputes_layers = True
    try:
        yield
    finally:
        network.recomputes_layers = False
        for layer in layers:
            del layer.forward
        for layer, forward in own_forwards.items():
            layer.forward = forward


def _layers(model: nn.Module) -> list[nn.Module]:
    """Return the layers that transformers marks, which covers both stacks of an encoder-decoder."""
    marked: list[nn.Module] = [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
    return marked or list(dict.fromkeys(layer_stack(model)))


def _checkpointed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    in_this_pass = reentry()

    def run_layer(_: Tensor) -> Any:
        with in_this_pass():
            return forward(*args, **kwargs)

    # torch repeats the dropout of the device that it finds among the positional arguments, so it must get a tensor.
    states = next(value for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
    return checkpoint(run_layer, states, use_reentrant=False)
