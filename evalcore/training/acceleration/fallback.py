"""If a fast execution path fails, resume from the last saved state with stock transformers, and record that."""

import gc
import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from evalcore.errors import EvalcoreError, one_line
from evalcore.models.device_trials import is_usable
from evalcore.system.device_errors import StickyError, is_device_fault
from evalcore.system.disk import is_disk_full
from evalcore.training.acceleration.paths import PathChoice, choose_path
from evalcore.training.devices import release_memory
from evalcore.training.saving import SavedState
from evalcore.training.step import STOCK, Workload

_Result = TypeVar("_Result")
log = logging.getLogger(__name__)


class Fallback:
    def __init__(self, saved: SavedState, device: torch.device) -> None:
        self._saved = saved
        self._device = device
        self._path = STOCK

    def choose(self, work: Workload) -> PathChoice:
        """Choose the path. Call this after loading the saved state, which remembers an earlier failure."""
        choice = PathChoice(STOCK, self._saved.fallback) if self._saved.fallback else choose_path(work)
        self._path = choice.path
        work.network.layout = choice.path.layout
        log.info("Path: %s. %s", choice.path, choice.fallback)
        return choice

    def guard(self, job: Callable[[], _Result]) -> _Result:
        try:
            return job()
        except Exception as error:
            has_another_cause = isinstance(error, EvalcoreError | OSError) or is_disk_full(error)
            if self._path == STOCK or has_another_cause or is_device_fault(error):
                raise
            log.exception("The %s path failed.", self._path)
            self._saved.note_fallback(
                f"The {self._path} path failed, so the run continued with stock. {one_line(error)}"
            )
            if not is_usable(self._device):
                raise StickyError(f"The {self._path} path failed. {one_line(error)}") from error
        gc.collect()
        release_memory(self._device)
        return job()
