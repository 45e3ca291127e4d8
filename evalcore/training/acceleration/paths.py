"""Choose how a model is run. A path other than stock must pass the self-check, match stock, and be faster."""

import logging
import math
import os
from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cachetools import LRUCache, cached

from evalcore.errors import EvalcoreError
from evalcore.models.batch import Layout
from evalcore.models.device_trials import run_trial
from evalcore.models.network import Network
from evalcore.models.packed.packing import layer_stack
from evalcore.system.device_cache import CHOICES, DeviceCacheEntry
from evalcore.system.devices import is_gpu
from evalcore.training.acceleration import timing
from evalcore.training.checkpointing import gradient_checkpointing
from evalcore.training.checks import self_check
from evalcore.training.checks.equivalence import check_equivalence
from evalcore.training.step import STOCK, ExecutionPath, Workload

PATH_CHOICES = ("auto", "stock", "packed", "graphed")
log = logging.getLogger(__name__)


def requested_path() -> str:
    requested = os.environ.get("EVALCORE_PATH") or "auto"
    if requested not in PATH_CHOICES:
        raise EvalcoreError(
            f"EVALCORE_PATH must be {', '.join(PATH_CHOICES[:-1])} or {PATH_CHOICES[-1]}, not '{requested}'."
        )
    return requested


@dataclass(frozen=True)
class PathChoice:
    path: ExecutionPath
    fallback: str = ""
    """Why this is not the path that was requested, or that the run started on."""

    def provenance(self, network: Network) -> dict[str, str]:
        is_packed_on_a_gpu = self.path.layout == "packed" and is_gpu(network.device)
        facts = {"attention": network.attention_kernel if is_packed_on_a_gpu else "", "fallback": self.fallback}
        return {"path": str(self.path)} | {name: fact for name, fact in facts.items() if fact}


def choose_path(work: Workload) -> PathChoice:
    """Choose the execution path. The network's weights are left unchanged."""
    requested = requested_path()
    if requested == "stock" or not work.may_pack:
        return PathChoice(STOCK)
    paths, failures = _equivalent_paths(work, may_graph=requested != "packed")
    if requested == "auto" and _is_bound_by_arithmetic(work):
        return PathChoice(paths[-1])
    if requested == "auto":
        return PathChoice(_fastest(work, paths) if len(paths) > 1 else STOCK)
    is_granted = paths[-1].graphed if requested == "graphed" and work.settings.trains else paths[-1] != STOCK
    cause = failures[-1] if failures else "This device has no such path."
    return PathChoice(paths[-1], "" if is_granted else f"EVALCORE_PATH asks for the {requested} path. {cause}")


def _is_bound_by_arithmetic(work: Workload) -> bool:
    """On a CPU, matrix products take most of the time of all but tiny models, so the path with the fewest wins."""
    weights = sum(parameter.numel() for parameter in layer_stack(work.network.model).parameters())
    return work.compute.device.type == "cpu" and weights > 2e6


def _equivalent_paths(work: Workload, may_graph: bool) -> tuple[list[ExecutionPath], list[str]]:
    """Return the paths that match stock (stock, the best layout, that layout graphed), and why others failed."""
    device = work.compute.device
    paths = [STOCK]
    failures = []

    def admit(path: ExecutionPath) -> bool:
        failure = self_check.path_failure(work.compute, path) or _equivalence_failure(work, path)
        if failure:
            failures.append(failure)
        else:
            paths.append(path)
        return not failure

    # Trimming and grouping save arithmetic but add kernels, which pays off only on a CPU.
    layouts: dict[str, list[Layout]] = {"cpu": ["trimmed", "packed", "grouped"], "mps": []}
    for layout in layouts.get(device.type, ["packed"]):
        if admit(ExecutionPath(layout)):
            break
    may_graph &= all(method.supports_graphs and not method.has("around_backward") for method in work.methods.values())
    # A graph holds on to memory, and cannot repeat a checkpointed layer's dropout.
    may_graph &= not (work.compute.halvings or work.compute.gradient_checkpointing)
    if may_graph and is_gpu(device) and work.settings.trains:
        admit(replace(paths[-1], graphed=True))
    return paths, failures


def _about(work: Workload) -> dict[str, Any]:
    network = work.network
    settings = work.settings
    return {
        "model": work.model,
        "classes": [type(network).__name__, type(network.model).__name__],
        "max_length": settings.max_length,
        "trains": settings.trains,
    }


def _equivalence_key(work: Workload, path: ExecutionPath) -> Hashable:
    how = (path, work.compute.device, work.compute.gradient_checkpointing)
    return (str(_about(work)), work.settings.freeze_encoder, work.network.sequences_per_item, *how)


@cached(LRUCache(1024), key=_equivalence_key)
def _equivalence_failure(work: Workload, path: ExecutionPath) -> str:
    trial = partial(
        check_equivalence, work.network, path.layout, path.graphed, work.settings.max_length or 0, work.settings.trains
    )
    with gradient_checkpointing(work.network) if work.compute.gradient_checkpointing else nullcontext():
        return run_trial(f"The {path} path for {work.model[:8]}", work.compute.device, trial)


def _fastest(work: Workload, paths: list[ExecutionPath]) -> ExecutionPath:
    """Return the fastest path. The timing is cached, because paths draw dropout differently and a seed must repeat."""
    settings = work.settings
    lengths = work.inputs.lengths[timing.trial_batch(work)]
    about = _about(work) | work.compute.provenance()
    about |= {"paths": list(map(str, paths)), "frozen": settings.freeze_encoder}
    about["padding"] = bool(lengths.max() > 1.2 * lengths.mean())
    if is_gpu(work.compute.device):
        about["batch"] = len(lengths) * work.network.sequences_per_item
        about["tokens"] = 2 ** int(lengths.sum()).bit_length()
        about["objectives"] = list(work.methods)
    finding = DeviceCacheEntry(CHOICES, about)
    with finding.locked():
        seconds = finding.read()
        if not seconds:
            seconds = timing.time_paths(work, paths)
            finding.write(seconds)
    log.info("Milliseconds for a trial step: %s", {path: round(1000 * time, 1) for path, time in seconds.items()})
    return min(paths, key=lambda path: seconds.get(str(path), math.inf))
