"""What the training loop asks of an objective."""

import numpy as np
from torch import Tensor

from evalcore.models.batch import Batch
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

    def arrays(self, network: Network, sequences: list[Tokens], batch: Batch) -> dict[str, np.ndarray]:
        """What `term` needs in the batch. Their shapes must follow from the batch's, if that is static."""
        return {}

    def term(self, network: Network, output: Output, batch: Batch) -> Tensor:
        """The term for one batch, before its weight.

        A CUDA graph replays its kernels without calling it. So it must not read a value from the device, must leave
        out the rows that are not `output.real`, and may use only tensors that are changed in place.
        """
        raise NotImplementedError
