"""An item is a window of whole words, and its logits are [length, tags]. A word's first piece carries its tag."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from evalcore.config.training import Training
from evalcore.data.task import Task
from evalcore.models.head import TaskHead
from evalcore.models.inputs import Inputs, Tokens
from evalcore.models.tokenizing import Template, plain_tokens

_NO_TARGET = -100


class WordWindows(Inputs):
    def __init__(self, tokenizer: Any, rows: pd.DataFrame, task: Task, max_length: int) -> None:
        template = Template(tokenizer, texts=1)
        ids = {tag: index for index, tag in enumerate(task.labels)}
        room = max_length - template.special_tokens
        unknown = np.array([tokenizer.unk_token_id or 0], np.int32)
        every = iter(plain_tokens(tokenizer, [word for words in rows["words"] for word in words]))
        self._items = []
        self._rows = []
        self.starts = []
        tag_ids = []
        for row, tags in enumerate(rows["label"]):
            # A word that the tokenizer drops still has a tag to predict.
            words = [pieces[:room] if len(pieces := next(every)) else unknown for _ in tags]
            for first, end in pairwise(_cuts(words, room)):
                self._items.append(template.join(np.concatenate(words[first:end])))
                self._rows.append(row)
                self.starts.append(np.cumsum([len(template.before), *map(len, words[first : end - 1])]))
                tag_ids.append([ids[tag] for tag in tags[first:end]])
        self.lengths = np.array([len(item.ids) for item in self._items])
        self.truncated = 0.0
        self.targets = np.full((len(self), self.longest), _NO_TARGET, np.int32)
        for targets, starts, of_window in zip(self.targets, self.starts, tag_ids, strict=True):
            targets[starts] = of_window

    @property
    def row_of_item(self) -> np.ndarray:
        return np.array(self._rows)

    def item(self, index: int) -> list[Tokens]:
        return [self._items[index]]


def _cuts(words: list[np.ndarray], room: int) -> list[int]:
    cuts = [0]
    used = 0
    for index, pieces in enumerate(words):
        if used + len(pieces) > room:
            cuts.append(index)
            used = 0
        used += len(pieces)
    return [*cuts, len(words)]


class Head(TaskHead):
    adds_prefix_space = True

    def encode(self, tokenizer: Any, rows: pd.DataFrame, max_length: int, settings: Training) -> Inputs:
        return WordWindows(tokenizer, rows, self.task, max_length)

    def stock_encoding(self, tokenizer: Any, row: pd.Series, max_length: int) -> Any:
        encoding = tokenizer(list(row["words"]), is_split_into_words=True, verbose=False)
        is_whole = all(map(len, plain_tokens(tokenizer, row["words"]))) and len(encoding["input_ids"]) <= max_length
        return encoding if is_whole else None

    def sequence_logits(self, output: Any, attention_mask: Tensor) -> Tensor:
        return torch.where(attention_mask.bool()[..., None], output.logits, -torch.inf)

    def step_weights(self, class_weights: np.ndarray | None, targets: np.ndarray) -> np.ndarray:
        return np.full(len(self.task.labels), len(targets) / (targets != _NO_TARGET).sum())

    def loss(self, logits: Tensor, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        """Return the mean loss over words. With `step_weights`, the mean is over the words of the whole step."""
        targets = targets[:, : logits.shape[1]].flatten().long()
        scores = logits.flatten(0, 1).masked_fill((targets == _NO_TARGET)[:, None], 0)
        total = functional.cross_entropy(scores, targets, reduction="sum", label_smoothing=self.label_smoothing)
        return (
            total / (targets != _NO_TARGET).sum() if class_weights is None else total * class_weights[0] / len(logits)
        )

    def decode(self, logits: Iterable[tuple[int, np.ndarray]], inputs: Inputs, rows: pd.DataFrame) -> pd.DataFrame:
        assert isinstance(inputs, WordWindows)
        best = {index: window[inputs.starts[index]].argmax(axis=1) for index, window in logits}
        tags: list[list[str]] = [[] for _ in range(len(rows))]
        for index, row in enumerate(inputs.row_of_item):
            tags[row] += [self.task.labels[tag] for tag in best[index]]
        return pd.DataFrame({"prediction": tags})
