"""Checking a cluster's address before anything is queued for it."""

import importlib.util
import re
import socket
import time

from evalcore.errors import EvalcoreError
from evalcore.hardware import TYPICAL_GPU_FLOPS
from evalcore.jobs.probing import Machine
from evalcore.processes import ask

_ADDRESS = re.compile(r"(?:ray://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", re.ASCII)
_seen: dict[tuple[str, int], dict[str, int]] = {}


def check(address: str) -> None:
    """Ray itself tries a wrong address for minutes."""
    if importlib.util.find_spec("ray") is None:
        raise EvalcoreError("A cluster needs Ray, in the cluster's version. Install it with: pip install 'ray[client]'")
    if address == "auto":
        return
    if not (found := _ADDRESS.fullmatch(address)) or int(found[2]) > 65535:
        raise EvalcoreError(f"'{address}' is not a Ray address. Write ray://HOST:10001, or HOST:6379 on a node.")
    try:
        socket.create_connection((found[1].strip("[]"), int(found[2])), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise EvalcoreError(f"Cannot reach the Ray cluster at {address}: {error}.") from error


def cluster_machine(address: str, local: Machine) -> Machine:
    check(address)
    if (key := (address, int(time.time() // 120))) not in _seen:  # the Launch page asks after every edit
        _seen[key] = ask("evalcore.jobs.cluster.resources", address, timeout=240)
    runs, on_gpu = _seen[key]["runs"], _seen[key]["gpus"] > 0
    rates = local.flops if local.devices[0] == "cpu" else dict.fromkeys(TYPICAL_GPU_FLOPS, 2e11)
    device, flops = ("cuda", TYPICAL_GPU_FLOPS) if on_gpu else ("cpu", rates)
    return Machine([device] * runs, flops, local.threads, cluster=address)
