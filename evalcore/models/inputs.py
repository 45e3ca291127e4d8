"""A task's rows as token sequences."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalcore.data.kind import kind_of
from evalcore.data.task import Task


@dataclass(frozen=True)
class Tokens:
    ids: np.ndarray
    types: np.ndarray | None = None
    scored: int | None = None
    """For zero-shot scoring: how many of the last tokens count."""


class Inputs:
    """The items that batches are made of. An item is an example or a window, and has one or more sequences."""

    lengths: np.ndarray
    """[items]: the number of tokens in each item, over all its sequences."""
    targets: np.ndarray
    """The target of each item, in the form that its kind's loss takes."""
    truncated: float
    """The share of examples that were truncated."""

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def longest(self) -> int:
        """Return the length of the longest sequence."""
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
        self.targets = kind_of(task).targets(rows["label"])
        self.lengths = np.array([sum(len(sequence.ids) for sequence in item) for item in items])
        self.truncated = truncated / len(items)

    @property
    def longest(self) -> int:
        return max(len(sequence.ids) for item in self._items for sequence in item)

    def item(self, index: int) -> list[Tokens]:
        return self._items[index]
