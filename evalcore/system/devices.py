"""Facts about devices that need no torch."""

CONTEXT_BYTES = 2**29
"""Roughly the GPU memory that a process uses besides its tensors."""
TYPICAL_GPU_FLOPS = {"auto": 1.5e14, "bf16": 1.5e14, "fp32": 1.5e13}
"""By precision. Used for a time estimate when no GPU is free to measure on."""


def is_gpu(device: object) -> bool:
    """Return whether a device has CUDA's interface. Every device except the CPU and MPS is assumed to."""
    return str(device).partition(":")[0] not in ("", "cpu", "mps")
