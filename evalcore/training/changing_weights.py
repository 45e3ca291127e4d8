"""The weights that training can change. A saved state or a best epoch needs no others."""

from torch import Tensor

from evalcore.models.network import Network


class ChangingWeights:
    """All of a network's weights, or only the adapter and the head if the rest are frozen for the whole run."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def state_dict(self) -> dict[str, Tensor]:
        network = self._network
        weights = network.state_dict()
        if not network.has_frozen_base:
            return weights
        trained = {name for name, parameter in network.named_parameters() if parameter.requires_grad}
        buffers = {name for name, _ in network.named_buffers()}
        return {name: tensor for name, tensor in weights.items() if name in trained or name in buffers}

    def load_state_dict(self, weights: dict[str, Tensor]) -> None:
        self._network.load_state_dict(weights, strict=not self._network.has_frozen_base)

    def copy_on_host(self) -> dict[str, Tensor]:
        return {name: tensor.to("cpu", copy=True) for name, tensor in self.state_dict().items()}
