"""How much of the machine this process may use. A Slurm job or a container gets less than the node has."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import joblib
import psutil

MEMORY_PER_SMALL_RUN = 5 * 2**29
"""Host memory, including the process itself. A run on a GPU needs about as much."""
CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def _slurm_number(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def usable_cores() -> int:
    """Count the cores that this process may use.

    joblib counts the affinity mask and a container's quota. Some clusters enforce neither, so Slurm's variable counts
    too.
    """
    return min(filter(None, [joblib.cpu_count(), psutil.cpu_count(logical=False), _slurm_number("SLURM_CPUS_ON_NODE")]))


def usable_memory() -> int:
    """Return the bytes of memory that this process may use."""
    per_cpu = _slurm_number("SLURM_MEM_PER_CPU") * _slurm_number("SLURM_CPUS_ON_NODE")
    per_gpu = _slurm_number("SLURM_MEM_PER_GPU") * _slurm_number("SLURM_GPUS_ON_NODE")
    of_the_job = 2**20 * (_slurm_number("SLURM_MEM_PER_NODE") or per_cpu or per_gpu)
    return min(filter(None, [psutil.virtual_memory().total, of_the_job, *_cgroup_memory_limits()]))


def linear_lanes() -> int:
    """Return how many linear models may be fitted side by side, each on one core."""
    if os.environ.get("EVALCORE_WORKERS"):  # Only a worker with torch can say what that means on this machine.
        return 1
    return max(min(usable_cores(), usable_memory() // MEMORY_PER_SMALL_RUN), 1)


def _cgroup_memory_limits() -> Iterator[int]:
    """Yield the limits of this process's cgroup and its parents.

    Slurm sets the limit on the job, a parent of the step.
    """
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, name = (CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (CGROUPS, "memory.max")
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # without a limit the file is missing, or says "max"
                yield int((root / folder.relative_to("/") / name).read_text())


def oom_kill_count() -> int:
    """Return how many processes Linux's out-of-memory killer has killed since boot."""
    try:
        found = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0
