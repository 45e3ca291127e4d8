"""An item is a window, and its logits are [length, 2], for the start and the end, with −∞ at the padding."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from evalcore.config.training import Training
from evalcore.kinds.span.decoding import BestAnswers
from evalcore.kinds.span.windows import MAX_QUESTION_TOKENS, Windows
from evalcore.models.head import TaskHead
from evalcore.models.inputs import Inputs


class Head(TaskHead):
    def encode(self, tokenizer: Any, rows: pd.DataFrame, max_length: int, settings: Training) -> Inputs:
        return Windows(tokenizer, rows, max_length, settings.stride)

    def stock_encoding(self, tokenizer: Any, row: pd.Series, max_length: int) -> Any:
        encoding = tokenizer(row["text"].strip(), row["text2"], verbose=False)
        is_short = encoding.sequence_ids().count(0) <= min(MAX_QUESTION_TOKENS, max_length // 3)
        return encoding if is_short and len(encoding["input_ids"]) <= max_length else None

    def sequence_logits(self, output: Any, attention_mask: Tensor) -> Tensor:
        logits = torch.stack([output.start_logits, output.end_logits], dim=-1)
        return torch.where(attention_mask.bool()[..., None], logits, -torch.inf)

    def loss(self, logits: Tensor, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        """Return the mean of the start loss and the end loss."""
        return functional.cross_entropy(logits.transpose(1, 2).flatten(0, 1), targets.flatten())

    def decode(self, logits: Iterable[tuple[int, np.ndarray]], inputs: Inputs, rows: pd.DataFrame) -> pd.DataFrame:
        assert isinstance(inputs, Windows)
        answers = BestAnswers(inputs, rows)
        for index, window_logits in logits:
            answers.add(index, window_logits)
        return answers.frame(self.task.unanswerable)
