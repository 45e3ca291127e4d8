"""Timing the execution paths on a run's own model and rows."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from evalcore.data.sampling import shuffled
from evalcore.models.device_trials import failure_of
from evalcore.models.network import Network
from evalcore.system.device_errors import is_out_of_memory
from evalcore.system.devices import is_gpu
from evalcore.training.batches import evaluating
from evalcore.training.devices import memory_of_others, peak_memory, release_memory
from evalcore.training.step import STOCK, ExecutionPath, Stepper, Workload

_CPU_TOKENS = 384
"""A CPU's time goes with the arithmetic, so a small batch tells as much as a large one."""
_TIMED_SECONDS, _MOST_STEPS = 0.15, 20
_CLOSE = 1.2
"""Paths nearer to each other than this factor are timed a second time."""
_MOST_MEMORY_FOR_GRAPHS = 0.25
"""Of the card, for a step without them. Graphs keep their memory, and so large a step is not bound by the host."""


def trial_batch(work: Workload) -> np.ndarray:
    """The items of one batch, whatever the run's seed."""
    return np.resize(shuffled(len(work.inputs)), work.compute.micro_batch_size(work.settings.batch_size))


def time_paths(work: Workload, paths: list[ExecutionPath]) -> dict[str, float]:
    """Seconds for a step, without the paths that fail. The network's weights stay as they are."""
    seconds = _timings(work, paths)
    ranked = sorted(seconds.values())
    if len(ranked) > 1 and ranked[1] < _CLOSE * ranked[0]:
        again = _timings(work, [path for path in paths if str(path) in seconds])
        seconds = {path: min(seconds[path], time) for path, time in again.items()}
    return seconds


def _timings(work: Workload, paths: list[ExecutionPath]) -> dict[str, float]:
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
    network, inputs, compute = work.network, work.inputs, work.compute
    items = trial_batch(work)
    if not is_gpu(compute.device):  # a few, from the longest to the shortest, which have the batch's share of padding
        items = items[np.argsort(-inputs.lengths[items], kind="stable")]
        count = min(max(_CPU_TOKENS // int(inputs.lengths[items[0]]), 2), len(items))
        items = items[np.linspace(0, len(items) - 1, count).round().astype(int)]
    if not work.settings.trains:
        network.layout = path.layout
        with evaluating(network), compute.autocast(scoring=True):
            return _timed(lambda: network(network.batch(inputs.sequences(items))), compute.device)
    settings = work.settings.model_copy(update={"batch_size": len(items), "gradient_accumulation": 1})
    # Only these promise that a step changes nothing of theirs.
    methods = {name: copy.copy(method) for name, method in work.methods.items() if method.supports_graphs}
    with Stepper(
        replace(work, settings=settings, compute=replace(compute, halvings=0), methods=methods), path
    ) as stepper:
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
