"""The auxiliary language-model loss of GPT-1: each sequence's mean next-token loss, averaged over the batch."""

import numpy as np
import torch
from torch import Tensor

from evalcore.models.decoder import CausalNetwork
from evalcore.models.inputs import Inputs, Tokens
from evalcore.models.network import Network, Output
from evalcore.spec.training import AuxLM
from evalcore.training.devices import Compute
from evalcore.training.objectives.base import Objective


class AuxLMObjective(Objective):
    name = "aux_lm"

    def __init__(self, settings: AuxLM) -> None:
        self.weight = settings.weight

    def start_epoch(self, network: Network, inputs: Inputs, compute: Compute, seed: tuple[int, int]) -> None:
        assert isinstance(network, CausalNetwork)
        self._vocabulary = network.vocabulary

    def term(self, output: Output, sequences: list[Tokens]) -> Tensor:
        rows, targets, shares = [], [], []
        for start, sequence in zip(output.starts, sequences, strict=True):
            before_text = np.flatnonzero(sequence.ids[1:] < self._vocabulary.size)  # special tokens are no targets
            rows.append(start + before_text)
            targets.append(sequence.ids[before_text + 1].astype(np.int64))
            shares.append(np.full(len(before_text), 1 / max(len(before_text), 1) / len(sequences), np.float32))
        last = output.states[-1]
        places, *rest = (torch.from_numpy(np.concatenate(own)).to(last.device) for own in (rows, targets, shares))
        return self._vocabulary.loss(last.index_select(0, places), *rest)
