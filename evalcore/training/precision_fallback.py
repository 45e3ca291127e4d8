"""Under `precision: auto`, train in fp32 a model that cannot take half precision.

No list could name those models: DeBERTa fills its mask with a number that only fp32 holds, FNet's FFT has no kernel,
Flan-T5 overflows fp16, and a user's method may do any of these. So the run itself is the trial. If it fails in half
precision, it starts over in fp32. If it fails there too, that error is the run's.
"""

import gc
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from evalcore.errors import EvalcoreError, Message, one_line
from evalcore.models.device_trials import is_usable
from evalcore.system.device_errors import is_device_fault
from evalcore.system.disk import is_disk_full
from evalcore.training.curve import LossNotFiniteError
from evalcore.training.devices import DeviceSetup, release_memory
from evalcore.training.saving import SavedState

_Result = TypeVar("_Result")
log = logging.getLogger(__name__)


def in_working_precision(
    job: Callable[[DeviceSetup], _Result], compute: DeviceSetup, is_automatic: bool, saved: SavedState
) -> _Result:
    """Run the job in the precision of `compute`, or else in fp32 if that precision was chosen automatically."""
    if compute.precision == "fp32":
        return job(compute)
    if not saved.precision_fallback:
        try:
            return job(compute)
        except Exception as error:
            if not is_automatic and "BFloat16" in str(error):
                advice = Message("The run fails in bf16. Set {precision} to auto or fp32. {}", one_line(error))
                raise EvalcoreError(advice) from error
            if not (is_automatic and _may_be_the_precision(error, compute)):
                raise
            log.exception("The run failed in %s, and starts over in fp32.", compute.precision)
            cause = "its loss overflowed." if isinstance(error, LossNotFiniteError) else one_line(error)
            saved.start_over_in_fp32(f"It failed in {compute.precision}: {cause}")
        gc.collect()
        release_memory(compute.device)
    return job(replace(compute, precision="fp32"))


def _may_be_the_precision(error: Exception, compute: DeviceSetup) -> bool:
    if isinstance(error, LossNotFiniteError):
        return compute.precision == "fp16"  # bf16 has the range of fp32, so there the training has diverged.
    has_another_cause = is_device_fault(error) or is_disk_full(error)
    # These are the errors with which torch and NumPy refuse a type.
    return isinstance(error, RuntimeError | TypeError) and not has_another_cause and is_usable(compute.device)
