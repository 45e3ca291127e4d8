"""Set up a process's device: its precision, its memory, and deterministic arithmetic."""

import contextlib
import ctypes
import math
import os
import platform
from dataclasses import dataclass
from typing import Any

import torch

from evalcore.system.code_version import library_versions
from evalcore.system.devices import CONTEXT_BYTES, is_gpu
from evalcore.training.amd_matmul import speed_up_amd_matmul
from evalcore.training.discovery import half_precision, threads_per_worker

_FEWEST_SCORING_TOKENS = 256


@dataclass(frozen=True)
class DeviceSetup:
    device: torch.device
    precision: str
    halvings: int = 0
    """How often the micro-batch is halved, because the job has run out of memory."""
    scoring_precision: str = "fp32"
    """In half precision, close options would tie, and a checkpoint's score would depend on the device."""
    gradient_checkpointing: bool = False
    training_tokens: int | None = None
    """The most tokens in a training batch. Scoring takes no more at once, so that it fits wherever training does."""

    @property
    def scoring_tokens(self) -> int:
        """Return about how many tokens go through the model at once when it is scored."""
        tokens = 2048 if self.device.type == "cpu" else 16_384
        if self.training_tokens:
            # A power of two, so that runs whose rows differ a little can share the geometry of their start.
            tokens = min(tokens, max(2 ** (self.training_tokens.bit_length() - 1), _FEWEST_SCORING_TOKENS))
        return self.micro_batch_size(tokens)

    def micro_batch_size(self, size: int) -> int:
        """Return how many examples of a batch go through the model at once."""
        return math.ceil(size / 2**self.halvings)

    def autocast(self, scoring: bool = False) -> torch.autocast:
        precision = self.scoring_precision if scoring else self.precision
        dtype = torch.float16 if precision == "fp16" else torch.bfloat16
        return torch.autocast(self.device.type, dtype=dtype, enabled=precision != "fp32")

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")

    def provenance(self) -> dict[str, Any]:
        hardware = platform.machine()
        if is_gpu(self.device):
            hardware = torch.get_device_module(self.device).get_device_properties(self.device).name
        return {
            "versions": library_versions(),
            "device": self.device.type,
            "hardware": hardware,
            "threads": torch.get_num_threads(),
            "precision": self.precision,
        }


def prepare_device(device: str, precision: str = "auto", small: bool = False, halvings: int = 0) -> DeviceSetup:
    """Set this process up to give the same numbers every time on `device`."""
    chosen = torch.device(device)
    asked_for = "fp32" if precision == "auto" else precision
    torch.set_num_threads(1 if small else threads_per_worker())
    _keep_freed_memory()
    speed_up_amd_matmul()  # Also beside a GPU, or the host's rounding would depend on what this process did before.
    if is_gpu(chosen):
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        chosen = torch.device(chosen.type, chosen.index or 0)
        torch.get_device_module(chosen).set_device(chosen.index)
        torch.backends.cudnn.allow_tf32 = False  # Otherwise an LSTM in fp32 would keep only ten bits of each mantissa.
        if precision == "auto":
            precision = half_precision(str(chosen))
    # MPS has no deterministic version of some kernels, and would refuse to run.
    torch.use_deterministic_algorithms(chosen.type != "mps")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return DeviceSetup(chosen, "fp32" if precision == "auto" else precision, halvings, asked_for)


def _keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system, which would then zero their pages again at every step."""
    with contextlib.suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        trim_threshold = -1
        mmap_threshold = -3
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_threshold, 2**28)


def release_memory(device: torch.device) -> None:
    """Release unused memory, and reset the peak."""
    if is_gpu(device):
        torch.get_device_module(device).empty_cache()
        torch.get_device_module(device).reset_peak_memory_stats(device)
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def peak_memory(device: torch.device) -> int:
    """Return this process's peak bytes on a GPU. It only asks the allocator, which is safe at any time."""
    return torch.get_device_module(device).max_memory_reserved(device) + CONTEXT_BYTES


def memory_of_others(device: torch.device) -> tuple[int, int]:
    """Return the bytes of a GPU that other processes hold, and its total."""
    gpu = torch.get_device_module(device)
    free, total = gpu.mem_get_info(device)
    return max(total - free - gpu.memory_reserved(device) - CONTEXT_BYTES, 0), total
