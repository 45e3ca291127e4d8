"""The part of a kind that a model needs: encoding rows, the model's outputs, the loss and decoding.

A linear model uses it too, and should not wait for torch. So torch is imported only where it is called.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evalcore.config.training import Training
from evalcore.data.kind import kind_module, kind_of
from evalcore.data.task import Task
from evalcore.models.inputs import Examples, Inputs
from evalcore.models.layouts import DecoderText, encode_with_specials
from evalcore.models.tokenizing import tokenize_pairs

if TYPE_CHECKING:
    from torch import Tensor


class TaskHead:
    """A kind's head. The defaults suit one row of logits for each example."""

    adds_prefix_space = False
    """Whether training tokenises a text's first word as if a space came before it."""
    threshold = 0.5
    """The probability above which a label applies, or the positive one of two classes."""
    pooling: str | None = None
    """How the logits of the tokens are pooled into those of the sequence, if the model gives logits per token."""
    score_scale = (0.0, 1.0)
    """The mean and standard deviation that turn the network's output into a score."""

    def __init__(self, task: Task, auto_class: str = "") -> None:
        self.task = task
        self.auto_class = auto_class or kind_of(task).auto_class
        self.label_smoothing = 0.0

    def encode(self, tokenizer: Any, rows: pd.DataFrame, max_length: int, settings: Training) -> Inputs:
        columns = [rows[name].tolist() for name in ("text", "text2") if name in rows]
        sequences, cut = tokenize_pairs(tokenizer, columns, max_length)
        return Examples([[sequence] for sequence in sequences], self.task, rows, cut)

    def stock_encoding(self, tokenizer: Any, row: pd.Series, max_length: int) -> Any:
        """Return the tokenizer's own encoding of a row, which `encode` must match. None if it has no equivalent."""
        texts = [[row[name]] for name in ("text", "text2") if name in row]
        return {name: rows[0] for name, rows in tokenizer(*texts, truncation=True, max_length=max_length).items()}

    def encode_for_decoder(
        self, decoder: DecoderText, rows: pd.DataFrame, max_length: int, settings: Training
    ) -> Inputs:
        if decoder.specials:
            return encode_with_specials(rows, self.task, decoder.tokenize, decoder.specials, max_length)
        # A space stands in for an empty text, which would have no last token.
        texts = {
            name: [decoder.cleaning(text) or " " for text in rows[name]] for name in ("text", "text2") if name in rows
        }
        return self.encode(decoder.tokenizer, rows.assign(**texts), max_length, settings)

    def call(self, model: Any, inputs: dict[str, Tensor], **options: Any) -> Any:
        """Call the stock model on [sequences, length] inputs."""
        return model(**inputs, **options, return_dict=True)

    def sequence_logits(self, output: Any, attention_mask: Tensor) -> Tensor:
        """Take each sequence's logits from the stock model's output."""
        from evalcore.models.language_model import at_last_token

        if self.pooling == "mean":
            total = output.logits.float().masked_fill(attention_mask[..., None] == 0, 0).sum(dim=1)
            return total / attention_mask.sum(dim=1, keepdim=True).clamp(min=1)
        if self.pooling:
            return output.logits[:, 0] if self.pooling == "first" else at_last_token(output.logits, attention_mask)
        return output.logits

    def item_logits(self, per_sequence: Tensor) -> Tensor:
        return per_sequence

    def step_weights(self, class_weights: np.ndarray | None, targets: np.ndarray) -> np.ndarray | None:
        """Scale the class weights, so that the losses of a step's micro-batches add up to its weighted mean."""
        return None if class_weights is None else class_weights / class_weights[targets].mean()

    def loss(self, logits: Tensor, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        raise NotImplementedError

    def decode(self, logits: Iterable[tuple[int, np.ndarray]], inputs: Inputs, rows: pd.DataFrame) -> pd.DataFrame:
        """Turn (item index, logits) pairs, in any order, into one row with a `prediction` for each example."""
        by_index = dict(logits)
        return self.predictions(np.stack([by_index[index] for index in range(len(inputs))]))

    def predictions(self, logits: np.ndarray) -> pd.DataFrame:
        raise NotImplementedError

    def confidence(self, predictions: pd.DataFrame) -> np.ndarray | None:
        """Return the probability of each prediction, or None if the kind has none."""
        return None

    def fit_linear(
        self, features: Any, labels: np.ndarray, class_weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit a linear model on [examples, features].

        Return [features, outputs] weights and [outputs] biases.
        """
        raise NotImplementedError

    def pick_threshold(self, holdout: pd.DataFrame, wanted_precision: float | None) -> dict[str, Any]:
        """Pick the threshold from the holdout's predictions. Return what the run should record about it."""
        raise NotImplementedError


def head_of(task: Task, auto_class: str = "") -> TaskHead:
    return kind_module(task.kind, "head").Head(task, auto_class)
