"""Cut questions over long contexts into overlapping windows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.models.inputs import Inputs, Tokens
from evalcore.models.tokenizing import Template, plain_tokens, tokens_with_offsets

MAX_QUESTION_TOKENS = 64


@dataclass(frozen=True)
class Window:
    row: int
    first: int
    end: int
    """The window holds the context's tokens `[first:end]`."""
    position: int
    """The index in the sequence at which those tokens start."""


class Windows(Inputs):
    """One item per window. Each context's tokens are stored once, and a window is assembled when it is needed."""

    def __init__(self, tokenizer: Any, rows: pd.DataFrame, max_length: int, stride: int) -> None:
        if not tokenizer.is_fast:
            raise EvalcoreError("a span task needs the offsets of a fast tokenizer, and it has none.")
        self._layout = Template(tokenizer)
        if not len(self._layout.before):
            raise EvalcoreError("a span task needs a tokenizer that starts each input with a special token.")
        self._context_of, contexts = pd.factorize(rows["text2"])
        self._contexts = tokens_with_offsets(tokenizer, list(contexts))
        for context, tokens in zip(contexts[:5], self._contexts, strict=False):
            _check_offsets(tokenizer, context, *tokens)
        budget = max_length - self._layout.special_tokens
        limit = min(MAX_QUESTION_TOKENS, budget // 2)
        questions = plain_tokens(tokenizer, [text.strip() for text in rows["text"]])
        self.truncated = float(np.mean([len(ids) > limit for ids in questions]))
        self._questions = [ids[:limit] for ids in questions]

        self.windows: list[Window] = []
        targets = []
        for row, (start, answers) in enumerate(zip(rows["label"], rows["answers"], strict=True)):
            question = self._questions[row]
            offsets = self.offsets(row)
            answer = _answer_tokens(offsets, start, answers[0]) if len(answers) else None
            room = budget - len(question)
            overlap = min(stride, room // 2)
            position = len(self._layout.before) + len(question) + len(self._layout.between)
            for first in range(0, max(len(offsets) - overlap, 1), room - overlap):
                window = Window(row, first, min(first + room, len(offsets)), position)
                self.windows.append(window)
                # A window without the whole answer points at its first token, which means "not here".
                inside = answer is not None and first <= answer[0] and answer[1] < window.end
                targets.append([token - first + position for token in answer] if answer and inside else [0, 0])
        self.targets = np.array(targets, dtype=np.int64)
        self.lengths = np.array([w.position + w.end - w.first + len(self._layout.after) for w in self.windows])

    @property
    def row_of_item(self) -> np.ndarray:
        return np.array([window.row for window in self.windows])

    def offsets(self, row: int) -> np.ndarray:
        """Return [tokens, 2] character offsets for a row's context."""
        return self._contexts[self._context_of[row]][1]

    def item(self, index: int) -> list[Tokens]:
        window = self.windows[index]
        context = self._contexts[self._context_of[window.row]][0]
        return [self._layout.join(self._questions[window.row], context[window.first : window.end])]


def _check_offsets(tokenizer: Any, context: str, ids: np.ndarray, offsets: np.ndarray) -> None:
    """Check that offsets point at the text that their tokens spell. Answers are cut from the context by them."""
    tokens = [tokenizer.decode([token]).strip().removeprefix("##") for token in ids[:200]]
    pairs = [(token, context[start:end].strip()) for token, (start, end) in zip(tokens, offsets, strict=False)]
    plain = [(token, text) for token, text in pairs if token.isalnum() and (token + text).isascii()]
    wrong = [(token, text) for token, text in plain if token.lower() != text.lower()]
    if len(wrong) > 1 + len(plain) / 10:
        raise EvalcoreError(
            f"its tokenizer's offsets are wrong: those of the token '{wrong[0][0]}' point at '{wrong[0][1]}', so "
            "answers would be cut wrongly from their contexts."
        )


def _answer_tokens(offsets: np.ndarray, start: int, answer: str) -> tuple[int, int] | None:
    """Return the first and last token that overlap the answer."""
    end = start + len(answer.rstrip())
    start += len(answer) - len(answer.lstrip())
    touching = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end))
    return (int(touching[0]), int(touching[-1])) if len(touching) else None
