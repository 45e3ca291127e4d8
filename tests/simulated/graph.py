"""CUDA graphs on the simulated GPU: a capture changes nothing, and a replay repeats its kernels on the same memory.

So, as on a real GPU, a Python number stays as it was at the capture, and so does a tensor that has been replaced.
"""

import contextlib
import time

import torch

from tests.simulated.tensor import State, check_gpu, compute, each, tensors_in


def _address(tensor):
    return tensor.untyped_storage().data_ptr()


class Graph:
    def __init__(self):
        self._kernels, self._made, self._overwritten = [], {}, {}

    def record(self, operator, args, kwargs, on_device):
        """It is computed, for the shapes of its results. `finish` undoes that."""

        def frozen(tensor):
            return tensor.detach() if id(tensor) in on_device else tensor.clone()

        for argument, value in zip(operator._schema.arguments, args, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                for tensor in tensors_in(value):
                    if _address(tensor) not in self._made and _address(tensor) not in self._overwritten:
                        self._overwritten[_address(tensor)] = tensor.untyped_storage(), tensor.untyped_storage().clone()
        arguments = each(frozen, args), {name: each(frozen, value) for name, value in kwargs.items()}
        output, inputs = compute(operator, args, kwargs), set(map(_address, tensors_in(args)))
        results = [None if _address(tensor) in inputs else tensor.detach() for tensor in tensors_in(output)]
        self._made |= {_address(tensor): tensor for tensor in results if tensor is not None}
        if torch.Tag.inplace_view not in operator.tags:
            self._kernels.append((operator, *arguments, results))
        return output

    def finish(self):
        for storage, before in self._overwritten.values():
            storage.copy_(before)
        for tensor in self._made.values():
            tensor.untyped_storage().fill_(0xFF)  # NaN
        self._made, self._overwritten = {}, {}

    @torch.no_grad()
    def replay(self):
        check_gpu("replay")
        State.counts.operations["replay"] += 1
        started = time.perf_counter()
        for operator, args, kwargs, results in self._kernels:
            for result, new in zip(results, tensors_in(compute(operator, args, kwargs)), strict=True):
                if result is not None:
                    result.copy_(new)
        State.counts.kernel_seconds += time.perf_counter() - started


@contextlib.contextmanager
def capturing(graph, pool=None, stream=None):
    check_gpu("capture")
    State.capture, offset = graph, State.offset
    try:
        yield
    finally:
        State.capture, State.offset = None, offset
        graph.finish()
