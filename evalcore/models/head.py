"""The part of a kind that needs torch: encoding rows, the model's outputs, the loss and decoding."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import Tensor

from evalcore.models.inputs import Examples, Inputs, tokenize_pairs
from evalcore.models.layouts import lay_out
from evalcore.spec.training import Training
from evalcore.tasks.kind import kind_named
from evalcore.tasks.task import Task

if TYPE_CHECKING:
    from evalcore.models.decoder import Decoder


class TaskHead:
    """The defaults are for one row of logits for each example."""

    def __init__(self, task: Task) -> None:
        self.task, self.label_smoothing = task, 0.0

    def encode(self, tokenizer: Any, rows: pd.DataFrame, max_length: int, settings: Training) -> Inputs:
        columns = [rows[name].tolist() for name in ("text", "text2") if name in rows]
        sequences, cut = tokenize_pairs(tokenizer, columns, max_length)
        return Examples([[sequence] for sequence in sequences], self.task, rows, len(cut))

    def encode_for_decoder(self, decoder: "Decoder", rows: pd.DataFrame, max_length: int, settings: Training) -> Inputs:
        if decoder.specials:
            return lay_out(rows, self.task, decoder.tokenize, decoder.specials, max_length)
        # A space stands in for an empty text, which would have no last token.
        texts = {
            name: [decoder.cleaning(text) or " " for text in rows[name]] for name in ("text", "text2") if name in rows
        }
        return self.encode(decoder.tokenizer, rows.assign(**texts), max_length, settings)

    def sequence_logits(self, output: Any, attention_mask: Tensor) -> Tensor:
        """From what the stock model returns."""
        return output.logits

    def item_logits(self, per_sequence: Tensor) -> Tensor:
        return per_sequence

    def loss(self, logits: Tensor, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        raise NotImplementedError

    def decode(self, logits: Iterable[tuple[int, np.ndarray]], inputs: Inputs, rows: pd.DataFrame) -> pd.DataFrame:
        """From each item's index and logits, in any order, to a row for each example with its `prediction`."""
        by_index = dict(logits)
        return self.predictions(np.stack([by_index[index] for index in range(len(inputs))]))

    def predictions(self, logits: np.ndarray) -> pd.DataFrame:
        raise NotImplementedError


def head_of(task: Task) -> TaskHead:
    return import_module(f"{kind_named(task.kind).__module__}.head").Head(task)
