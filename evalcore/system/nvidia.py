"""What NVIDIA's driver reports about the GPUs, whether or not torch can use them."""

import re
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass, replace

from evalcore.errors import EvalcoreError
from evalcore.system.processes import in_subprocess

_TIMEOUT_SECONDS = 10
_CUDA_12_DRIVER = 525
_CUDA_13_DRIVER = 580
_OLDEST_GPU = 5.0
_OLDEST_FOR_CUDA_13 = 7.5
_FIRST_BEYOND_CUDA_12_6 = 10.0
"""The compute capabilities at which torch's published builds start and end."""
_NEWEST_WITH_BOTH_BUILDS = (2, 14, 1)
"""The last torch that was built for CUDA 12.6. It has a build for CUDA 13.0 too."""


@dataclass(frozen=True)
class DriverGpu:
    """One GPU, as the driver reports it."""

    name: str
    uuid: str
    """torch and the driver may number GPUs differently, so this is what matches them."""
    driver_version: str
    compute_capability: float
    used_bytes: int = 0
    total_bytes: int = 0
    """0 if the driver does not say."""
    utilization: float | None = None
    """The share of the last moment in which a kernel ran."""

    @property
    def driver_major(self) -> int:
        return int(self.driver_version.partition(".")[0])


def list_gpus() -> list[DriverGpu] | None:
    """Return the driver's GPUs, or None if there is no driver.

    The driver is asked in another process, because a call to it can hang when a GPU has failed.
    """
    try:
        return in_subprocess(_ask_driver, timeout=_TIMEOUT_SECONDS)()
    except EvalcoreError:
        return []


def _ask_driver() -> list[DriverGpu] | None:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError_LibraryNotFound:
        return None
    gpus = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        with suppress(pynvml.NVMLError):  # A GPU that has failed is left out.
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
            uuid = pynvml.nvmlDeviceGetUUID(handle).removeprefix("GPU-")
            gpu = DriverGpu(
                pynvml.nvmlDeviceGetName(handle), uuid, pynvml.nvmlSystemGetDriverVersion(), major + minor / 10
            )
            with suppress(pynvml.NVMLError):  # Under MIG, for example, these are not reported.
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                gpu = replace(gpu, used_bytes=memory.used, total_bytes=memory.total)
                gpu = replace(gpu, utilization=pynvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100)
            gpus.append(gpu)
    return gpus


def short_gpu_name(name: str) -> str:
    """Shorten a GPU's name: 'NVIDIA A100-SXM4-80GB' → 'A100'."""
    words = [word for word in name.split("-")[0].split() if word not in ("NVIDIA", "Tesla", "GeForce")]
    return " ".join(word for word in words if not word.endswith("GB") and not word.startswith("HBM")) or name


def explain_unused_gpu(torch_version: str, cuda_version: str | None) -> str:
    """Explain why torch sees no GPU, and what to do. Return '' if the machine has none."""
    gpus = list_gpus()
    if gpus is None:
        return ""
    if not gpus:
        return "An NVIDIA driver is installed, but it reports no GPU, so runs go to the CPU. See `nvidia-smi`."
    name = gpus[0].name
    driver = gpus[0].driver_version
    if cuda_version is None:
        cause = f"torch {torch_version} is built without CUDA"
    elif gpus[0].driver_major < (_CUDA_13_DRIVER if float(cuda_version) >= 13 else _CUDA_12_DRIVER):
        cause = f"its driver, {driver}, is too old for torch's CUDA {cuda_version}"
    else:
        return (
            f"torch {torch_version} cannot start CUDA on this machine's {short_gpu_name(name)}, so runs go to the CPU. "
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        )
    return (
        f"This machine's {short_gpu_name(name)} cannot be used, so runs go to the CPU: {cause}. "
        f"{suggest_torch_build(torch_version)}"
    )


def suggest_torch_build(torch_version: str) -> str:
    """Suggest a published build of torch that suits the driver and the GPUs, of the same version if possible."""
    gpus = list_gpus() or []
    driver = min((gpu.driver_major for gpu in gpus), default=_CUDA_12_DRIVER)
    capabilities = [gpu.compute_capability for gpu in gpus]
    oldest = min(capabilities, default=_OLDEST_GPU)
    if oldest < _OLDEST_GPU:
        return "No build of this torch supports a GPU that old."
    wants_13 = driver >= _CUDA_13_DRIVER or max(capabilities, default=0) >= _FIRST_BEYOND_CUDA_12_6
    build = "cu130" if wants_13 and oldest >= _OLDEST_FOR_CUDA_13 else "cu126"
    wanted_driver = _CUDA_13_DRIVER if build == "cu130" else _CUDA_12_DRIVER
    first = f"Update the driver to {wanted_driver} or later, and install" if driver < wanted_driver else "Install"
    release = min(tuple(map(int, re.findall(r"\d+", torch_version)[:3])), _NEWEST_WITH_BOTH_BUILDS)
    package = f"torch=={'.'.join(map(str, release))}+{build}"
    return (
        f"{first} a torch that fits: {shlex.quote(sys.executable)} -m pip install {package} "
        f"--index-url https://download.pytorch.org/whl/{build}"
    )
