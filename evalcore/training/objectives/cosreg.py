"""CosReg: the mean cosine between the last layer's token states."""

from torch import Tensor

from evalcore.geometry.isotropy import cosine_sum
from evalcore.models.batch import Batch
from evalcore.models.network import Network, Output
from evalcore.spec.training import CosReg
from evalcore.training.objectives.base import Objective


class CosRegObjective(Objective):
    name = "cosreg"

    def __init__(self, settings: CosReg) -> None:
        self.weight = settings.weight

    def term(self, network: Network, output: Output, batch: Batch) -> Tensor:
        count = batch.rows if output.real is None else output.real.sum()
        return cosine_sum(output.states[-1], output.real) / count**2
