"""Replay whole training steps as CUDA graphs.

A small model's step is hundreds of short kernels, and the GPU waits while Python launches them. A CUDA graph records
the kernels of one step: forward, backward and the optimizer. Replaying it costs the host one launch.

A graph replays the same kernels on the same memory addresses. That has three consequences:
1. Shapes must be fixed. Batches are padded to a few static shapes, and each shape gets its own graph.
2. Inputs must stay in place. All of a step's arrays are views of one buffer, which each new batch is copied into.
3. The step must not read a value on the host, or draw random numbers there. `_capture` checks both.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from evalcore.models.batch import Batch, buffer_views, to_buffer
from evalcore.models.device_trials import require_close
from evalcore.training.rng import RngState

Step = Callable[[list[Batch]], Tensor]
_TOLERANCE = 0.05
"""A replay should give identical bits, but a library may pick another kernel during a capture."""


@dataclass(frozen=True)
class _Graph:
    graph: Any
    buffer: Tensor
    """The graph's input batches are views of this buffer."""
    losses: Tensor


@cache
def _stream(device: torch.device) -> Any:
    """Return one stream for the whole process, because cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.get_device_module(device).Stream()


class StepGraphs:
    """The graphs of one run, by batch shape.

    Even a shape's first step is a replay, so a resumed run computes exactly what an uninterrupted one does.

    Args:
        device: The GPU.
        rehearse: Runs forward and backward without updating the weights, and returns the losses.
        step: Runs a whole step, with the optimizer, and returns the losses.
    """

    def __init__(self, device: torch.device, rehearse: Step, step: Step) -> None:
        self._device = device
        self._rehearse = rehearse
        self._step = step
        self._gpu = torch.get_device_module(device)
        # The graphs share one memory pool. That is safe, because no graph's output is read after another has run.
        self._pool = self._gpu.graph_pool_handle()
        self._graphs: dict[tuple[Any, ...], _Graph] = {}

    def replay(self, batches: list[Batch]) -> Tensor:
        shape = tuple(batch.shape for batch in batches)
        expected = None
        if shape not in self._graphs:
            self._graphs[shape], expected = self._capture(batches)
        captured = self._graphs[shape]
        captured.buffer.copy_(to_buffer(batches, self._device), non_blocking=True)
        captured.graph.replay()
        if expected is not None:
            require_close("replayed losses", captured.losses, expected, _TOLERANCE)
        return captured.losses.clone()

    def close(self) -> None:
        """Free the graphs now. The garbage collector might free cuBLAS's workspace while later graphs use it."""
        self._graphs.clear()

    def _capture(self, host_batches: list[Batch]) -> tuple[_Graph, Tensor]:
        """Record the graph for a shape. Also return the losses that its first replay must give."""
        gpu = self._gpu
        stream = _stream(self._device)
        rng = RngState(self._device)
        buffer = to_buffer(host_batches, self._device).to(self._device)
        batches = buffer_views(host_batches, buffer)
        before = rng.state_dict()
        gpu.synchronize()
        with gpu.stream(stream):
            if not self._graphs:  # Attention kernels are checked on first use, and that synchronises.
                self._rehearse(batches)
                rng.load_state_dict(before)
            # Rehearse the step, with synchronisation as an error. During a capture it would abort the capture, which
            # can leave the process unusable.
            with self._synchronisation_refused():
                expected = self._rehearse(batches)
            expected = expected.cpu()
        if not torch.equal(torch.get_rng_state(), before["cpu"]):
            raise RuntimeError("The model draws random numbers on the host, which a graph would draw only once.")
        graph = gpu.CUDAGraph()
        with gpu.graph(graph, pool=self._pool, stream=stream):
            losses = self._step(batches)
        rng.load_state_dict(before)
        return _Graph(graph, buffer, losses), expected

    @contextmanager
    def _synchronisation_refused(self) -> Iterator[None]:
        with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype.
            self._gpu.set_sync_debug_mode("error")
        try:
            yield
        finally:
            self._gpu.set_sync_debug_mode("default")
