"""Check that a layout gives the stock model's outputs and gradients. A model may use it only after that."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from evalcore.models.batch import Layout
from evalcore.models.collation import StaticShape
from evalcore.models.device_trials import require_close
from evalcore.models.inputs import Tokens
from evalcore.models.network import Network, Output

STATES_TOLERANCE = 1e-4
"""A relative tolerance. Rounding stays far below it, and a wrong mask or position goes far above."""
LOGITS_TOLERANCE = 1e-2
"""Also used for gradients. It is loose, because the head differs between seeds and the choice of path must not."""
_SHORT = 11
_SMALL_PARAMETER = 50_000
"""Only gradients of small parameters are compared. Biases and norms cover every layer, and cost no memory."""


def check_equivalence(network: Network, layout: Layout, is_static: bool, max_length: int, trains: bool) -> None:
    """Raise unless the layout matches stock on random sequences, one of which has the run's maximum length."""
    before = network.layout
    was_training = network.training
    for module in network.modules():
        module.training = isinstance(module, nn.RNNBase)  # cuDNN has no gradient for an LSTM in eval mode.
    try:
        # With NaN in the trimmed positions, a head that reads any of them gives NaN, however small its weight.
        network.unread = math.nan
        longest = max_length - 1 if is_static else max_length  # A static shape also pads the longest sequence.
        with torch.no_grad():
            expected = _forward(network, "stock", False, longest, with_states=True)
            found = _forward(network, layout, is_static, longest, with_states=True)
            # Nothing is trimmed while all states are requested, so run again without them.
            logits = (
                _forward(network, layout, is_static, longest, False).logits if layout == "trimmed" else found.logits
            )
        if layout == "trimmed" and logits.isnan().any():
            raise ArithmeticError("The head reads more than one token.")
        for pair in zip(found.states, expected.states, strict=False):
            require_close("states", *pair, STATES_TOLERANCE)
        require_close("logits", logits, expected.logits, LOGITS_TOLERANCE)
        network.unread = None
        if trains:
            length = min(_SHORT, longest)
            gradients = _gradient(network, layout, is_static, length), _gradient(network, "stock", False, length)
            require_close("gradients", *gradients, LOGITS_TOLERANCE)
    finally:
        network.layout = before
        network.unread = None
        network.train(was_training)


def _forward(network: Network, layout: Layout, is_static: bool, longest: int, with_states: bool) -> Output:
    """Run the network. Return the states in the order of the sequences, without filler or extra padding."""
    random = np.random.RandomState(0)
    vocabulary = network.tokenizer.vocab_size
    count = network.sequences_per_item
    lengths = [*[min(5, longest)] * (2 * count - 1), longest, *[min(7, longest)] * count]
    sequences = [Tokens(random.randint(vocabulary // 2, vocabulary, length), scored=3) for length in lengths]
    network.layout = layout
    batch = network.batch(sequences, StaticShape(longest + 1, sum(lengths) + longest + 3) if is_static else None)
    output = network(batch, with_states)
    rows = np.concatenate([start + np.arange(length) for start, length in zip(batch.starts, lengths, strict=True)])
    logits = output.logits[:, :longest] if output.logits.ndim == 3 else output.logits
    return Output(logits, [layer[torch.from_numpy(rows)] for layer in output.states], None)


def _gradient(network: Network, layout: Layout, is_static: bool, longest: int) -> Tensor:
    parameters = [
        parameter
        for parameter in network.parameters()
        if parameter.requires_grad and parameter.numel() <= _SMALL_PARAMETER
    ]
    if not parameters:
        return torch.zeros(1)
    with torch.enable_grad():
        logits = _forward(network, layout, is_static, longest, with_states=False).logits.cpu()
        weights = torch.from_numpy(np.random.RandomState(1).standard_normal(logits.shape)).float()
        total = (logits * weights)[logits != -torch.inf].sum()
    return torch.cat(
        [gradient.flatten() for gradient in torch.autograd.grad(total, parameters, materialize_grads=True)]
    )
