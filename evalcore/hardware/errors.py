"""Whose fault an error on a device is. torch has one class for most of them, so they are told apart by their words."""

import re

from evalcore.errors import causes

_NO_MEMORY = re.compile(
    "out of memory|can(no|')t allocate memory|not enough memory|bad_alloc|_ALLOC_FAILED", re.IGNORECASE
)
_BUSY = re.compile("busy or unavailable", re.IGNORECASE)
_BROKEN = re.compile(
    "ECC error|uncorrectable NVLink|no CUDA-capable device|No CUDA GPUs are available|invalid device ordinal"
    "|CUDA (error: )?unknown error|CUDA error: (initialization error|system )|NVIDIA driver|CUDA driver",
    re.IGNORECASE,
)
_FROM_A_GPU = re.compile("CUDA|CUBLAS|CUDNN|CUSOLVER|HIP ")


class BrokenCardError(Exception):
    """The card cannot train, whatever the run."""


class StickyError(Exception):
    """After it this process cannot use the device any more, though a new one may."""


def _says(error: BaseException, words: re.Pattern[str]) -> bool:
    return any(words.search(str(cause)) for cause in causes(error))


def is_out_of_memory(error: BaseException) -> bool:
    return any(isinstance(cause, MemoryError) for cause in causes(error)) or _says(error, _NO_MEMORY)


def is_from_a_gpu(error: BaseException) -> bool:
    return _says(error, _FROM_A_GPU)


def is_busy(error: BaseException) -> bool:
    """A card in exclusive mode serves one process."""
    return _says(error, _BUSY)


def is_broken_card(error: BaseException) -> bool:
    return isinstance(error, BrokenCardError) or _says(error, _BROKEN)


def is_device_fault(error: BaseException) -> bool:
    """Such an error says nothing about the code that met it."""
    return is_out_of_memory(error) or is_busy(error) or is_broken_card(error) or isinstance(error, StickyError)
