"""Each option is a sequence with one output, and the softmax is over the options."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from evalcore.kinds.classification import head as classification
from evalcore.models.decoder import Decoder
from evalcore.models.inputs import Inputs, Tokens
from evalcore.models.layouts import PairLayout, choices, joined, plain_tokens
from evalcore.spec.training import Training


class Head(classification.Head):
    def encode(self, tokenizer: Any, rows: pd.DataFrame, max_length: int, settings: Training) -> Inputs:
        layout = PairLayout(tokenizer)
        return choices(
            rows,
            self.task,
            lambda texts, before="": plain_tokens(tokenizer, [text and before + text for text in texts]),
            max_length - layout.special_tokens,
            lambda context, question, option: layout.join(context, joined(question, option)),
        )

    def encode_for_decoder(self, decoder: Decoder, rows: pd.DataFrame, max_length: int, settings: Training) -> Inputs:
        if not decoder.specials:
            return choices(rows, self.task, decoder.tokenize, max_length, lambda *parts: Tokens(joined(*parts)))
        start, delimiter, extract = decoder.specials

        def join(context: np.ndarray, question: np.ndarray, option: np.ndarray) -> Tokens:
            return Tokens(joined(start, context, question, delimiter, option, extract))

        return choices(rows, self.task, decoder.tokenize, max_length - 3, join)

    def item_logits(self, per_sequence: Tensor) -> Tensor:
        return per_sequence.view(-1, len(self.task.labels))
