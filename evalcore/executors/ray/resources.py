"""Connect to a cluster, and work out what to ask of it."""

import logging
import os
import re
from typing import Any

import ray
from tenacity import Retrying, stop_after_attempt

from evalcore.errors import EvalcoreError, without_secrets
from evalcore.executors.base import ClusterCapacity


def connect(address: str, **options: Any) -> None:
    # Now and then a cluster's client server fails to start the process for a client, so this tries three times.
    retrying = Retrying(stop=stop_after_attempt(3), before_sleep=lambda _: ray.shutdown(), reraise=True)
    try:
        retrying(ray.init, address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except Exception as error:
        cause = without_secrets(" ".join(str(error).split())[-400:])  # It may hold a long remote traceback.
        raise EvalcoreError(f"Cannot use the Ray cluster at {address}: {cause}") from error


def _setting(variable: str, default: int) -> int:
    value = os.environ.get(variable) or str(default)
    if not re.fullmatch("[0-9]+", value):
        raise EvalcoreError(f"{variable} must be a whole number, not '{value}'.")
    return int(value)


def capacity() -> ClusterCapacity:
    """Return the `gpus` and `threads` that each run asks for, and how many `runs` fit at once."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = min(_setting("EVALCORE_RAY_GPUS", int(any(node.get("GPU") for node in nodes))), 1)
    shares = [(int(node.get("CPU", 0)), int(node.get("GPU", 0)) if gpus else None) for node in nodes]
    shares = [(cpus, gpu_slots) for cpus, gpu_slots in shares if cpus and gpu_slots != 0]
    threads = max(_setting("EVALCORE_THREADS", min([4, *(cpus // (gpu_slots or 1) for cpus, gpu_slots in shares)])), 1)
    fitting = sum(min(cpus // threads, gpu_slots or cpus) for cpus, gpu_slots in shares)
    return ClusterCapacity(gpus, threads, max(_setting("EVALCORE_RAY_RUNS", fitting), 1))


def capacity_at(address: str) -> ClusterCapacity:
    connect(address)
    return capacity()
