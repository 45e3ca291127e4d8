"""Choosing how a model is run. A path other than stock must pass the self-check, be equal, and be quicker."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from evalcore.errors import EvalcoreError
from evalcore.hardware import is_gpu
from evalcore.hardware.errors import is_out_of_memory
from evalcore.hardware.findings import CHOICES, Finding
from evalcore.models.batch import Layout
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network
from evalcore.models.proof import prove
from evalcore.models.trials import failure_of
from evalcore.spec.training import Training
from evalcore.training import self_check
from evalcore.training.batches import evaluating
from evalcore.training.devices import Compute, memory_of_others, peak_memory, release_memory
from evalcore.training.objectives import build_objectives
from evalcore.training.rows import shuffled
from evalcore.training.step import STOCK, ExecutionPath, Stepper

WISHES = ("auto", "stock", "packed", "graphed")
_CPU_ITEMS = 4
"""A CPU's time goes with the arithmetic, so a small batch tells as much as a large one."""
_TIMED_SECONDS, _MOST_STEPS = 0.15, 20
_MOST_MEMORY_FOR_GRAPHS = 0.25
"""Of the card, for a step without them. Graphs keep their memory, and so large a step is not bound by the host."""
log = logging.getLogger(__name__)
_failures: dict[tuple[Any, ...], str] = {}
"""Of the proofs that this process has made."""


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


@dataclass(frozen=True)
class Workload:
    model: str
    """Names the architecture, as a checkpoint's revision does."""
    network: Network
    inputs: Inputs
    settings: Training
    compute: Compute


def choose_path(work: Workload) -> Choice:
    """Leaves the network's weights as they are."""
    wish = wished_path()
    if wish == "stock":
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


def _proof_failure(work: Workload, path: ExecutionPath) -> str:
    settings, device = work.settings, work.compute.device
    key = (str(_about(work)), settings.freeze_encoder, work.network.sequences_per_item, path, device)
    if key not in _failures:
        trial = partial(prove, work.network, path.layout, path.graphed, settings.max_length or 0, settings.trains)
        _failures[key] = failure_of(f"The {path} path for {work.model[:8]}", device, trial)
    return _failures[key]


def _quickest(work: Workload, paths: list[ExecutionPath]) -> ExecutionPath:
    """Timed once for this kind of device. Paths draw dropout differently, so a seed repeats only on the same one."""
    settings = work.settings
    about = _about(work) | work.compute.provenance()
    about |= {"paths": list(map(str, paths)), "frozen": settings.freeze_encoder}
    if is_gpu(work.compute.device):
        about["batch"] = work.compute.fitting(settings.batch_size) * work.network.sequences_per_item
        about["objectives"] = [objective.name for objective in build_objectives(settings)]
    finding = Finding(CHOICES, about)
    with finding.locked():
        if not (seconds := finding.read()):
            finding.write(seconds := _timings(work, paths))
    log.info("Milliseconds for a trial step: %s", {path: round(1000 * time, 1) for path, time in seconds.items()})
    return min(paths, key=lambda path: seconds.get(str(path), math.inf))


def _timings(work: Workload, paths: list[ExecutionPath]) -> dict[str, float]:
    """Without the paths that fail."""
    device, seconds = work.compute.device, {}

    def record(path: ExecutionPath) -> None:
        seconds[str(path)] = _seconds_per_step(work, path)

    for path in paths:
        if path.graphed and peak_memory(device) > _MOST_MEMORY_FOR_GRAPHS * memory_of_others(device)[1]:
            continue
        release_memory(device)
        try:
            with _weights_kept(work.network):
                if path == STOCK:  # what fails here is the run's own fault
                    record(path)
                else:
                    failure_of(f"A step on the {path} path for {work.model[:8]}", device, partial(record, path))
        except Exception as error:
            # Padding may be what fills a card. If others fill it, that says nothing about the path.
            is_padding = path == STOCK and is_gpu(device) and is_out_of_memory(error)
            if not is_padding or _is_shared(device):
                raise
    release_memory(device)
    return seconds


def _is_shared(device: torch.device) -> bool:
    others, total = memory_of_others(device)
    return others > total / 10


@contextmanager
def _weights_kept(network: Network) -> Iterator[None]:
    """A trial has no learning rate, but a path that is broken may still spoil them."""
    weights = {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}
    layout = network.layout
    try:
        yield
    finally:
        network.layout = layout
        network.load_state_dict(weights)


def _seconds_per_step(work: Workload, path: ExecutionPath) -> float:
    """On the run's own rows, whatever its seed."""
    network, inputs, compute = work.network, work.inputs, work.compute
    size = compute.fitting(work.settings.batch_size)
    if not is_gpu(compute.device):
        size = min(size, _CPU_ITEMS)
    items = np.resize(shuffled(len(inputs)), size)
    if not work.settings.trains:
        network.layout = path.layout
        with evaluating(network), compute.autocast(scoring=True):
            return _timed(lambda: network(network.batch(inputs.sequences(items))), compute.device)
    settings = work.settings.model_copy(update={"batch_size": size, "gradient_accumulation": 1})
    objectives = build_objectives(settings)
    with Stepper(network, inputs, settings, objectives, replace(compute, halvings=0), path) as stepper:
        return _timed(lambda: stepper(items, 0.0), compute.device)


def _timed(step: Callable[[], object], device: torch.device) -> float:
    """The best round after one to warm up. A GPU gets several steps in a round, as the host runs ahead of it."""
    steps = 3 if is_gpu(device) else 1
    rounds: list[float] = []
    step()
    while not rounds or (sum(rounds) < _TIMED_SECONDS and len(rounds) * steps < _MOST_STEPS):
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.get_device_module(device).synchronize()
        rounds.append(time.perf_counter() - start)
    return min(rounds) / steps
