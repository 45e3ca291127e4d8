"""On AMD CPUs with AVX-512, give torch's large fp32 matrix products to oneDNN.

torch gives them to Intel's MKL, which does not use those instructions on AMD, and is half as fast. Both libraries come
with torch, and both compute in fp32. The choice depends on the CPU and the shapes alone, so a run still repeats.
"""

import os
import warnings
from functools import cache

import torch
from torch import Tensor

from evalcore.training.cost import describe_cpu

_FEWEST_MULTIPLICATIONS = 2**25
"""oneDNN compiles a kernel for each new shape. A smaller product would not win that time back."""


@cache
def speed_up_amd_matmul() -> torch.library.Library | None:
    """Replace the kernels for the whole process. They stay for as long as the cache holds the returned library."""
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    if not (has_both and "AMD" in describe_cpu(1) and torch.backends.cpu.get_cpu_capability() == "AVX512"):
        return None
    # Packed batches seldom repeat a shape, and the default of 1,024 kernels takes 300 MB.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "128")
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # torch warns of any replaced kernel.
        library.impl("mm", onednn_mm, "CPU")
        library.impl("addmm", onednn_addmm, "CPU")
    return library


def onednn_mm(left: Tensor, right: Tensor) -> Tensor:
    if _suits_onednn(left, right):
        return _product(left, right, None)
    return torch.mm(left, right, out=left.new_empty(0))  # The form with `out` is still torch's own.


def onednn_addmm(bias: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    is_linear_layer = beta == alpha == 1 and bias.shape == right.shape[1:] and bias.dtype == left.dtype
    if is_linear_layer and _suits_onednn(left, right):
        return _product(left, right, bias.contiguous())
    return torch.addmm(bias, left, right, beta=beta, alpha=alpha, out=left.new_empty(0))


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        left.dtype == right.dtype == torch.float32
        and left.dim() == right.dim() == 2
        and left.shape[1] == right.shape[0]
        and left.numel() * right.shape[1] >= _FEWEST_MULTIPLICATIONS
        and (right.is_contiguous() or right.T.is_contiguous())
    )


def _product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")
