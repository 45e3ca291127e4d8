from typing import TYPE_CHECKING

from pydantic import Field

from evalcore.config.method import Method
from evalcore.config.model_facts import ModelFacts
from evalcore.config.training import Training

if TYPE_CHECKING:
    from torch import Tensor

    from evalcore.training.hooks import Step


class AuxiliaryLM(Method):
    """Adds λ times a decoder's next-token loss on the task's own text to the loss (Radford et al. 2018)."""

    title = "Auxiliary LM"
    term_title = "Language-model loss"
    needs_language_model = True
    supports_graphs = True
    supports_micro_batches = True

    weight: float = Field(0.5, ge=0, title="λ")
    """The weight of a decoder's language-model loss on the task's own text. Encoders have no such loss, and ignore it.
    """

    def applies(self, training: Training, model: ModelFacts | None) -> bool:
        return self.weight != 0 and not training.freeze_encoder and (model is None or model.causal)

    def term(self, step: "Step") -> "Tensor":
        return self.weight * step.log(step.language_model_loss())
