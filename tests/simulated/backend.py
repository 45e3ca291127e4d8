"""`sim`: a second torch device for a machine with no GPU, with the part of `torch.cuda` that evalcore uses.

Mixing devices raises, launches and waits are counted, memory runs out, graphs replay, and a GPU can be made to fail.
It rests on an experimental torch interface, approximates CUDA's autocast, and shows nothing of real kernels or speed.
"""

import contextlib
import functools
from types import SimpleNamespace

import torch
from torch.utils._device import _device_constructors
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

from tests.simulated import errors, gpus, graph, kernels
from tests.simulated.tensor import Counts, State, check_gpu, dispatch, each, wait

aten = torch.ops.aten
_FACTORIES = (
    "empty.memory_format empty_strided _to_copy zeros ones full scalar_tensor rand randn eye "
    "arange arange.start arange.start_step"
)
_TO_HALF = "linear addmm mm bmm matmul baddbmm scaled_dot_product_attention"
_TO_FLOAT = (
    "layer_norm rsqrt mse_loss cross_entropy_loss sum sum.dim_IntList softmax.int log_softmax.int pow.Tensor_Scalar"
)
_libraries = []


class Backend(_DummyBackendModule):
    CUDAGraph, Stream = graph.Graph, object
    graph, graph_pool_handle, stream = staticmethod(graph.capturing), object, contextlib.nullcontext

    device, _initialized = contextlib.nullcontext, True

    def device_count(self):
        return len(gpus.read())

    def current_device(self):
        return State.index

    def set_device(self, index):
        State.index = index
        check_gpu()

    def get_device_properties(self, device):
        index = torch.device(device).index
        gpu = gpus.read()[index]
        major, minor = gpu["capability"]
        return SimpleNamespace(
            name=gpu["name"], uuid=f"sim-{index}", major=major, minor=minor, total_memory=gpu["memory"]
        )

    def get_arch_list(self):
        return ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def manual_seed_all(self, seed):
        State.seed, State.offset = seed, 0

    def get_rng_state(self, device=None):
        return torch.tensor([State.seed, State.offset])

    def set_rng_state(self, state, device=None):
        State.seed, State.offset = state.tolist()

    def synchronize(self, device=None):
        check_gpu()
        wait()

    def set_sync_debug_mode(self, mode):
        State.refuses_waits = mode == "error"

    def mem_get_info(self, device):
        check_gpu()
        gpu = State.gpu()
        return max(gpu["memory"] - gpu["others"] - State.allocated, 0), gpu["memory"]

    def memory_reserved(self, device):
        return State.allocated

    def max_memory_reserved(self, device):
        return State.peak

    max_memory_allocated = max_memory_reserved

    def reset_peak_memory_stats(self, device):
        State.peak = State.allocated

    def empty_cache(self):
        pass


def _operator(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def _on_device(operator, *args, **kwargs):
    return dispatch(operator, args, kwargs)


def _autocast(operator, dtype, /, *args, **kwargs):
    """Without a `dtype`, it is the one that autocast was entered with."""
    dtype = dtype or torch.get_autocast_dtype("sim")

    def cast(tensor):
        is_eligible = tensor.device.type == "sim" and tensor.is_floating_point() and tensor.dtype != torch.float64
        return tensor.to(dtype) if is_eligible else tensor

    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)):
        return operator(*each(cast, args), **{name: each(cast, value) for name, value in kwargs.items()})


def _pin_memory(tensor):
    pinned = tensor.clone()
    State.pinned.add(pinned.untyped_storage())
    return pinned


def _through_the_host(make):
    """torch.tensor builds on a device without asking any kernel."""

    @functools.wraps(make)
    def tensor(data, *args, device=None, **kwargs):
        if str(device).startswith("sim"):
            return make(data, *args, **kwargs).to(device)
        return make(data, *args, **kwargs, **({} if device is None else {"device": device}))

    return tensor


@functools.cache
def install():
    """For the rest of this process's life."""
    _setup_privateuseone_for_python_backend("sim", Backend())
    torch.autograd.set_multithreading_enabled(False)
    fallback, library = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    _libraries.extend([fallback, library])
    for name in _FACTORIES.split():
        library.impl(name, functools.partial(_on_device, _operator(name)), "PrivateUse1")
    library.impl("scaled_dot_product_attention", kernels.fused_attention, "AutogradPrivateUse1")
    library.impl("_thnn_fused_lstm_cell", kernels.lstm_cell, "AutogradPrivateUse1")
    fallback.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    # cuDNN's LSTM is cast to fp16, whichever half precision was asked for.
    for names, dtype in ((_TO_HALF, None), (_TO_FLOAT, torch.float32), ("lstm.input", torch.float16)):
        for name in names.split():
            library.impl(name, functools.partial(_autocast, _operator(name), dtype), "AutocastPrivateUse1")
    torch.autograd._engine_run_backward = errors.raising_afterwards(torch.autograd._engine_run_backward)
    torch.Tensor.pin_memory = _pin_memory
    _device_constructors()  # cached now, while it still lists the real torch.tensor
    torch.tensor = _through_the_host(torch.tensor)


@contextlib.contextmanager
def counting():
    State.counts = counts = Counts()
    try:
        yield counts
    finally:
        State.counts = Counts()
