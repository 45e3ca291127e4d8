"""torch's variable-length attention kernel, for CUDA in half precision. It has no dropout."""

import logging
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

log = logging.getLogger(__name__)


def attend(states: list[Tensor], bounds: Tensor, longest: int, scale: float, causal: bool) -> Tensor:
    """Three [tokens, heads, size] → [tokens, heads, size]. `bounds` is int32: 0, and where each sequence ends."""
    from torch.nn.attention.varlen import varlen_attn

    query, key, value = (own.contiguous() for own in states)
    window = (-1, 0) if causal else (-1, -1)
    output = varlen_attn(query, key, value, bounds, bounds, longest, longest, scale=scale, window_size=window)
    assert isinstance(output, Tensor)
    return output


def is_usable(query: Tensor, causal: bool) -> bool:
    half = query.dtype in (torch.float16, torch.bfloat16)
    return query.is_cuda and half and is_proven(query.device, query.dtype, query.shape[-1], causal)


@cache
def is_proven(device: torch.device, dtype: torch.dtype, size: int, causal: bool) -> bool:
    """Whether it runs here, and gives the outputs and gradients of plain attention on each sequence."""
    lengths = [150, 33, 4]
    drawn = torch.from_numpy(np.random.RandomState(0).standard_normal((4, sum(lengths), 2, size))).to(device, dtype)
    bounds = torch.tensor([0, *np.cumsum(lengths).tolist()], dtype=torch.int32, device=device)
    try:
        with torch.enable_grad(), torch.autocast(device.type, enabled=False):
            states = drawn[:3].clone().requires_grad_()
            found = attend(list(states), bounds, lengths[0], 0.1, causal)
            sequences = states.float().transpose(1, 2).split(lengths, dim=2)
            plain = [
                functional.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=0.1) for q, k, v in sequences
            ]
            expected = torch.cat(plain, dim=1).transpose(0, 1)
            gradients = [torch.autograd.grad(own, states, drawn[3].to(own.dtype))[0] for own in (found, expected)]
    except Exception as error:  # an older torch or GPU, or a head size that it does not take
        log.info("The variable-length kernel is not used: %r", error)
        return False
    pairs = [(found, expected), gradients]
    return all(bool((one.float() - other.float()).norm() <= 0.02 * other.float().norm()) for one, other in pairs)
