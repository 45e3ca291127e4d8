"""A worker's device: checking it before the first run, and telling its faults from a run's."""

import contextlib
import gc
import logging
from typing import Any

import torch

from evalcore.errors import EvalcoreError, one_line
from evalcore.hardware import is_gpu
from evalcore.hardware.errors import StickyError, is_broken_card, is_busy, is_from_a_gpu, is_out_of_memory
from evalcore.jobs.channel import Parent
from evalcore.models.trials import is_usable
from evalcore.training import discovery, self_check
from evalcore.training.devices import memory_of_others, peak_memory, prepare, release_memory
from evalcore.training.paths import wished_path
from evalcore.training.step import ExecutionPath

log = logging.getLogger("evalcore.worker")


class WorkerDevice:
    def __init__(self, name: str, parent: Parent) -> None:
        if not name:
            devices = discovery.worker_devices()
            found = {"devices": devices, "lanes": discovery.lanes(devices), "cards": discovery.cards(devices)}
            parent.send("devices", found)
            name = devices[0]
            if warning := discovery.unused_gpu_warning():
                log.warning(warning)
        self.name, self._device, self._parent, self._is_checked = name, torch.device(name), parent, False

    def get_ready(self) -> None:
        """Before each run. Another precision, and the CPU's paths, are checked when a run first asks for them."""
        if not self._is_checked and self.name != "cpu":
            self._parent.send("checking", None)
            self_check.check_device(compute := prepare(self.name))
            if is_gpu(self.name) and wished_path() != "stock":
                for graphed in (False, True):
                    self_check.failure(compute, ExecutionPath("packed", graphed))
            self._is_checked = True
        others, total = memory_of_others(self._device) if is_gpu(self.name) else (0, 0)
        self._parent.send("ready", total - others)

    def peak(self) -> int:
        return peak_memory(self._device) if is_gpu(self.name) else 0

    def release(self) -> None:
        gc.collect()
        with contextlib.suppress(RuntimeError):  # the card has failed, and this process is about to be replaced
            release_memory(self._device)

    def fault(self, error: Exception) -> dict[str, Any] | None:
        """The message to send, if the error is the card's doing or may be."""
        if not is_gpu(self.name) or isinstance(error, EvalcoreError):
            return None
        set_aside = {"kind": "card fault", "retire": True}
        if is_busy(error):
            return set_aside | {"value": "It is busy: another process has it in exclusive mode.", "no_room": True}
        if is_out_of_memory(error) and is_from_a_gpu(error):
            with contextlib.suppress(RuntimeError):
                if self._is_checked:
                    others, total = memory_of_others(self._device)
                    cause = f"Other processes held {others / total:.0%} of the card. {one_line(error)}"
                    # A new process, since a capture that ran out of memory leaves this one in doubt.
                    return {"kind": "out of memory", "value": cause, "others": others / total, "retire": True}
            return set_aside | {"value": "Other programs hold nearly all of its memory.", "no_room": True}
        is_sticky = isinstance(error, StickyError)
        if is_broken_card(error) or (is_from_a_gpu(error) and not self._is_checked and not is_sticky):
            return set_aside | {"value": f"It does not work. {_first_sentence(error)}"}
        # On the stock path, an assert in a kernel is the run's own doing, such as a token beyond the vocabulary.
        if is_sticky or not ("device-side assert" in str(error) or is_usable(self._device)):
            cause = f"A CUDA error ended its worker. {_first_sentence(error)}"
            return {"kind": "lost", "value": cause, "sticky": True, "retire": True}
        return None


def _first_sentence(error: Exception) -> str:
    """torch follows a CUDA error with lines of advice on debugging."""
    return one_line(EvalcoreError(str(error).partition("\n")[0][:300].rstrip(".") + "."))
