"""Try code that may not work on this device, and remember if it crashed the process."""

import logging
import time
from collections.abc import Callable

import torch
import transformers
from torch import Tensor

import evalcore
from evalcore.errors import one_line
from evalcore.system.device_cache import CRASHES, DeviceCacheEntry
from evalcore.system.device_errors import StickyError, is_device_fault
from evalcore.system.devices import is_gpu

_MAX_CRASHES = 2
"""A process that died once may just have been cancelled."""
_SAME_CAUSE_SECONDS = 5
"""Deaths this close together count as one. A cancel kills workers in turn, each just as it gets the trial's lock."""
log = logging.getLogger(__name__)


def require_close(what: str, found: Tensor, expected: Tensor, tolerance: float) -> None:
    """Raise unless the norm of the difference is within `tolerance` of the expected norm.

    Infinite values are skipped.
    """
    found = found.cpu()
    expected = expected.cpu()
    finite = expected.isfinite()
    error = (found[finite] - expected[finite]).norm()
    size = expected[finite].norm()
    if not error <= tolerance * size:
        raise ArithmeticError(f"Its {what} are off by {error / size:.2g} of their size.")


def is_usable(device: torch.device) -> bool:
    """Return whether the process can still use the device. A sticky CUDA error or an aborted capture breaks it."""
    if not is_gpu(device):
        return True
    try:
        gpu = torch.get_device_module(device)
        rng_state = gpu.get_rng_state(device)
        torch.rand(1, device=device).item()
        gpu.set_rng_state(rng_state, device)
        gpu.empty_cache()
    except RuntimeError:
        return False
    return True


def run_trial(name: str, device: torch.device, trial: Callable[[], object]) -> str:
    """Run a trial, and return why it failed, or ''. Errors of a full or broken device are raised instead.

    On a GPU, a crash is recorded before the trial starts and erased after it. So a trial that kills the process stays
    on record, and later processes skip it.
    """
    if not is_gpu(device):
        return _attempt(name, device, trial)
    versions = [library.__version__ for library in (evalcore, torch, transformers)]
    gpu_name = torch.get_device_module(device).get_device_properties(device).name
    crashes = DeviceCacheEntry(CRASHES, {"trial": name, "gpu": gpu_name, "versions": versions})
    with crashes.locked():
        count, last = crashes.read() or (0, 0)
        if count >= _MAX_CRASHES:
            log.info("%s is not used: it has crashed on this GPU.", name)
            return "It has crashed on this GPU. `evalcore doctor --train` tries it again."
        crashes.write((count if time.time() - last < _SAME_CAUSE_SECONDS else count + 1, time.time()))
        try:
            failure = _attempt(name, device, trial)
        except _CrashError as error:
            crashes.write((_MAX_CRASHES, 0))
            raise StickyError(f"{name} crashed on its trial, and is not used again.") from error.__cause__
        except BaseException:
            crashes.write((count, last))
            raise
        crashes.write((0, 0))
    return failure


class _CrashError(Exception):
    pass


def _attempt(name: str, device: torch.device, trial: Callable[[], object]) -> str:
    try:
        trial()
    except Exception as error:
        if is_device_fault(error):
            raise
        if not is_usable(device):
            raise _CrashError from error
        cause = str(error) if type(error) is ArithmeticError else one_line(error)
        log.info("%s is not used. %s", name, cause)
        return cause
    return ""
