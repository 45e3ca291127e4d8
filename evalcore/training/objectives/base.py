"""What the training loop asks of an objective."""

from torch import Tensor

from evalcore.models.inputs import Inputs, Tokens
from evalcore.models.network import Network, Output
from evalcore.training.devices import Compute


class Objective:
    """A term added to the task's loss."""

    name: str
    weight: float

    def start_epoch(self, network: Network, inputs: Inputs, compute: Compute, seed: tuple[int, int]) -> None:
        """Must not draw from torch's random numbers: they belong to dropout."""

    def state_dict(self) -> dict[str, Tensor]:
        """What `start_epoch` worked out from the weights of that moment, for a run that resumes within an epoch."""
        return {}

    def term(self, output: Output, sequences: list[Tokens]) -> Tensor:
        """The term for one batch, before its weight."""
        raise NotImplementedError
