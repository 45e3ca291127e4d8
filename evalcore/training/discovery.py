"""Find the devices that runs can use. Nothing is started on a GPU, so a full or busy one is found too."""

import os
import warnings
from typing import Any

import torch

from evalcore.errors import EvalcoreError
from evalcore.runs.machine import GpuInfo
from evalcore.system import nvidia
from evalcore.system.device_errors import NoGpuError
from evalcore.system.devices import is_gpu
from evalcore.system.limits import MEMORY_PER_SMALL_RUN, usable_cores, usable_memory

MEMORY_PER_CPU_WORKER = 6 * 2**30
_MAX_RUNS_PER_GPU = 8


def _count_from(variable: str, default: int) -> int:
    value = os.environ.get(variable) or str(default)
    if not value.isdecimal() or int(value) < 1:
        raise EvalcoreError(f"{variable} must be a whole number of 1 or more, not '{value}'.")
    return int(value)


def threads_per_worker() -> int:
    """Return the thread count. It is the same for every worker on a machine, because it decides the order of sums."""
    return _count_from("EVALCORE_THREADS", min(usable_cores(), 4))


def _properties(device: str) -> Any:
    return torch.get_device_module(device).get_device_properties(device)


def half_precision(device: str) -> str:
    """Return bf16, or fp16 before compute capability 8, where bf16 is only emulated."""
    return "bf16" if _properties(device).major >= 8 else "fp16"


def _has_kernels(device: str) -> bool:
    """Return whether torch has kernels for a GPU. Machine code runs in its own generation, and PTX in later ones."""
    properties = _properties(device)
    capability = 10 * properties.major + properties.minor
    fits = []
    for name in torch.get_device_module(device).get_arch_list():
        kind, _, number = name.partition("_")
        if kind in ("sm", "compute"):
            built = int(number.rstrip("af"))
            fits.append(built <= capability and (kind == "compute" or built // 10 == properties.major))
    return any(fits) or not fits  # A build for AMD GPUs names its architectures differently.


def _requested_device() -> str:
    wanted = os.environ.get("EVALCORE_DEVICE") or "auto"
    if wanted not in ("auto", "cpu") and not hasattr(getattr(torch, wanted, None), "CUDAGraph"):
        raise EvalcoreError(f"EVALCORE_DEVICE must be auto, cpu or cuda, not '{wanted}'.")
    return wanted


def _visible_gpus() -> list[str]:
    wanted = _requested_device()
    if wanted == "cpu":
        return []
    kind = "cuda" if wanted == "auto" else wanted
    gpu = torch.get_device_module(kind)
    return [f"{kind}:{index}" for index in range(gpu.device_count())] if gpu.is_available() else []


def _usable_gpus() -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # `unused_gpu_warning` reports this.
        return [device for device in _visible_gpus() if _has_kernels(device)]


def unused_gpu_warning() -> str:
    """If the machine has a GPU that this torch cannot use, say why and what to install."""
    usable = _usable_gpus()
    version = str(torch.__version__)
    if _requested_device() == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    left_out = [device for device in _visible_gpus() if device not in usable]
    if left_out:
        name = nvidia.short_gpu_name(_properties(left_out[0]).name)
        effect = "it is left out" if usable else "runs go to the CPU"
        return (
            f"torch {version} has no kernels for this machine's {name}, so {effect}. "
            f"{nvidia.suggest_torch_build(version)}"
        )
    return "" if usable else nvidia.explain_unused_gpu(version, torch.version.cuda)


def worker_devices() -> list[str]:
    """Return each worker's device: every GPU, else MPS, else as many shares of the CPU as cores and memory allow."""
    devices = _usable_gpus()
    wanted = _requested_device()
    if not devices and wanted not in ("auto", "cpu"):
        raise NoGpuError(f"EVALCORE_DEVICE is {wanted}, and torch finds no such GPU. {unused_gpu_warning()}".strip())
    if not devices and wanted == "auto" and torch.backends.mps.is_available():
        devices = ["mps"]
    if not devices:
        fitting = min(usable_cores() // threads_per_worker(), usable_memory() // MEMORY_PER_CPU_WORKER)
        devices = ["cpu"] * max(fitting, 1)
    workers = _count_from("EVALCORE_WORKERS", max(min(len(devices), usable_memory() // MEMORY_PER_SMALL_RUN), 1))
    return [devices[index % len(devices)] for index in range(workers)]


def runs_per_device(devices: list[str]) -> int:
    """Return how many runs may share one worker's place: small runs on the CPU, or any runs on a GPU."""
    if os.environ.get("EVALCORE_WORKERS") or devices[0] == "mps":
        return 1
    fitting = min(usable_cores(), usable_memory() // MEMORY_PER_SMALL_RUN) // len(devices)
    return max(min(fitting, _MAX_RUNS_PER_GPU) if is_gpu(devices[0]) else fitting, 1)


def describe_gpus(devices: list[str]) -> dict[str, GpuInfo]:
    return {device: _describe_gpu(device) for device in devices if is_gpu(device)}


def _describe_gpu(device: str) -> GpuInfo:
    properties = _properties(device)
    name = nvidia.short_gpu_name(properties.name)
    return GpuInfo(name, str(properties.uuid), half_precision(device), properties.total_memory)
