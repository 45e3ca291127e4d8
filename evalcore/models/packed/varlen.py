"""torch's two variable-length attention kernels: FlashAttention for half precision, and the memory-efficient one.

They are called as operators, because the public `varlen_attn` has neither dropout nor fp32. Operators are not a stable
interface, so each is used only after it has matched plain attention in this process.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from evalcore.models.device_trials import require_close, run_trial
from evalcore.system.devices import is_gpu

Kernel = Callable[[list[Tensor], Tensor, int, float, float, bool], Tensor]
"""Takes [query, key, value] as [tokens, heads, size], and returns the same shape.

The other arguments are the int32 bounds of the sequences, the longest length, the scale, the dropout rate, and whether
attention is causal. Under grouped-query attention, keys and values have fewer heads than queries.
"""

_LENGTHS = (150, 33, 0, 4, 0)
"""One is longer than a kernel's block, and some are empty, as in a batch with a static shape."""
_HEADS = 4
_SCALE = 0.1


def with_all_heads(states: list[Tensor]) -> list[Tensor]:
    """Repeat the keys and values of grouped-query attention, for a kernel that needs one for each query head."""
    query, key, value = states
    group = query.shape[1] // key.shape[1]
    if group == 1:
        return states
    return [query, *(part[:, :, None].expand(-1, -1, group, -1).flatten(1, 2) for part in (key, value))]


def flash(states: list[Tensor], bounds: Tensor, longest: int, scale: float, drop: float, causal: bool) -> Tensor:
    query, key, value = (part.contiguous() for part in states)
    return torch.ops.aten._flash_attention_forward(
        query, key, value, bounds, bounds, longest, longest, drop, causal, False, scale=scale
    )[0]


def efficient(states: list[Tensor], bounds: Tensor, longest: int, scale: float, drop: float, causal: bool) -> Tensor:
    query, key, value = (part.contiguous()[None] for part in with_all_heads(states))
    for_backward = any(part.requires_grad for part in states)
    return torch.ops.aten._efficient_attention_forward(
        query, key, value, None, bounds, bounds, longest, longest, drop, int(causal), for_backward, scale=scale
    )[0].squeeze(0)


@cache
def checked_kernel(
    device: torch.device, dtype: torch.dtype, size: int, causal: bool, drop: float, is_grouped: bool = False
) -> Kernel | None:
    if not is_gpu(device):
        return None
    for kernel in [efficient] if dtype == torch.float32 else [flash, efficient]:
        name = f"The {kernel.__name__} attention kernel ({dtype}, head size {size}, dropout {drop}, causal {causal})"
        if not run_trial(name, device, partial(_check_kernel, kernel, device, dtype, size, causal, drop, is_grouped)):
            return kernel
    return None


def _check_kernel(
    kernel: Kernel, device: torch.device, dtype: torch.dtype, size: int, causal: bool, drop: float, is_grouped: bool
) -> None:
    """Compare a kernel's outputs and gradients with plain attention on the CPU, under the same dropout mask."""
    gpu = torch.get_device_module(device)
    tokens = sum(_LENGTHS)
    bounds = torch.tensor(np.cumsum([0, *_LENGTHS])).int().to(device)
    rng_state = gpu.get_rng_state(device)

    def inputs_of(states: Tensor) -> list[Tensor]:
        query, key, value = states
        return [query, key[:, ::2], value[:, ::2]] if is_grouped else [query, key, value]

    def attend(states: Tensor) -> Tensor:
        try:
            inputs = inputs_of(states.to(device, dtype))
            return kernel(inputs, bounds, max(_LENGTHS), _SCALE, drop, causal).float().cpu()
        finally:
            # Every call then drops the same weights, and the run's random numbers are untouched.
            gpu.set_rng_state(rng_state, device)

    sequence = torch.arange(len(_LENGTHS)).repeat_interleave(torch.tensor(_LENGTHS))
    allowed = sequence[:, None] == sequence
    allowed = allowed.tril() if causal else allowed
    drawn = torch.from_numpy(np.random.RandomState(0).standard_normal((4, tokens, _HEADS, size))).to(dtype).float()
    # The first use may be inside a checkpointed layer, which must not take these tensors for its own.
    outside_checkpoints = torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: tensor.detach(), lambda tensor: tensor
    )
    with torch.enable_grad(), torch.autocast(device.type, enabled=False), outside_checkpoints:
        # With columns of the identity matrix as values, the output is the attention weights. That reveals the dropout
        # mask.
        identity = torch.eye(tokens, tokens + -tokens % size)[:, None].expand(-1, _HEADS, -1)
        shown = [attend(torch.stack([0 * part, 0 * part, part])) for part in identity.split(size, dim=2)]
        kept = torch.cat(shown, dim=2)[..., :tokens].transpose(0, 1) > 0
        dropped = 1 - float(kept[:, allowed].float().mean())
        if abs(dropped - drop) > 0.02:
            raise ArithmeticError(f"It drops {dropped:.1%} of the weights, not {drop:.1%}.")
        states = drawn[:3].clone().requires_grad_()
        query, key, value = (part.transpose(0, 1) for part in with_all_heads(inputs_of(states)))
        weights = (query @ key.mT * _SCALE).masked_fill(~allowed, -torch.inf).softmax(dim=-1)
        found = attend(states)
        expected = ((weights * kept / (1 - drop)) @ value).transpose(0, 1)
        gradients = [torch.autograd.grad(output, states, drawn[3])[0] for output in (found, expected)]
    tolerance = 1e-4 if dtype == torch.float32 else 0.02
    require_close("outputs", found.detach(), expected.detach(), tolerance)
    for found, expected in zip(*gradients, strict=True):
        require_close("gradients", found, expected, tolerance)
