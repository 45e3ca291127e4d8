from typing import TYPE_CHECKING

from pydantic import Field

from evalcore.config.method import Method
from evalcore.config.model_facts import ModelFacts
from evalcore.config.training import Training
from evalcore.errors import Message, SpecError

if TYPE_CHECKING:
    from torch import Tensor

    from evalcore.training.hooks import Step


class CosReg(Method):
    """Adds λ times the mean cosine between the last layer's token states to the loss."""

    term_title = "CosReg term: mean cosine"
    reads_states = True
    supports_graphs = True

    weight: float = Field(0, title="λ")
    """The weight of the mean cosine between the last layer's token states."""

    def applies(self, training: Training, model: ModelFacts | None) -> bool:
        if self.weight and training.freeze_encoder:
            raise SpecError(Message("{cosreg} shapes the encoder's states, so it does nothing with {freeze_encoder}."))
        return self.weight != 0

    def term(self, step: "Step") -> "Tensor":
        from evalcore.hidden_states.isotropy import cosine_sum

        count = len(step.states[-1]) if step.real is None else step.real.sum()
        return self.weight * step.log(cosine_sum(step.states[-1], step.real) / count**2)
