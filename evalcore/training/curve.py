"""A run's loss curve, thinned to a size that can be sent while it grows."""

import math
from typing import Any

import torch

from evalcore.errors import EvalcoreError
from evalcore.training.loop import Step

POINTS = 120
_LONGEST_UNCHECKED = 50


class Curve:
    def __init__(self) -> None:
        self.points: list[dict[str, float]] = []
        self._unchecked: list[Step] = []
        self._values: list[list[float]] = []

    def add(self, step: Step) -> None:
        """Each point is the mean over the steps since the last. A loss that is not finite fails the run."""
        self._unchecked.append(step)
        ends_point = step.number % max(math.ceil(step.total / POINTS), 1) == 0 or step.number == step.total
        if ends_point or step.ends_epoch or len(self._unchecked) == _LONGEST_UNCHECKED:
            self._check()
        if ends_point:
            means = torch.tensor(self._values).mean(dim=0).tolist()
            self.points.append({"step": step.number, "epoch": step.epoch, **dict(zip(step.losses, means, strict=True))})
            self._values = []

    def state_dict(self) -> dict[str, Any]:
        if self._unchecked:
            self._check()
        return {"points": self.points, "values": self._values}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.points, self._values = state["points"], state["values"]

    def _check(self) -> None:
        values = torch.stack([torch.stack(list(step.losses.values())) for step in self._unchecked]).tolist()
        for step, losses in zip(self._unchecked, values, strict=True):
            if not all(map(math.isfinite, losses)):
                raise EvalcoreError(f"The loss is not finite at step {step.number}. Try a lower learning rate.")
        self._values += values
        self._unchecked = []
