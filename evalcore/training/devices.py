"""Choosing devices and precision, and making a process's arithmetic repeatable."""

import contextlib
import ctypes
import math
import os
import platform
from dataclasses import dataclass
from typing import Any

import psutil
import tokenizers
import torch
import transformers

import evalcore
from evalcore.errors import EvalcoreError

MEMORY_PER_CPU_WORKER = 6 * 2**30
MEMORY_PER_SMALL_RUN = 5 * 2**29
"""With its process, and on a GPU with its CUDA context."""
_SMALL_RUNS_ON_A_GPU = 4


def _count_from(variable: str, default: int) -> int:
    value = os.environ.get(variable) or str(default)
    if not value.isdecimal() or int(value) < 1:
        raise EvalcoreError(f"{variable} must be a whole number of 1 or more, not '{value}'.")
    return int(value)


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def threads_per_worker() -> int:
    """The same for every worker on a machine, because the order of a sum depends on it."""
    return _count_from("EVALCORE_THREADS", min(_cores(), 4))


def worker_devices() -> list[str]:
    """One entry per worker: every CUDA GPU, else MPS, else as many as the CPU's cores and memory allow."""
    wanted = os.environ.get("EVALCORE_DEVICE") or "auto"
    if wanted not in ("auto", "cpu"):
        raise EvalcoreError(f"EVALCORE_DEVICE must be auto or cpu, not '{wanted}'.")
    if wanted == "auto" and torch.cuda.is_available():
        devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    elif wanted == "auto" and torch.backends.mps.is_available():
        devices = ["mps"]
    else:
        fitting = min(_cores() // threads_per_worker(), psutil.virtual_memory().total // MEMORY_PER_CPU_WORKER)
        devices = ["cpu"] * max(fitting, 1)
    return [devices[index % len(devices)] for index in range(_count_from("EVALCORE_WORKERS", len(devices)))]


def small_runs_per_worker(devices: list[str]) -> int:
    """How many small runs, each with one thread, take the place of one large run."""
    if os.environ.get("EVALCORE_WORKERS") or devices[0] == "mps":
        return 1
    limits = [_cores() // len(devices), psutil.virtual_memory().total // len(devices) // MEMORY_PER_SMALL_RUN]
    if devices[0] != "cpu":
        least = min(torch.cuda.get_device_properties(device).total_memory for device in devices)
        limits += [_SMALL_RUNS_ON_A_GPU, least // MEMORY_PER_SMALL_RUN]
    return max(min(limits), 1)


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str
    halvings: int = 0
    """How often the job has run out of memory."""
    scoring_precision: str = "fp32"
    """Half precision would make close options tie, and a checkpoint's score depend on the device."""

    def fitting(self, size: int) -> int:
        """How much of a batch of this size goes through the model at once."""
        return math.ceil(size / 2**self.halvings)

    def autocast(self, scoring: bool = False) -> torch.autocast:
        precision = self.scoring_precision if scoring else self.precision
        dtype = torch.float16 if precision == "fp16" else torch.bfloat16
        return torch.autocast(self.device.type, dtype=dtype, enabled=precision != "fp32")

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")

    def provenance(self) -> dict[str, Any]:
        versions = {
            library.__name__: str(library.__version__) for library in (evalcore, torch, transformers, tokenizers)
        }
        return {
            "versions": {"python": platform.python_version()} | versions,
            "device": self.device.type,
            "hardware": torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else platform.machine(),
            "threads": torch.get_num_threads(),
            "precision": self.precision,
        }


def prepare(device: str, precision: str = "auto", small: bool = False, halvings: int = 0) -> Compute:
    """Set this process up to give the same numbers every time on `device`."""
    chosen, asked_for = torch.device(device), "fp32" if precision == "auto" else precision
    torch.set_num_threads(1 if small else threads_per_worker())
    _keep_freed_memory()
    if chosen.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.cuda.set_device(chosen.index or 0)
        torch.backends.cudnn.allow_tf32 = False  # or an LSTM in fp32 would keep only ten bits of each number
        if precision == "auto":
            precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # MPS has no repeatable version of some kernels, and would refuse to run.
    torch.use_deterministic_algorithms(chosen.type != "mps")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return Compute(chosen, "fp32" if precision == "auto" else precision, halvings, asked_for)


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, which then has to clear their pages again at every step."""
    with contextlib.suppress(OSError, AttributeError):
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL("libc.so.6").mallopt, -1, -3
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_threshold, 2**28)


def release_memory() -> None:
    torch.cuda.empty_cache()
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
