"""Keeping the best epoch's weights."""

import math
from typing import Any

from torch import nn


class BestEpoch:
    def __init__(self, last: int) -> None:
        self.epoch, self.score = last, -math.inf
        self.weights: dict[str, Any] = {}

    def offer(self, epoch: int, score: float, network: nn.Module) -> None:
        if score > self.score:
            self.epoch, self.score = epoch, score
            self.weights = {name: tensor.cpu().clone() for name, tensor in network.state_dict().items()}

    def state_dict(self) -> dict[str, Any]:
        return vars(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
