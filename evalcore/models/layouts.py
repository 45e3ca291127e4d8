"""Fit texts into `max_length`, in the input layouts of the GPT-1 paper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, Message
from evalcore.models.cleaning import Cleaning
from evalcore.models.inputs import Examples, Tokens
from evalcore.models.tokenizing import plain_tokens

Tokenize = Callable[..., list[np.ndarray]]
"""Takes texts, and optionally a string to put `before` each."""
Join = Callable[[np.ndarray, np.ndarray, np.ndarray], Tokens]


class SpecialTokens(NamedTuple):
    start: int
    delimiter: int
    extract: int


def join_tokens(*parts: np.ndarray | int) -> np.ndarray:
    return np.concatenate([np.atleast_1d(part) for part in parts]).astype(np.int32)


def encode_choices(
    rows: pd.DataFrame, task: Task, tokenize: Tokenize, room: int, join: Join, keep_end: bool = False
) -> Examples:
    """Build one sequence for each option. The context is truncated first, then the question, equally for all options.

    `join` receives the context, the question and one option, which together fit in `room`.
    """
    count = len(task.labels)
    # The space makes a text's first word the same token that it is in running text.
    options = tokenize([option for row in rows["options"] for option in row], before=" ")
    questions = tokenize(rows["text2"], before=" ")
    items = []
    truncated = 0
    for index, (context, question) in enumerate(zip(tokenize(rows["text"]), questions, strict=True)):
        row_options = options[index * count : (index + 1) * count]
        left = room - max(map(len, row_options))
        if left < 0:
            raise EvalcoreError(
                Message(
                    "Row {} of {} has an option that is {} tokens too long, and an option is never "
                    "cut. Raise {max_length}.",
                    rows.index[index] + 1,
                    task.title,
                    -left,
                )
            )
        truncated += len(context) + len(question) > left
        question = question[max(len(question) - left, 0) :]
        left -= len(question)
        context = context[max(len(context) - left, 0) :] if keep_end else context[:left]
        items.append([join(context, question, option) for option in row_options])
    return Examples(items, task, rows, truncated)


def encode_with_specials(
    rows: pd.DataFrame, task: Task, tokenize: Tokenize, specials: SpecialTokens, max_length: int
) -> Examples:
    start, delimiter, extract = specials
    firsts = tokenize(rows["text"])
    if "text2" not in rows:
        items = [[Tokens(join_tokens(start, text[: max_length - 2], extract))] for text in firsts]
        return Examples(items, task, rows, sum(len(text) > max_length - 2 for text in firsts))
    items = []
    truncated = 0
    room = max_length - 3
    for one, two in zip(firsts, tokenize(rows["text2"]), strict=True):
        truncated += len(one) + len(two) > room
        # Each text gets half the room, plus whatever the other leaves unused.
        pair = [one[: max(room // 2, room - len(two))], two[: max(room // 2, room - len(one))]]
        # Sort the two orders, so that swapping the texts gives bit-identical results.
        orders = sorted([pair, pair[::-1]], key=lambda order: order[0].tolist()) if task.symmetric else [pair]
        items.append([Tokens(join_tokens(start, first, delimiter, second, extract)) for first, second in orders])
    return Examples(items, task, rows, truncated)


@dataclass(frozen=True)
class DecoderText:
    """How a decoder turns text into tokens. Without `specials`, it adds none of its own."""

    tokenizer: Any
    cleaning: Cleaning
    specials: SpecialTokens | None = None

    def tokenize(self, texts: Sequence[str], before: str = "") -> list[np.ndarray]:
        cleaned = {text: self.cleaning(text) for text in set(texts)}
        return plain_tokens(self.tokenizer, [cleaned[text] and before + cleaned[text] for text in texts])
