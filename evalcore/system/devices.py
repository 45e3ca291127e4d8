"""What can be known about devices without torch."""

CONTEXT_BYTES = 2**29
"""About what a process holds on a card besides its tensors."""
TYPICAL_GPU_FLOPS = {"auto": 1.5e14, "bf16": 1.5e14, "fp32": 1.5e13}
"""By precision, for a first estimate where measuring would mean waiting for a free card."""


def is_gpu(device: object) -> bool:
    """Whether it has CUDA's interface, as every device but the CPU and MPS is taken to."""
    return str(device).partition(":")[0] not in ("", "cpu", "mps")
