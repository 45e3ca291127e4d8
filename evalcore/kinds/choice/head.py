"""Each option is a sequence with one output, and the softmax is over the options."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from evalcore.config.training import Training
from evalcore.kinds.classification import head as classification
from evalcore.models.inputs import Examples, Inputs, Tokens
from evalcore.models.layouts import DecoderText, encode_choices, join_tokens
from evalcore.models.tokenizing import Template, plain_tokens, tokenize_pairs


def _pairs(rows: pd.DataFrame) -> list[list[str]]:
    """Build the pairs as transformers' multiple-choice example does: the context, and the question with one option."""
    contexts = [row.text for row in rows.itertuples() for _ in row.options]
    return [contexts, [f"{row.text2} {option}".strip() for row in rows.itertuples() for option in row.options]]


class Head(classification.Head):
    @property
    def _is_for_choices(self) -> bool:
        return self.auto_class == "AutoModelForMultipleChoice"

    def encode(self, tokenizer: Any, rows: pd.DataFrame, max_length: int, settings: Training) -> Inputs:
        if self._is_for_choices:
            (sequences, cut) = tokenize_pairs(tokenizer, _pairs(rows), max_length)
            count = len(self.task.labels)
            items = [sequences[start : start + count] for start in range(0, len(sequences), count)]
            return Examples(items, self.task, rows, -(-cut // count))
        layout = Template(tokenizer)
        return encode_choices(
            rows,
            self.task,
            lambda texts, before="": plain_tokens(tokenizer, [text and before + text for text in texts]),
            max_length - layout.special_tokens,
            lambda context, question, option: layout.join(context, join_tokens(question, option)),
        )

    def stock_encoding(self, tokenizer: Any, row: pd.Series, max_length: int) -> Any:
        if not self._is_for_choices:
            return None
        (text, *_), (text2, *_) = _pairs(pd.DataFrame([row]))
        return super().stock_encoding(tokenizer, pd.Series({"text": text, "text2": text2}), max_length)

    def call(self, model: Any, inputs: dict[str, Tensor], **options: Any) -> Any:
        if self._is_for_choices:  # Feed each sequence as a question with one option.
            inputs = {name: grid[:, None] for name, grid in inputs.items()}
        return super().call(model, inputs, **options)

    def encode_for_decoder(
        self, decoder: DecoderText, rows: pd.DataFrame, max_length: int, settings: Training
    ) -> Inputs:
        if not decoder.specials:
            return encode_choices(
                rows, self.task, decoder.tokenize, max_length, lambda *parts: Tokens(join_tokens(*parts))
            )
        start, delimiter, extract = decoder.specials

        def join(context: np.ndarray, question: np.ndarray, option: np.ndarray) -> Tokens:
            return Tokens(join_tokens(start, context, question, delimiter, option, extract))

        return encode_choices(rows, self.task, decoder.tokenize, max_length - 3, join)

    def item_logits(self, per_sequence: Tensor) -> Tensor:
        return per_sequence.view(-1, len(self.task.labels))
