"""The precision in which a launch's checks hold a run's frozen weights."""

from collections.abc import Callable

import torch

from evalcore.runs.spec import RunSpec
from evalcore.training.devices import DeviceSetup
from evalcore.training.precision_fallback import in_working_precision
from evalcore.training.saving import SavedState

MAX_LOADED_PARAMETERS = 10**9
"""A larger model is loaded on the machine that launches only to try a user's method."""


def check_in_least_memory(spec: RunSpec, check: Callable[[str], None]) -> None:
    """Call `check` with the precision for the frozen weights: bf16, if the run may take half precision on some device.

    A check computes in fp32 in any case. It runs on the CPU, and often on a login node that others share.
    """
    settings = spec.training
    is_automatic = settings.precision == "auto"
    is_half = settings.may_take_half_precision and spec.has_frozen_base
    compute = DeviceSetup(torch.device("cpu"), "bf16" if is_half else "fp32")
    in_working_precision(lambda working: check(working.precision), compute, is_automatic, SavedState(None))
