"""The auxiliary language-model loss of GPT-1: each sequence's mean next-token loss, averaged over the batch."""

import numpy as np
from torch import Tensor

from evalcore.models.batch import Batch
from evalcore.models.decoder import CausalNetwork
from evalcore.models.inputs import Tokens
from evalcore.models.network import Network, Output
from evalcore.spec.training import AuxLM
from evalcore.training.objectives.base import Objective


class AuxLMObjective(Objective):
    name = "aux_lm"

    def __init__(self, settings: AuxLM) -> None:
        self.weight = settings.weight

    def arrays(self, network: Network, sequences: list[Tokens], batch: Batch) -> dict[str, np.ndarray]:
        assert isinstance(network, CausalNetwork)
        return network.vocabulary.next_tokens(sequences, batch)

    def term(self, network: Network, output: Output, batch: Batch) -> Tensor:
        assert isinstance(network, CausalNetwork)
        return network.vocabulary.loss(output.states[-1], batch)
