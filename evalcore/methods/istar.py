from typing import TYPE_CHECKING, Any

from pydantic import Field

from evalcore.config.method import Method
from evalcore.config.model_facts import ModelFacts
from evalcore.config.training import Training
from evalcore.errors import Message, SpecError

if TYPE_CHECKING:
    from torch import Tensor

    from evalcore.training.hooks import Epoch, Step


class IStar(Method):
    """Adds λ (1 − IsoScore*) of a batch's token states, without padding, to the loss (Rudman and Eickhoff 2023)."""

    title = "I-STAR"
    term_title = "I-STAR term: 1 − IsoScore*"
    reads_states = True
    supports_graphs = True
    extra_passes = 0.5

    weight: float = Field(0, title="λ")
    """λ in loss + λ (1 − IsoScore*). Above 0 raises isotropy, below 0 lowers it."""
    shrinkage: float = Field(0.2, ge=0, lt=1, title="ζ")
    """ζ, the share of the reference covariance in IsoScore*."""
    layer: int | None = Field(None, ge=1)
    """The one layer to regularise, counted from 1. By default, all layers after the embeddings are pooled."""
    reference_points: int = Field(250_000, ge=2, title="reference points")
    """How many token states the reference covariance is estimated from, before each epoch. Small data has fewer."""

    def __init__(self) -> None:
        self.reference: Any = 0.0
        self.points_used = 0

    def applies(self, training: Training, model: ModelFacts | None) -> bool:
        if self.weight and training.freeze_encoder:
            raise SpecError(Message("{istar} shapes the encoder's states, so it does nothing with {freeze_encoder}."))
        if self.weight and model and (self.layer or 0) > model.layers:
            raise SpecError(Message("it has {} layers, and {istar.layer} is {}.", model.layers, self.layer))
        return self.weight != 0

    def start_epoch(self, epoch: "Epoch") -> None:
        from evalcore.hidden_states.isotropy import RunningCovariance

        if not self.shrinkage:
            return
        running = RunningCovariance()
        for states in epoch.states():
            running.add(self._points(states))
            if running.count >= self.reference_points:
                break
        self.points_used = running.count
        found = running.value().to(epoch.device)
        # Update in place, because a CUDA graph keeps reading the tensor that it was captured with.
        self.reference = found if isinstance(self.reference, float) else self.reference.copy_(found)

    def term(self, step: "Step") -> "Tensor":
        from evalcore.hidden_states.isotropy import isoscore_star

        points = self._points(step.states)
        real = None if step.real is None else step.real.repeat(len(points) // len(step.real))
        return self.weight * step.log(1 - isoscore_star(points, self.reference, self.shrinkage, real))

    def _points(self, states: list["Tensor"]) -> "Tensor":
        import torch

        return states[self.layer] if self.layer else torch.cat(states[1:])
