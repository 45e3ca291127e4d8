"""Choosing how a model is run. A path other than stock must pass the self-check, be equal, and be quicker."""

import logging
import math
import os
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cachetools import LRUCache, cached

from evalcore.errors import EvalcoreError
from evalcore.models.batch import Layout
from evalcore.models.device_trials import failure_of
from evalcore.models.network import Network
from evalcore.system.device_cache import CHOICES, Finding
from evalcore.system.devices import is_gpu
from evalcore.training.acceleration import timing
from evalcore.training.checks import self_check
from evalcore.training.checks.proof import prove
from evalcore.training.step import STOCK, ExecutionPath, Workload

WISHES = ("auto", "stock", "packed", "graphed")
log = logging.getLogger(__name__)


def wished_path() -> str:
    wish = os.environ.get("EVALCORE_PATH") or "auto"
    if wish not in WISHES:
        raise EvalcoreError(f"EVALCORE_PATH must be {', '.join(WISHES[:-1])} or {WISHES[-1]}, not '{wish}'.")
    return wish


@dataclass(frozen=True)
class Choice:
    path: ExecutionPath
    fallback: str = ""
    """Why this is not the path that was asked for, or that the run began on."""

    def provenance(self, network: Network) -> dict[str, str]:
        is_packed_on_a_gpu = self.path.layout == "packed" and is_gpu(network.device)
        facts = {"attention": network.attention_kernel if is_packed_on_a_gpu else "", "fallback": self.fallback}
        return {"path": str(self.path)} | {name: fact for name, fact in facts.items() if fact}


def choose_path(work: Workload) -> Choice:
    """Leaves the network's weights as they are."""
    wish = wished_path()
    if wish == "stock" or not work.may_pack:
        return Choice(STOCK)
    paths, failures = _proven_paths(work, may_graph=wish != "packed")
    if wish == "auto":
        return Choice(_quickest(work, paths) if len(paths) > 1 else STOCK)
    is_granted = paths[-1].graphed if wish == "graphed" and work.settings.trains else paths[-1] != STOCK
    cause = failures[-1] if failures else "This device has no such path."
    return Choice(paths[-1], "" if is_granted else f"EVALCORE_PATH asks for the {wish} path. {cause}")


def _proven_paths(work: Workload, may_graph: bool) -> tuple[list[ExecutionPath], list[str]]:
    """Stock, then the best layout that is equal, then that with graphs. And why others were left out."""
    device, paths, failures = work.compute.device, [STOCK], []

    def admit(path: ExecutionPath) -> bool:
        if failure := self_check.failure(work.compute, path) or _proof_failure(work, path):
            failures.append(failure)
        else:
            paths.append(path)
        return not failure

    # Trimming and groups save arithmetic and add kernels, which pays on a CPU alone.
    layouts: dict[str, list[Layout]] = {"cpu": ["trimmed", "packed", "grouped"], "mps": []}
    for layout in layouts.get(device.type, ["packed"]):
        if admit(ExecutionPath(layout)):
            break
    may_graph &= all(method.supports_graphs for method in work.methods.values())
    if may_graph and is_gpu(device) and work.settings.trains and not work.compute.halvings:
        admit(replace(paths[-1], graphed=True))
    return paths, failures


def _about(work: Workload) -> dict[str, Any]:
    network, settings = work.network, work.settings
    return {
        "model": work.model,
        "classes": [type(network).__name__, type(network.model).__name__],
        "max_length": settings.max_length,
        "trains": settings.trains,
    }


def _proof_key(work: Workload, path: ExecutionPath) -> Hashable:
    return (str(_about(work)), work.settings.freeze_encoder, work.network.sequences_per_item, path, work.compute.device)


@cached(LRUCache(1024), key=_proof_key)
def _proof_failure(work: Workload, path: ExecutionPath) -> str:
    trial = partial(prove, work.network, path.layout, path.graphed, work.settings.max_length or 0, work.settings.trains)
    return failure_of(f"The {path} path for {work.model[:8]}", work.compute.device, trial)


def _quickest(work: Workload, paths: list[ExecutionPath]) -> ExecutionPath:
    """Timed once for this kind of device. Paths draw dropout differently, so a seed repeats only on the same one."""
    settings, lengths = work.settings, work.inputs.lengths[timing.trial_batch(work)]
    about = _about(work) | work.compute.provenance()
    about |= {"paths": list(map(str, paths)), "frozen": settings.freeze_encoder}
    about["padding"] = bool(lengths.max() > 1.2 * lengths.mean())
    if is_gpu(work.compute.device):
        about["batch"] = len(lengths) * work.network.sequences_per_item
        about["tokens"] = 2 ** int(lengths.sum()).bit_length()
        about["objectives"] = list(work.methods)
    finding = Finding(CHOICES, about)
    with finding.locked():
        if not (seconds := finding.read()):
            finding.write(seconds := timing.time_paths(work, paths))
    log.info("Milliseconds for a trial step: %s", {path: round(1000 * time, 1) for path, time in seconds.items()})
    return min(paths, key=lambda path: seconds.get(str(path), math.inf))
