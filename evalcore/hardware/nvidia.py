"""What NVIDIA's driver says of its cards, whether or not torch can use them."""

import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

_PATIENCE_SECONDS = 5
_CUDA_12_DRIVER, _CUDA_13_DRIVER = 525, 580
_OLDEST_CARD, _OLDEST_FOR_CUDA_13, _FIRST_BEYOND_CUDA_12_6 = 5.0, 7.5, 10.0
"""Compute capabilities, as torch's own builds cover them."""
_NEWEST_WITH_BOTH_BUILDS = (2, 14, 1)
"""The last torch that was built for CUDA 12.6. It has a build for CUDA 13.0 too."""


@dataclass(frozen=True)
class Load:
    used: float
    total: float
    """Bytes."""
    use: float | None
    """The share of the last moment in which a kernel ran."""


def _query(*fields: str) -> list[list[str]]:
    """A row for each card. None at all if there is no driver, or it does not answer."""
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    try:
        printed = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_SECONDS, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    rows = [line.split(", ") for line in printed.splitlines()]
    return [row for row in rows if len(row) == len(fields)]


def _number(text: str) -> float | None:
    """What a card does not report reads [N/A]."""
    try:
        return float(text)
    except ValueError:
        return None


def loads() -> dict[str, Load]:
    """By UUID, since torch and the driver may number the cards differently."""
    found = {}
    for uuid, *fields in _query("uuid", "memory.used", "memory.total", "utilization.gpu"):
        used, total, use = map(_number, fields)
        if used is not None and total:
            found[uuid.removeprefix("GPU-")] = Load(used * 2**20, total * 2**20, None if use is None else use / 100)
    return found


def short_name(name: str) -> str:
    """'NVIDIA A100-SXM4-80GB' → 'A100'."""
    words = [word for word in name.split("-")[0].split() if word not in ("NVIDIA", "Tesla", "GeForce")]
    return " ".join(word for word in words if not word.endswith("GB") and not word.startswith("HBM")) or name


def why_unused(torch_version: str, cuda_version: str | None) -> str:
    """For a machine on which torch sees no GPU: why not and what to do, or '' if it has none."""
    if not shutil.which("nvidia-smi"):
        return ""
    cards = _query("name", "driver_version")
    if not cards:
        return "An NVIDIA driver is installed, but it reports no GPU, so runs go to the CPU. See `nvidia-smi`."
    name, driver = cards[0]
    if cuda_version is None:
        cause = f"torch {torch_version} is built without CUDA"
    elif int(driver.partition(".")[0]) < (_CUDA_13_DRIVER if float(cuda_version) >= 13 else _CUDA_12_DRIVER):
        cause = f"its driver, {driver}, is too old for torch's CUDA {cuda_version}"
    else:
        return (
            f"torch {torch_version} cannot start CUDA on this machine's {short_name(name)}, so runs go to the CPU. "
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        )
    return f"This machine's {short_name(name)} cannot be used, so runs go to the CPU: {cause}. {remedy(torch_version)}"


def remedy(torch_version: str) -> str:
    """A published build of torch that suits the driver and the cards: of this version, if it has one."""
    driver = min((int(version.partition(".")[0]) for (version,) in _query("driver_version")), default=_CUDA_12_DRIVER)
    capabilities = [number for (text,) in _query("compute_cap") if (number := _number(text))]
    oldest = min(capabilities, default=_OLDEST_CARD)
    if oldest < _OLDEST_CARD:
        return "No build of this torch supports a card that old."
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
