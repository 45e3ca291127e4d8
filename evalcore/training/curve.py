"""A run's loss curve, downsampled so that it can be sent while it grows."""

import math
import time
from typing import Any

import torch
from torch import Tensor

from evalcore.errors import EvalcoreError
from evalcore.training.loop import FinishedStep

POINTS = 120


class LossNotFiniteError(EvalcoreError):
    pass


class Curve:
    def __init__(self) -> None:
        self.points: list[dict[str, float]] = []
        self._reader = LossReader()
        self._unread: list[FinishedStep] = []
        self._values: list[list[float]] = []

    def add(self, step: FinishedStep) -> None:
        """Add a step. A point is the mean of the steps since the last. A loss that is not finite fails the run."""
        self._reader.add(step.number, step.losses)
        self._unread.append(step)
        if step.ends_epoch or self._reader.is_due:
            self._read()

    def state_dict(self) -> dict[str, Any]:
        self._read()
        return {"points": self.points, "values": self._values}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.points = state["points"]
        self._values = state["values"]

    def _read(self) -> None:
        steps = self._unread
        self._unread = []
        for step, losses in zip(steps, self._reader.read().values(), strict=True):
            self._values.append(losses)
            if step.number % max(math.ceil(step.total / POINTS), 1) == 0 or step.number == step.total:
                means = dict(zip(step.names, torch.tensor(self._values).mean(dim=0).tolist(), strict=True))
                self.points.append({"step": step.number, "epoch": step.epoch, **means})
                self._values = []


READ_STEPS = 100
READ_SECONDS = 2.0


class LossReader:
    def __init__(self) -> None:
        self._unread: dict[int, Tensor] = {}
        self._last_read = time.perf_counter()
        self._is_free = False

    def add(self, step: int, losses: Tensor) -> None:
        self._unread[step] = losses
        self._is_free = losses.is_cpu

    @property
    def is_due(self) -> bool:
        return self._is_free or len(self._unread) >= READ_STEPS or time.perf_counter() - self._last_read > READ_SECONDS

    def read(self) -> dict[int, list[float]]:
        """Copy the pending losses to the host, and return them by step. Raise if one is not finite."""
        unread = self._unread
        self._unread = {}
        found = dict(zip(unread, torch.stack(list(unread.values())).tolist(), strict=True)) if unread else {}
        self._last_read = time.perf_counter()
        for step, losses in found.items():
            if not all(map(math.isfinite, losses)):
                raise LossNotFiniteError(f"The loss is not finite at step {step}. Try a lower learning rate.")
        return found
