"""Reading the losses of many steps at once, since each reading waits until the device has done all that is queued."""

import math
import time

import torch
from torch import Tensor

from evalcore.errors import EvalcoreError

READ_STEPS, READ_SECONDS = 100, 2.0


class LossReader:
    def __init__(self) -> None:
        self._unread: dict[int, Tensor] = {}
        self._last_read, self._is_free = time.perf_counter(), False

    def add(self, step: int, losses: Tensor) -> None:
        self._unread[step], self._is_free = losses, losses.is_cpu

    @property
    def is_due(self) -> bool:
        return self._is_free or len(self._unread) >= READ_STEPS or time.perf_counter() - self._last_read > READ_SECONDS

    def read(self) -> dict[int, list[float]]:
        """By step. A loss that is not finite is an error."""
        unread, self._unread = self._unread, {}
        found = dict(zip(unread, torch.stack(list(unread.values())).tolist(), strict=True)) if unread else {}
        self._last_read = time.perf_counter()
        for step, losses in found.items():
            if not all(map(math.isfinite, losses)):
                raise EvalcoreError(f"The loss is not finite at step {step}. Try a lower learning rate.")
        return found
