"""Check a cluster's address before anything is queued for it."""

import importlib.util
import re
import socket

from cachetools.func import ttl_cache

from evalcore.errors import EvalcoreError
from evalcore.executors.base import ClusterCapacity
from evalcore.system.processes import NamedFunction, in_subprocess

_ADDRESS = re.compile(r"(?:ray://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", re.ASCII)


def check_address(address: str) -> None:
    """Refuse an address that cannot be reached. Ray itself would keep trying for minutes."""
    if importlib.util.find_spec("ray") is None:
        raise EvalcoreError("A cluster needs Ray, in the cluster's version. Install it with: pip install 'ray[client]'")
    if address == "auto":
        return
    found = _ADDRESS.fullmatch(address)
    if not found or int(found[2]) > 65535:
        raise EvalcoreError(f"'{address}' is not a Ray address. Write ray://HOST:10001, or HOST:6379 on a node.")
    try:
        socket.create_connection((found[1].strip("[]"), int(found[2])), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise EvalcoreError(f"Cannot reach the Ray cluster at {address}: {error}.") from error


@ttl_cache(ttl=120)  # The Launch page asks after every edit.
def _cached_capacity(address: str) -> ClusterCapacity:
    return in_subprocess(NamedFunction("evalcore.executors.ray.resources:capacity_at"), timeout=240)(address)


def cluster_devices(address: str) -> list[str]:
    """Return a device for each run that fits on the cluster at once."""
    check_address(address)
    capacity = _cached_capacity(address)
    return ["cuda" if capacity.gpus else "cpu"] * capacity.runs
