import torch

import evalcore


class SGD(evalcore.Method):
    """Trains with stochastic gradient descent and momentum, in AdamW's place."""

    momentum: float = 0.9
    nesterov: bool = False

    def optimizer(self, groups: list[dict]) -> torch.optim.Optimizer:
        return torch.optim.SGD(groups, momentum=self.momentum, nesterov=self.nesterov)
