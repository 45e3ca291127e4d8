"""Time the execution paths on a run's own model and rows."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from evalcore.data.sampling import fixed_permutation
from evalcore.models.device_trials import run_trial
from evalcore.models.network import Network
from evalcore.system.device_errors import is_out_of_memory
from evalcore.system.devices import is_gpu
from evalcore.training.batches import evaluating
from evalcore.training.changing_weights import ChangingWeights
from evalcore.training.devices import memory_of_others, peak_memory, release_memory
from evalcore.training.step import STOCK, ExecutionPath, Stepper, Workload

_CPU_TOKENS = 384
"""A CPU's time is proportional to the arithmetic, so a small batch is enough."""
_TIMED_SECONDS = 0.15
_MAX_STEPS = 20
_CLOSE = 1.2
"""Paths whose times are within this factor of each other are timed a second time."""
_MAX_MEMORY_SHARE_FOR_GRAPHS = 0.25
"""Above this share of a GPU's memory, graphs are not tried. They hold on to memory, and a large step gains little."""


def trial_batch(work: Workload) -> np.ndarray:
    """Return the items of one batch, chosen independently of the run's seed."""
    return np.resize(fixed_permutation(len(work.inputs)), work.compute.micro_batch_size(work.settings.batch_size))


def time_paths(work: Workload, paths: list[ExecutionPath]) -> dict[str, float]:
    """Return the seconds per step of each path that works. The network's weights are left unchanged."""
    seconds = _timings(work, paths)
    ranked = sorted(seconds.values())
    if len(ranked) > 1 and ranked[1] < _CLOSE * ranked[0]:
        again = _timings(work, [path for path in paths if str(path) in seconds])
        seconds = {path: min(seconds[path], time) for path, time in again.items()}
    return seconds


def _timings(work: Workload, paths: list[ExecutionPath]) -> dict[str, float]:
    device = work.compute.device
    seconds = {}

    def record(path: ExecutionPath) -> None:
        seconds[str(path)] = _seconds_per_step(work, path)

    for path in paths:
        if path.graphed and peak_memory(device) > _MAX_MEMORY_SHARE_FOR_GRAPHS * memory_of_others(device)[1]:
            continue
        release_memory(device)
        try:
            with _restoring_weights(work.network):
                if path == STOCK:  # A failure on the stock path is the run's own fault.
                    record(path)
                else:
                    run_trial(f"A step on the {path} path for {work.model[:8]}", device, partial(record, path))
        except Exception as error:
            # The stock path may run out of memory because of its padding. On a shared GPU, that says nothing about the
            # path.
            is_padding = path == STOCK and is_gpu(device) and is_out_of_memory(error)
            if not is_padding or _is_shared(device):
                raise
    release_memory(device)
    return seconds


def _is_shared(device: torch.device) -> bool:
    others, total = memory_of_others(device)
    return others > total / 10


@contextmanager
def _restoring_weights(network: Network) -> Iterator[None]:
    """Restore the weights afterwards. A trial's learning rate is 0, but a broken path could still corrupt them."""
    weights = ChangingWeights(network)
    before = weights.copy_on_host()
    layout = network.layout
    try:
        yield
    finally:
        network.layout = layout
        weights.load_state_dict(before)


def _seconds_per_step(work: Workload, path: ExecutionPath) -> float:
    network = work.network
    inputs = work.inputs
    compute = work.compute
    items = trial_batch(work)
    # Take a few items from longest to shortest, which have about the batch's share of padding.
    if not is_gpu(compute.device):
        items = items[np.argsort(-inputs.lengths[items], kind="stable")]
        count = min(max(_CPU_TOKENS // int(inputs.lengths[items[0]]), 2), len(items))
        items = items[np.linspace(0, len(items) - 1, count).round().astype(int)]
    if not work.settings.trains:
        network.layout = path.layout
        with evaluating(network), compute.autocast(scoring=True):
            return _timed(lambda: network(network.batch(inputs.sequences(items))), compute.device)
    settings = work.settings.model_copy(update={"batch_size": len(items), "gradient_accumulation": 1})
    # Only these methods promise that a step does not change their state.
    methods = {name: copy.copy(method) for name, method in work.methods.items() if method.supports_graphs}
    with Stepper(
        replace(work, settings=settings, compute=replace(compute, halvings=0), methods=methods), path
    ) as stepper:
        return _timed(lambda: stepper(items, 0.0), compute.device)


def _timed(step: Callable[[], object], device: torch.device) -> float:
    """Return the best time per step after a warm-up. A GPU is timed over several, since the host runs ahead."""
    steps = 3 if is_gpu(device) else 1
    rounds: list[float] = []
    step()
    while not rounds or (sum(rounds) < _TIMED_SECONDS and len(rounds) * steps < _MAX_STEPS):
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.get_device_module(device).synchronize()
        rounds.append(time.perf_counter() - start)
    return min(rounds) / steps
