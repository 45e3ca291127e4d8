"""CosReg: the mean cosine between the last layer's token states."""

from torch import Tensor

from evalcore.geometry.isotropy import cosine_sum
from evalcore.models.inputs import Tokens
from evalcore.models.network import Output
from evalcore.spec.training import CosReg
from evalcore.training.objectives.base import Objective


class CosRegObjective(Objective):
    name = "cosreg"

    def __init__(self, settings: CosReg) -> None:
        self.weight = settings.weight

    def term(self, output: Output, sequences: list[Tokens]) -> Tensor:
        points = output.states[-1]
        return cosine_sum(points) / len(points) ** 2
