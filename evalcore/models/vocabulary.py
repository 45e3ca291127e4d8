"""Next-token log-probabilities, computed in chunks so that no whole [tokens, vocabulary] matrix is in memory."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evalcore.errors import EvalcoreError, Message
from evalcore.models.batch import Batch
from evalcore.models.inputs import Tokens
from evalcore.models.packed.selection import Selection, selection_arrays
from evalcore.system.devices import is_gpu

CHUNK_LOGITS = 2**24


class Vocabulary:
    """A causal model's output layer, over its first `size` tokens."""

    def __init__(self, model: Any, size: int) -> None:
        self._model = model
        self.size = size

    @property
    def _chunk(self) -> int:
        """Return the rows per chunk.

        A GPU takes larger chunks, since each one writes a gradient for the whole layer.
        """
        return max(CHUNK_LOGITS * (4 if is_gpu(self._model.device) else 1) // self.size, 1)

    def _weights(self) -> list[Tensor]:
        head = self._model.get_output_embeddings()
        return [weight[: self.size] for weight in (head.weight, head.bias) if weight is not None]

    def _logits(self, states: Tensor, weights: list[Tensor]) -> Tensor:
        config = self._model.config
        if not torch.is_autocast_enabled(states.device.type):
            weights = [weight.float() for weight in weights]  # They may be frozen in half precision.
        logits = functional.linear(states, *weights).float()
        scale = (getattr(config, "logit_scale", None) or 1) / getattr(config, "logits_scaling", 1)
        if scale != 1:
            logits = logits * scale
        cap = getattr(config, "final_logit_softcapping", None)
        return torch.tanh(logits / cap) * cap if cap else logits

    def _losses(self, states: Tensor, targets: Tensor, weights: list[Tensor]) -> Tensor:
        return functional.cross_entropy(self._logits(states, weights), targets, reduction="none")

    def check(self) -> None:
        """Refuse a model whose logits are not a plain projection of its states."""
        ids = torch.arange(self.size // 2, self.size // 2 + 3, device=self._model.device)[None]
        with torch.no_grad():
            expected = self._model.eval()(input_ids=ids).logits[0, :, : self.size]
            states = self._model.base_model(input_ids=ids).last_hidden_state[0]
            fits = states.shape[1] == self._weights()[0].shape[1]
            if not fits or (self._logits(states, self._weights()) - expected).norm() > 1e-3 * expected.norm():
                raise EvalcoreError(
                    Message(
                        "A {} model's output layer is more than a projection, so it can be "
                        "fine-tuned only with {aux_lm}: {{weight: 0}}.",
                        self._model.config.model_type,
                    )
                )

    @torch.no_grad()
    def log_probabilities(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return the log-probability of each of the [tokens] targets, given [tokens, width] states.

        It always uses fp32. GPT-2's logits are near −100, where bf16 has a resolution of 0.5.
        """
        chunks = zip(states.float().split(self._chunk), targets.split(self._chunk), strict=True)
        with torch.autocast(states.device.type, enabled=False):
            return -torch.cat([self._losses(part, following, self._weights()) for part, following in chunks])

    def next_tokens(self, sequences: list[Tokens], batch: Batch) -> dict[str, np.ndarray]:
        """Return the arrays that `loss` needs. Special tokens beyond the vocabulary are not predicted."""
        targets = np.zeros(batch.rows, np.int64)
        shares = np.zeros(batch.rows, np.float32)
        for start, sequence in zip(batch.starts, sequences, strict=True):
            before_text = np.flatnonzero(sequence.ids[1:] < self.size)
            targets[start + before_text] = sequence.ids[before_text + 1]
            shares[start + before_text] = 1 / max(len(before_text), 1) / len(sequences)
        # A static shape keeps every row. Rows without a target get a weight of 0.
        chosen = (shares > 0) | batch.is_static
        return {"next_tokens": targets[chosen], "shares": shares[chosen], **selection_arrays("predicting", chosen)}

    def loss(self, states: Tensor, batch: Batch) -> Tensor:
        """Return each sequence's mean next-token loss, averaged over the batch."""
        states = Selection(batch, "predicting").select(states)
        return _ChunkedLoss.apply(self, batch["next_tokens"], batch["shares"], states, *self._weights())


class _ChunkedLoss(torch.autograd.Function):
    """Computes each chunk's gradient in the forward pass, so that its logits can be freed and never recomputed."""

    @staticmethod
    def forward(context: Any, vocabulary: Vocabulary, targets: Tensor, shares: Tensor, *inputs: Tensor) -> Tensor:
        states, *weights = (tensor.detach().requires_grad_(tensor.requires_grad) for tensor in inputs)
        total = shares.new_zeros(())
        state_gradients = []
        # Scale up, because the loss scaler comes too late for these gradients, and fp16 would flush small ones to 0.
        context.scale = 1 / shares.max().clamp(min=1e-12) if len(shares) else 1
        for chunk in zip(
            *(tensor.split(vocabulary._chunk) for tensor in (states.detach(), targets, shares)), strict=True
        ):
            part, following, share = chunk
            with torch.enable_grad():
                loss = (vocabulary._losses(part.requires_grad_(), following, weights) * share).sum()
                (loss * context.scale).backward()
            total += loss.detach()
            state_gradients.append(part.grad.float())
        context.gradients = [torch.cat(state_gradients), *(weight.grad for weight in weights)]
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        factor = gradient / context.scale
        return None, None, None, *(None if saved is None else saved * factor for saved in context.gradients)
