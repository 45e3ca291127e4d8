"""A task's rows as token sequences."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evalcore.tasks.kind import kind_of
from evalcore.tasks.task import Task


@dataclass(frozen=True)
class Tokens:
    ids: np.ndarray
    types: np.ndarray | None = None
    scored: int | None = None
    """In zero-shot scoring, how many of the last tokens count."""


class Inputs:
    """The items that batches are made of. An item is an example or a window, and has one or more sequences."""

    lengths: np.ndarray
    """[items]: tokens in each item, over all its sequences."""
    targets: np.ndarray
    """[items] labels, or [items, 2] first and last answer tokens."""
    truncated: float
    """The share of examples that lost tokens."""

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def longest(self) -> int:
        """The most tokens in one sequence."""
        return int(self.lengths.max())

    @property
    def row_of_item(self) -> np.ndarray:
        return np.arange(len(self))

    def item(self, index: int) -> list[Tokens]:
        raise NotImplementedError

    def sequences(self, indices: np.ndarray) -> list[Tokens]:
        return [sequence for index in indices for sequence in self.item(index)]


class Examples(Inputs):
    """One item per row."""

    def __init__(self, items: list[list[Tokens]], task: Task, rows: pd.DataFrame, truncated: int) -> None:
        self._items = items
        self.lengths = np.array([sum(len(sequence.ids) for sequence in item) for item in items])
        self.targets = rows["label"].to_numpy(np.float32 if kind_of(task).is_continuous else np.int64)
        self.truncated = truncated / len(items)

    @property
    def longest(self) -> int:
        return max(len(sequence.ids) for item in self._items for sequence in item)

    def item(self, index: int) -> list[Tokens]:
        return self._items[index]


def tokenize_pairs(tokenizer: Any, columns: list[list[str]], max_length: int) -> tuple[list[Tokens], np.ndarray]:
    """One or two columns of text in the tokenizer's own layout, and which rows had to be cut."""
    sequences, cut = [], []
    for start in range(0, len(columns[0]), 4096):  # the tokenizer's objects are large; arrays are not
        part = [column[start : start + 4096] for column in columns]
        # Room for one more token shows which rows are too long, and only those are tokenized again.
        encoded = _tokenize(tokenizer, part, max_length + 1)
        too_long = [index for index, tokens in enumerate(encoded) if len(tokens.ids) > max_length]
        if too_long:
            shortened = _tokenize(tokenizer, [[column[index] for index in too_long] for column in part], max_length)
            for index, tokens in zip(too_long, shortened, strict=True):
                encoded[index] = tokens
        sequences += encoded
        cut += [start + index for index in too_long]
    return sequences, np.array(cut, dtype=int)


def _tokenize(tokenizer: Any, columns: list[list[str]], max_length: int) -> list[Tokens]:
    encoded = tokenizer(*columns, truncation=True, max_length=max_length, return_attention_mask=False)
    types = encoded.get("token_type_ids")
    return [
        Tokens(np.array(ids, np.int32), np.array(types[index], np.int8) if types else None)
        for index, ids in enumerate(encoded["input_ids"])
    ]
