"""Tell a device's faults from a run's own errors.

A failed CUDA call raises `torch.AcceleratorError`, which carries CUDA's error code. Some failures have neither a class
nor a code: those of torch's CPU allocator, of cuBLAS and cuDNN, and of starting CUDA. Only those are matched by text.
"""

import errno
import sys

from evalcore.errors import EvalcoreError, cause_chain

# The values of `cudaError_t`, from the CUDA runtime API.
_CUDA_OUT_OF_MEMORY = 2
_CUDA_DEVICES_UNAVAILABLE = 46
_CUDA_ASSERT = 710
_CUDA_BROKEN_GPU = {
    3,  # initialization error
    35,  # insufficient driver
    100,  # no device
    101,  # invalid device
    214,  # uncorrectable ECC error
    220,  # uncorrectable NVLink error
    802,  # system not ready
    803,  # system driver mismatch
    999,  # unknown
}
_ALLOCATION_FAILURES = ("can't allocate memory", "not enough memory", "bad_alloc", "_ALLOC_FAILED", "out of memory")
_CUDA_START_FAILURES = (
    "No CUDA GPUs are available",
    "NVIDIA driver",
    "CUDA driver initialization failed",
    "CUDA unknown error",
)
_GPU_LIBRARIES = ("CUDA", "CUBLAS", "CUDNN", "CUSOLVER", "HIP ")


class BrokenGpuError(Exception):
    """The GPU cannot train any run."""


class NoGpuError(EvalcoreError):
    """A GPU was asked for, and torch finds none."""


class StickyError(Exception):
    """This process can no longer use the GPU, but a new process may."""


def _runtime_errors(error: BaseException) -> list[RuntimeError]:
    return [cause for cause in cause_chain(error) if isinstance(cause, RuntimeError)]


def _cuda_code(error: RuntimeError) -> int | None:
    return getattr(error, "error_code", None)


def _cuda_codes(error: BaseException) -> set[int | None]:
    return {_cuda_code(cause) for cause in _runtime_errors(error)} - {None}


def _torch_says(error: BaseException, phrases: tuple[str, ...]) -> bool:
    """Look for the phrases in the errors that have no code.

    Only the first line counts. The rest is general advice and the driver's log, which may be about other calls.
    """
    first_lines = [str(cause).partition("\n")[0] for cause in _runtime_errors(error) if _cuda_code(cause) is None]
    return any(phrase in line for line in first_lines for phrase in phrases)


def is_out_of_memory(error: BaseException) -> bool:
    # Without torch in this process, none of its errors can occur.
    classes = (MemoryError, getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError))
    for cause in cause_chain(error):
        if isinstance(cause, classes) or (isinstance(cause, OSError) and cause.errno == errno.ENOMEM):
            return True
    return _CUDA_OUT_OF_MEMORY in _cuda_codes(error) or _torch_says(error, _ALLOCATION_FAILURES)


def is_from_a_gpu(error: BaseException) -> bool:
    return bool(_cuda_codes(error)) or _torch_says(error, _GPU_LIBRARIES)


def is_busy(error: BaseException) -> bool:
    """Return whether another process holds the GPU in exclusive mode."""
    return _CUDA_DEVICES_UNAVAILABLE in _cuda_codes(error)


def is_kernel_assert(error: BaseException) -> bool:
    return _CUDA_ASSERT in _cuda_codes(error)


def is_broken_gpu(error: BaseException) -> bool:
    if isinstance(error, BrokenGpuError) or _cuda_codes(error) & _CUDA_BROKEN_GPU:
        return True
    return _torch_says(error, _CUDA_START_FAILURES)


def is_device_fault(error: BaseException) -> bool:
    """Return whether the device is to blame. Such an error says nothing about the code that hit it."""
    return is_out_of_memory(error) or is_busy(error) or is_broken_gpu(error) or isinstance(error, StickyError)
