"""A model takes another layout only once that has given the stock model's outputs and gradients."""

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
"""Relative. Rounding stays far below it, and a wrong mask or position goes far above."""
LOGITS_TOLERANCE = 1e-2
"""Also for gradients. Loose, because a head differs from seed to seed, and the choice of path must not."""
_SHORT = 11
_SMALL_PARAMETER = 50_000
"""Biases and norms see every layer's gradient, at no cost in memory."""


def prove(network: Network, layout: Layout, is_static: bool, max_length: int, trains: bool) -> None:
    """Raises unless it is equal on made-up sequences, one of them as long as any that the run will see."""
    before, was_training = network.layout, network.training
    for module in network.modules():
        module.training = isinstance(module, nn.RNNBase)  # cuDNN has no gradient for an LSTM in eval mode
    try:
        # NaN, so that a head that reads any other token gives itself away, however slightly.
        network.unread = math.nan
        longest = max_length - 1 if is_static else max_length  # a static shape also pads the longest sequence
        with torch.no_grad():
            expected = _forward(network, "stock", False, longest, with_states=True)
            found = _forward(network, layout, is_static, longest, with_states=True)
            # It does not trim while every state is asked for.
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
        network.layout, network.unread = before, None
        network.train(was_training)


def _forward(network: Network, layout: Layout, is_static: bool, longest: int, with_states: bool) -> Output:
    """With the states in the order of the sequences, and nothing of a static shape's filler and further padding."""
    random, vocabulary, count = np.random.RandomState(0), network.tokenizer.vocab_size, network.sequences_per_item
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
