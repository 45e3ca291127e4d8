"""Replaying whole steps as CUDA graphs, one for each shape. A step then costs the host one copy and one launch."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from evalcore.models.batch import Batch, staged, views
from evalcore.models.device_trials import require_close
from evalcore.training.rng import RngState

Step = Callable[[list[Batch]], Tensor]
_TOLERANCE = 0.05
"""A replay should give the very same bits, but a library may pick another kernel during a capture."""


@dataclass(frozen=True)
class _Graph:
    graph: Any
    buffer: Tensor
    """Its batches are views of this."""
    losses: Tensor


@cache
def _stream(device: torch.device) -> Any:
    """One for the process, since cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.get_device_module(device).Stream()


class Graphs:
    """A shape's first step is a replay like every later one, so a run that resumes computes the very same."""

    def __init__(self, device: torch.device, rehearse: Step, step: Step) -> None:
        self._device, self._rehearse, self._step = device, rehearse, step
        self._gpu = torch.get_device_module(device)
        # They share their memory, which is safe because nothing that one leaves is read after another has run.
        self._pool = self._gpu.graph_pool_handle()
        self._graphs: dict[tuple[Any, ...], _Graph] = {}

    def replay(self, batches: list[Batch]) -> Tensor:
        shape, expected = tuple(batch.shape for batch in batches), None
        if shape not in self._graphs:
            self._graphs[shape], expected = self._capture(batches)
        captured = self._graphs[shape]
        captured.buffer.copy_(staged(batches, self._device), non_blocking=True)
        captured.graph.replay()
        if expected is not None:
            require_close("replayed losses", captured.losses, expected, _TOLERANCE)
        return captured.losses.clone()

    def close(self) -> None:
        """At once and not when Python gets to it: freeing a graph may free cuBLAS's workspace, which later ones use."""
        self._graphs.clear()

    def _capture(self, host_batches: list[Batch]) -> tuple[_Graph, Tensor]:
        """Also returns the losses that the first replay must give."""
        gpu, stream, rng = self._gpu, _stream(self._device), RngState(self._device)
        buffer = staged(host_batches, self._device).to(self._device)
        batches, before = views(host_batches, buffer), rng.state_dict()
        gpu.synchronize()
        with gpu.stream(stream):
            if not self._graphs:  # attention kernels are proven on first use, which waits
                self._rehearse(batches)
                rng.load_state_dict(before)
            # A wait would break the capture off, and that can leave the process unusable. Here it is a plain error.
            with self._waits_refused():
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
    def _waits_refused(self) -> Iterator[None]:
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            self._gpu.set_sync_debug_mode("error")
        try:
            yield
        finally:
            self._gpu.set_sync_debug_mode("default")
