"""A worker's device: check it before the first run, and tell its faults from a run's."""

import contextlib
import gc
import logging

import torch

from evalcore.errors import EvalcoreError, one_line
from evalcore.executors.channel import Parent
from evalcore.executors.worker_messages import (
    DeviceReady,
    DevicesFound,
    ExecutorMessage,
    GpuFault,
    SelfCheckStarted,
    WorkerMessage,
)
from evalcore.models.device_trials import is_usable
from evalcore.system.device_errors import (
    StickyError,
    is_broken_gpu,
    is_busy,
    is_from_a_gpu,
    is_kernel_assert,
    is_out_of_memory,
)
from evalcore.system.devices import is_gpu
from evalcore.training import discovery
from evalcore.training.acceleration.paths import requested_path
from evalcore.training.checks import self_check
from evalcore.training.devices import memory_of_others, peak_memory, prepare_device, release_memory
from evalcore.training.step import ExecutionPath

log = logging.getLogger("evalcore.worker")


class WorkerDevice:
    def __init__(self, name: str, parent: Parent[ExecutorMessage, WorkerMessage]) -> None:
        if not name:
            devices = discovery.worker_devices()
            parent.send(DevicesFound(devices, discovery.runs_per_device(devices), discovery.describe_gpus(devices)))
            name = devices[0]
            warning = discovery.unused_gpu_warning()
            if warning:
                log.warning(warning)
        self.name = name
        self._device = torch.device(name)
        self._parent = parent
        self._is_checked = False

    def get_ready(self) -> None:
        """Prepare for a run. Other precisions, and the CPU's paths, are checked when a run first asks for them."""
        if not self._is_checked and self.name != "cpu":
            self._parent.send(SelfCheckStarted())
            compute = prepare_device(self.name)
            self_check.check_device(compute)
            if is_gpu(self.name) and requested_path() != "stock":
                for graphed in (False, True):
                    self_check.path_failure(compute, ExecutionPath("packed", graphed))
            self._is_checked = True
        others, total = memory_of_others(self._device) if is_gpu(self.name) else (0, 0)
        self._parent.send(DeviceReady(total - others))

    def peak(self) -> int:
        return peak_memory(self._device) if is_gpu(self.name) else 0

    def release(self) -> None:
        gc.collect()
        with contextlib.suppress(RuntimeError):  # The GPU has failed, and this process is about to be replaced.
            release_memory(self._device)

    def fault(self, error: Exception) -> GpuFault | None:
        """Return the fault to report, if the GPU caused the error or may have."""
        if not is_gpu(self.name) or isinstance(error, EvalcoreError):
            return None
        if is_busy(error):
            return GpuFault("no room", "It is busy: another process has it in exclusive mode.")
        if is_out_of_memory(error) and is_from_a_gpu(error):
            with contextlib.suppress(RuntimeError):
                if self._is_checked:
                    others, total = memory_of_others(self._device)
                    cause = f"Other processes held {others / total:.0%} of the GPU. {one_line(error)}"
                    return GpuFault("out of memory", cause, others / total)
            return GpuFault("no room", "Other programs hold nearly all of its memory.")
        is_sticky = isinstance(error, StickyError)
        if is_broken_gpu(error) or (is_from_a_gpu(error) and not self._is_checked and not is_sticky):
            return GpuFault("broken", f"It does not work. {_first_sentence(error)}")
        # On the stock path, a kernel assert is the run's own fault, such as a token beyond the vocabulary.
        if is_sticky or not (is_kernel_assert(error) or is_usable(self._device)):
            return GpuFault("sticky error", f"A CUDA error ended its worker. {_first_sentence(error)}")
        return None


def _first_sentence(error: Exception) -> str:
    """Drop the lines of debugging advice that torch adds to a CUDA error."""
    return one_line(EvalcoreError(str(error).partition("\n")[0][:300].rstrip(".") + "."))
