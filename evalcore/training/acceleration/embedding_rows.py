"""Train only the embeddings of the tokens that occur in the training rows.

Any other token's gradient is always 0, so AdamW only decays it. Leaving those rows out of the gradient, the clipping
and the optimizer gives the same weights. On a CPU it saves up to half of a small model's step.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from evalcore.models.inputs import Inputs
from evalcore.models.network import Network


def _occurring(embedding: nn.Embedding, inputs: Inputs, padding: int) -> np.ndarray:
    """Return a [vocabulary] mask of the tokens that occur in the inputs."""
    occurs = np.zeros(embedding.num_embeddings, bool)
    occurs[[padding, embedding.padding_idx or 0]] = True
    for index in range(len(inputs)):
        for sequence in inputs.item(index):
            occurs[sequence.ids] = True
    return occurs


def resize_saved_moments(
    saved: dict[str, Any], optimizer: torch.optim.Optimizer, network: Network, inputs: Inputs
) -> None:
    """Resize AdamW's saved state when a run resumes on a device or path that trains other embedding rows."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for index, moments in saved["state"].items():
        shape = parameters[index].shape
        if type(optimizer) is torch.optim.AdamW and moments["exp_avg"].shape != shape:
            occurs = torch.from_numpy(_occurring(network.model.get_input_embeddings(), inputs, network.padding_id))
            for name in ("exp_avg", "exp_avg_sq"):
                if shape[0] == len(occurs):
                    moments[name] = moments[name].new_zeros(shape).index_put_((occurs,), moments[name])
                else:
                    moments[name] = moments[name][occurs]


class EmbeddingRows:
    def __init__(self, embedding: nn.Embedding, inputs: Inputs, padding: int) -> None:
        self._embedding = embedding
        occurs = _occurring(embedding, inputs, padding)
        self._tokens = torch.from_numpy(np.flatnonzero(occurs))
        self._places = torch.from_numpy(np.where(occurs, occurs.cumsum() - 1, -1))
        self._padding = None if embedding.padding_idx is None else int(self._places[embedding.padding_idx])
        self.whole = embedding.weight
        self.rows = nn.Parameter(embedding.weight.detach()[self._tokens])

    @classmethod
    def of(cls, network: Network, inputs: Inputs) -> "EmbeddingRows | None":
        """Return None unless the embeddings are a plain look-up table that is trained on a CPU."""
        embedding = network.model.get_input_embeddings()
        is_plain = type(embedding) is nn.Embedding and embedding.max_norm is None and not embedding.scale_grad_by_freq
        if not (is_plain and embedding.weight.requires_grad and network.device.type == "cpu"):
            return None
        if (
            sum(getattr(module, "weight", None) is embedding.weight for module in network.model.base_model.modules())
            > 1
        ):
            return None  # An encoder-decoder's two stacks each have their own module for the table.
        return cls(embedding, inputs, network.padding_id)

    def _look_up(self, ids: Tensor) -> Tensor:
        return functional.embedding(self._places[ids], self.rows, self._padding)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._embedding.forward = self._look_up  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            del self._embedding.forward
        assert self.whole.grad is None, "The model uses its embeddings as more than a look-up table."

    @torch.no_grad()
    def write_back(self, optimizer: torch.optim.Optimizer) -> None:
        """Copy the trained rows back after an optimizer step, and decay the other rows as AdamW would have."""
        (group,) = (group for group in optimizer.param_groups if any(p is self.rows for p in group["params"]))
        decay = group["lr"] * group["weight_decay"]
        if decay:
            self.whole.mul_(1 - decay)
        self.whole.index_copy_(0, self._tokens, self.rows)
