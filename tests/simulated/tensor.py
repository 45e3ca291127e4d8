"""Tensors on the simulated GPU. They hold real data on the host, and every operation on them passes `dispatch`."""

import time
import traceback
import weakref
from collections import Counter
from dataclasses import dataclass, field

import torch

from tests.simulated import gpus
from tests.simulated.errors import fail
from tests.simulated.kernels import KERNELS

aten = torch.ops.aten
_TAKE_HOST_INDICES = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
_READ_A_VALUE = {
    aten._local_scalar_dense.default,
    aten.nonzero.default,
    aten.equal.default,
    aten.masked_select.default,
    aten.repeat_interleave.Tensor,
    aten._linalg_eigh.default,
    aten._linalg_svd.default,
}
_PRODUCTS = {aten.addmm.default, aten.mm.default}
_SMALLEST_COUNTED = 2**16


@dataclass
class Counts:
    operations: Counter = field(default_factory=Counter)
    """What the host has launched, by operator. Views launch nothing, and a graph's replay is one launch."""
    waits: Counter = field(default_factory=Counter)
    """By line of evalcore: where the host would have waited for the device."""
    copies: int = 0
    """From the host to the device."""
    kernel_seconds: float = 0


class State:
    counts = Counts()
    seed = offset = 0
    capture = None
    refuses_waits = False
    sticky = ""
    rng_is_locked = False
    calls = Counter()
    allocated = peak = 0
    index = 0
    pinned = weakref.WeakSet()
    _gpus, _read_at = (), -1.0

    @classmethod
    def gpu(cls, index=None):
        if time.monotonic() - cls._read_at > 0.05:
            cls._gpus, cls._read_at = gpus.read(), time.monotonic()
        return cls._gpus[cls.index if index is None else index]

    @classmethod
    def reset(cls):
        cls.counts, cls.calls, cls.sticky, cls.rng_is_locked, cls._read_at = Counts(), Counter(), "", False, -1.0


def _caller():
    frames = [frame for frame in traceback.extract_stack() if "/evalcore/" in frame.filename]
    return f"{frames[-1].filename.rpartition('/evalcore/')[2]}:{frames[-1].lineno}" if frames else "?"


def wait():
    if State.capture is not None:
        State.rng_is_locked = True
        raise cuda_error(f"CUDA error: operation not permitted when stream is capturing, at {_caller()}")
    if State.refuses_waits:
        raise RuntimeError("called a synchronizing CUDA operation")
    State.counts.waits[_caller()] += 1


_CUDA_CODES = {
    "out of memory": 2,
    "busy or unavailable": 46,
    "ECC error": 214,
    "illegal memory": 700,
    "misaligned": 716,
    "stream is capturing": 900,
    "during capture": 901,
}
_DRIVER_LOG = (
    "\nThe CUDA driver logged these messages, which may provide useful details:\n"
    "Returning an error from cuStreamEndCapture. An earlier allocation was out of memory."
)
"""torch 2.14.1 and later end a CUDA error with the driver's log, which may be about earlier calls."""


def cuda_error(text):
    """As torch raises it: a failed CUDA call has a class of its own, with CUDA's code."""
    if not text.startswith("CUDA error"):
        return RuntimeError(text)
    error = torch.AcceleratorError(text + _DRIVER_LOG)
    error.error_code = next(code for words, code in _CUDA_CODES.items() if words in text)
    return error


def check_gpu(operator=None):
    gpu = State.gpu()
    if (fault := gpu["faulty"].get(str(operator))) is not None:
        State.calls[operator] += 1
        if State.calls[operator] > fault.get("after", 0):
            State.sticky = fault["error"] if fault.get("sticky") else ""
            fail(cuda_error(fault["error"]))
    if operator is aten._flash_attention_forward.default and gpu["capability"][0] < 8:
        raise RuntimeError("FlashAttention only supports Ampere GPUs or newer.")
    if error := State.sticky or gpu["error"]:
        fail(cuda_error(error))
    if gpu["others"] >= gpu["memory"]:
        fail(cuda_error("CUDA error: out of memory"))


def _free(size):
    State.allocated -= size


def _allocate(host):
    if (size := host.untyped_storage().nbytes()) >= _SMALLEST_COUNTED:
        if State.allocated + size > State.gpu()["memory"] - State.gpu()["others"]:
            fail(torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes."))
        State.allocated += size
        State.peak = max(State.peak, State.allocated)
        weakref.finalize(host.untyped_storage(), _free, size)


class SimTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host, device):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            host.shape,
            strides=host.stride(),
            storage_offset=host.storage_offset(),
            dtype=host.dtype,
            device=device,
        )
        tensor.host = host
        return tensor

    def __repr__(self):
        return f"sim({self.host})"

    def __reduce_ex__(self, protocol):  # saved as map_location="cpu" would load it
        wait()
        return self.host.detach().__reduce_ex__(protocol)

    @property
    def data(self):
        return torch.Tensor.data.__get__(self)

    @data.setter
    def data(self, other):
        """torch alone would change only the wrapper, which would then claim a type that its values lack."""
        torch.Tensor.data.__set__(self, other)
        self.host = other.host

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):
        return self.host.untyped_storage()

    def data_ptr(self):
        return self.host.data_ptr()

    def __tensor_flatten__(self):
        return ["host"], self.device

    @staticmethod
    def __tensor_unflatten__(parts, device, *_):
        return SimTensor(parts["host"], device)

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


def each(function, value):
    """Over the tensors in nested lists and tuples."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([each(function, part) for part in value])
    return value


def tensors_in(value):
    found = []
    each(found.append, value)
    return found


def compute(operator, args, kwargs):
    """On the host's tensors. The device's random numbers follow from a seed and a count, as CUDA's do."""
    kernel = KERNELS.get(operator, operator)
    if torch.Tag.nondeterministic_seeded not in operator.tags:
        output = kernel(*args, **kwargs)
        return output * State.gpu()["scale"] if operator in _PRODUCTS and State.gpu()["scale"] != 1 else output
    if State.rng_is_locked:
        raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
    host_state = torch.get_rng_state()
    torch.default_generator.manual_seed(hash((State.seed, State.offset)) % 2**32)
    State.offset += 1
    try:
        return kernel(*args, **kwargs)
    finally:
        torch.set_rng_state(host_state)


def dispatch(operator, args, kwargs):
    tensors = tensors_in([args, list(kwargs.values())])
    on_device = [tensor for tensor in tensors if isinstance(tensor, SimTensor)]
    on_host = [tensor for tensor in tensors if not isinstance(tensor, SimTensor) and tensor.ndim]
    device = torch.device(kwargs.get("device") or on_device[0].device)
    if operator is aten.copy_.default:
        device = args[0].device
    if device.type == "sim" and device.index is None:
        device = torch.device("sim", State.index)
    is_copy = operator in (aten.copy_.default, aten._to_copy.default)
    if on_device and on_host and not is_copy and not (operator in _TAKE_HOST_INDICES and args[0] is on_device[0]):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operator} at {_caller()}")
    if not operator.is_view:
        check_gpu(operator)
        State.counts.operations[str(operator)] += 1
    _note_waits(operator, args, kwargs, device, on_host)

    originals = {id(tensor.host): tensor for tensor in on_device}

    def unwrap(tensor):
        return tensor.host if isinstance(tensor, SimTensor) else tensor

    args, kwargs = each(unwrap, tuple(args)), {name: each(unwrap, value) for name, value in kwargs.items()}
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    started = time.perf_counter()
    if State.capture is None or operator.is_view:
        output = compute(operator, args, kwargs)
    else:
        output = State.capture.record(operator, args, kwargs, originals)
    State.counts.kernel_seconds += time.perf_counter() - started

    def wrap(host):
        if operator._schema.is_mutable and id(host) in originals:
            original = originals[id(host)]
            if torch.Tag.inplace_view in operator.tags:
                with torch.utils._mode_utils.no_dispatch():
                    original.as_strided_(host.shape, host.stride(), host.storage_offset())
            return original
        if device.type != "sim":
            return host
        if not operator.is_view:
            _allocate(host)
        return SimTensor(host, device)

    return each(wrap, output)


def _note_waits(operator, args, kwargs, device, on_host):
    indices = args[1] if operator in _TAKE_HOST_INDICES else ()
    if (
        device.type != "sim"
        or operator in _READ_A_VALUE
        or any(i is not None and i.dtype == torch.bool for i in indices)
    ):
        wait()
    elif on_host or (operator is aten._to_copy.default and not isinstance(args[0], SimTensor)):
        State.counts.copies += 1
        non_blocking = kwargs.get("non_blocking") or (operator is aten.copy_.default and args[2:] == (True,))
        is_pinned = bool(on_host) and on_host[0].untyped_storage() in State.pinned
        if not (non_blocking and is_pinned) or State.capture is not None:
            wait()
