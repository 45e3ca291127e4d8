"""An item is a window, and its logits are [length, 2], for the start and the end, with −∞ at the padding."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from evalcore.config.training import Training
from evalcore.kinds.span.windows import MAX_QUESTION_TOKENS, Windows
from evalcore.models.head import TaskHead
from evalcore.models.inputs import Inputs

CANDIDATES = 20
MAX_ANSWER_TOKENS = 30


def best_span(logits: np.ndarray) -> tuple[float, int, int]:
    """Return the best span's score, first token and last token, from [context tokens, 2] start and end logits."""
    if not len(logits):
        return -np.inf, 0, 0
    starts, ends = np.argsort(-logits, axis=0, kind="stable")[:CANDIDATES].T
    lengths = ends[None, :] - starts[:, None] + 1
    scores = logits[starts, 0][:, None] + logits[ends, 1][None, :]
    scores = np.where((lengths >= 1) & (lengths <= MAX_ANSWER_TOKENS), scores, -np.inf)
    start, end = np.unravel_index(scores.argmax(), scores.shape)
    return float(scores[start, end]), int(starts[start]), int(ends[end])


class BestAnswers:
    """The best answer so far for each question. It keeps four numbers per question, however many windows there are."""

    def __init__(self, windows: Windows, rows: pd.DataFrame) -> None:
        self._windows = windows
        self._rows = rows
        self._score = np.full(len(rows), -np.inf)
        self._null = np.full(len(rows), np.inf)
        self._characters = np.zeros((len(rows), 2), dtype=np.int64)

    def add(self, index: int, logits: np.ndarray) -> None:
        """Update a question's answer with one window's [length, 2] logits."""
        window = self._windows.windows[index]
        row = window.row
        # A window without the answer rightly says "no answer". So use the window that is least sure of that.
        self._null[row] = min(self._null[row], float(logits[0].sum()))
        score, start, end = best_span(logits[window.position : window.position + window.end - window.first])
        if score > self._score[row]:
            offsets = self._windows.offsets(row)
            self._score[row] = score
            self._characters[row] = offsets[window.first + start, 0], offsets[window.first + end, 1]

    def frame(self, unanswerable: bool) -> pd.DataFrame:
        spans = []
        starts = []
        for context, (start, end) in zip(self._rows["text2"], self._characters, strict=True):
            text = context[start:end]  # Some tokenizers count the space before a word as part of it.
            spans.append(text.strip())
            starts.append(start + len(text) - len(text.lstrip()))
        margin = self._null - self._score
        return pd.DataFrame(
            {
                "prediction": np.where(unanswerable & (margin > 0), "", np.array(spans, dtype=object)),
                "span": spans,
                "span_start": starts,
                "null_margin": margin,
                "answers": self._rows["answers"].tolist(),
            }
        )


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
