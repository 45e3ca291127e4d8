"""AdamW and its learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from evalcore.config.training import Training
from evalcore.models.packed.packing import layer_stack


def parameter_groups(
    model: nn.Module,
    settings: Training,
    stand_ins: Mapping[Tensor, nn.Parameter] | None = None,
    also_frozen: bool = False,
) -> list[dict[str, Any]]:
    """Group the parameters by rate and decay.

    A stand-in is trained instead of its parameter, with the same settings.
    """
    depths = _depths_below_head(model) if settings.layer_decay < 1 else {}
    groups = defaultdict(list)
    for parameter in model.parameters():
        if parameter.requires_grad or also_frozen:
            rate = settings.learning_rate * settings.layer_decay ** depths.get(parameter, 0)
            trained = (stand_ins or {}).get(parameter, parameter)
            groups[rate, settings.weight_decay if parameter.ndim > 1 else 0.0].append(trained)
    return [{"params": parameters, "lr": rate, "weight_decay": decay} for (rate, decay), parameters in groups.items()]


def adamw(groups: list[dict[str, Any]], settings: Training) -> torch.optim.AdamW:
    betas = (settings.adam_beta1, settings.adam_beta2)
    return torch.optim.AdamW(groups, betas=betas, eps=settings.adam_epsilon, fused=True)


def initialise_moments(optimizer: torch.optim.AdamW) -> None:
    """Create AdamW's state for each parameter that has a gradient, as its first step would."""
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if parameter.grad is not None and not optimizer.state[parameter]:
                moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
                optimizer.state[parameter] = {"step": parameter.new_zeros(()), **moments}


def _depths_below_head(model: nn.Module) -> dict[nn.Parameter, int]:
    """Return each parameter's depth: 0 after the layers, 1 for the last layer, and layers + 1 for the embeddings."""
    stack = layer_stack(model)
    depths = {parameter: len(stack) - i for i, layer in enumerate(stack) for parameter in layer.parameters()}
    for parameter in model.parameters():
        if parameter in depths:
            break
        depths[parameter] = len(stack) + 1
    return depths


def rate_factor(step: int, steps: int, settings: Training) -> float:
    """Return the share of the peak rate at a step counted from 0, as in transformers' schedules."""
    warmup = math.ceil(settings.warmup * steps)
    if step < warmup:
        return step / warmup
    done = (step - warmup) / max(steps - warmup, 1)
    return {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1.0}[settings.schedule]
