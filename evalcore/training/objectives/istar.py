"""I-STAR (Rudman et al. 2023): 1 − IsoScore* of a batch's token states. Padding is never a point."""

import numpy as np
import torch
from torch import Tensor

from evalcore.geometry.isotropy import RunningCovariance, isoscore_star
from evalcore.models.batch import Batch
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network, Output
from evalcore.spec.training import IStar
from evalcore.training.batches import evaluating
from evalcore.training.devices import Compute
from evalcore.training.objectives.base import Objective

_REFERENCE_BATCH = 16


class IStarObjective(Objective):
    name = "istar"

    def __init__(self, settings: IStar) -> None:
        self.settings, self.weight = settings, settings.weight
        self.reference = torch.zeros(())

    def start_epoch(self, network: Network, inputs: Inputs, compute: Compute, seed: tuple[int, int]) -> None:
        if not self.settings.shrinkage:
            return
        order = np.random.RandomState([*seed, 1]).permutation(len(inputs))
        running, size = RunningCovariance(), compute.fitting(_REFERENCE_BATCH)
        with evaluating(network), compute.autocast():
            for batch in np.split(order, range(_REFERENCE_BATCH, len(order), _REFERENCE_BATCH)):
                for piece in np.split(batch, range(size, len(batch), size)):
                    running.add(self._points(network(network.batch(inputs.sequences(piece)), with_states=True)))
                if running.count >= self.settings.reference_points:
                    break
        if not self.reference.ndim:
            self.reference = torch.empty_like(running.value(), device=compute.device)
        self.reference.copy_(running.value())

    def state_dict(self) -> dict[str, Tensor]:
        return {"reference": self.reference}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.reference.copy_(state["reference"])

    def term(self, network: Network, output: Output, batch: Batch) -> Tensor:
        points = self._points(output)
        real = None if output.real is None else output.real.repeat(len(points) // batch.rows)
        return 1 - isoscore_star(points, self.reference, self.settings.shrinkage, real)

    def _points(self, output: Output) -> Tensor:
        return output.states[self.settings.layer] if self.settings.layer else torch.cat(output.states[1:])
