"""An exponential moving average of the weights, as in Kingma and Ba 2015, arXiv:1412.6980, section 7.2."""

from collections.abc import Iterator

import torch

import evalcore


class EMA(evalcore.Method):
    """Scores use a moving average of the weights, which starts at 0 and is corrected for that. Training does not."""

    decay: float = 0.999

    def edit(self, model: torch.nn.Module) -> None:
        self.weights = [tensor for tensor in model.parameters() if tensor.requires_grad]
        self.averages = [torch.zeros_like(tensor) for tensor in self.weights]
        self.steps = 0

    def after_step(self, step: "evalcore.Position") -> None:
        self.steps = step.number
        for average, tensor in zip(self.averages, self.weights, strict=True):
            average.lerp_(tensor.detach(), 1 - self.decay)

    def around_scoring(self) -> Iterator[None]:
        trained = [tensor.detach().clone() for tensor in self.weights]
        for tensor, average in zip(self.weights, self.averages, strict=True):
            tensor.data.copy_(average / (1 - self.decay**self.steps))
        yield
        for tensor, value in zip(self.weights, trained, strict=True):
            tensor.data.copy_(value)
