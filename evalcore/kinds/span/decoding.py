"""Decode each question's answer from the logits of its windows."""

import numpy as np
import pandas as pd

from evalcore.kinds.span.windows import Windows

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
        self._windows, self._rows = windows, rows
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
        spans, starts = [], []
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
