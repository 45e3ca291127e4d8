"""Trying code that may not work on this device."""

import logging
import time
from collections.abc import Callable

import torch
import transformers
from torch import Tensor

import evalcore
from evalcore.errors import one_line
from evalcore.system.device_cache import CRASHES, Finding
from evalcore.system.device_errors import StickyError, is_device_fault
from evalcore.system.devices import is_gpu

_MOST_CRASHES = 2
"""A process that goes once may have been cancelled."""
_SAME_CAUSE_SECONDS = 5
"""A cancel ends one worker after another, each just as its turn at the trial has come."""
log = logging.getLogger(__name__)


def require_close(what: str, found: Tensor, expected: Tensor, tolerance: float) -> None:
    """By the norm of the difference as a share of the expected one's, over all that is expected to be finite."""
    found, expected = found.cpu(), expected.cpu()
    finite = expected.isfinite()
    error, size = (found[finite] - expected[finite]).norm(), expected[finite].norm()
    if not error <= tolerance * size:
        raise ArithmeticError(f"Its {what} are off by {error / size:.2g} of their size.")


def is_usable(device: torch.device) -> bool:
    """Not after a sticky CUDA error, nor after a capture that broke off and left its locks behind."""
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


def failure_of(name: str, device: torch.device, trial: Callable[[], object]) -> str:
    """Why the trial failed, or ''. A full or broken device fails no trial: its error is raised.

    A trial that takes a GPU's process down is on record as that, and later processes leave it out.
    """
    if not is_gpu(device):
        return _attempt(name, device, trial)
    versions = [library.__version__ for library in (evalcore, torch, transformers)]
    card = torch.get_device_module(device).get_device_properties(device).name
    crashes = Finding(CRASHES, {"trial": name, "card": card, "versions": versions})
    with crashes.locked():
        count, last = crashes.read() or (0, 0)
        if count >= _MOST_CRASHES:
            log.info("%s is not used: it has crashed on this card.", name)
            return "It has crashed on this card. `evalcore doctor --train` tries it again."
        crashes.write((count if time.time() - last < _SAME_CAUSE_SECONDS else count + 1, time.time()))
        try:
            failure = _attempt(name, device, trial)
        except _CrashError as error:
            crashes.write((_MOST_CRASHES, 0))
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
