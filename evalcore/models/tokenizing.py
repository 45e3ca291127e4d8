"""Tokenise texts of any length in bounded memory.

A tokenizer that truncates keeps everything that overflows, and for a pair every combination of it. So texts are
tokenised separately, then cut and joined here. Each launch compares the result with the tokenizer's own.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.models.inputs import Tokens

_PIECE_CHARACTERS = 100_000
_BATCH_CHARACTERS = 300_000


class Template:
    """Where a tokenizer puts special tokens and segment ids around one or two texts. It is read from an example."""

    def __init__(self, tokenizer: Any, texts: int = 2) -> None:
        example = tokenizer(*"ab"[:texts], return_special_tokens_mask=True)
        of_text = np.flatnonzero(np.array(example["special_tokens_mask"]) == 0)
        lengths = [len(ids) for ids in plain_tokens(tokenizer, list("ab"[:texts]))]
        if not all(lengths) or sum(lengths) != len(of_text):
            raise EvalcoreError("its tokenizer does not say which of its tokens are special, and which are the text's.")
        edges = [edge for places in np.split(of_text, lengths[:-1]) for edge in (places[0], places[-1] + 1)]
        # The parts alternate: special tokens, a text, special tokens, and so on.
        self._ids = np.split(np.array(example["input_ids"], np.int32), edges)
        types = example.get("token_type_ids")
        self._types = np.split(np.array(types, np.int8), edges) if types else None
        self.before = self._ids[0]
        self.between = self._ids[2]
        self.after = self._ids[-1]
        self.special_tokens = sum(map(len, self._ids[::2]))

    def join(self, *texts: np.ndarray) -> Tokens:
        ids = self._ids.copy()
        ids[1::2] = texts
        if self._types is None:
            return Tokens(np.concatenate(ids))
        types = self._types.copy()
        types[1::2] = [example[:1].repeat(len(text)) for example, text in zip(types[1::2], texts, strict=True)]
        return Tokens(np.concatenate(ids), np.concatenate(types))


def _batches(texts: Sequence[str]) -> Iterator[list[tuple[int, int, str]]]:
    """Yield batches of (text index, start offset, piece). A long text is cut into pieces before spaces."""
    batch = []
    size = 0
    for index, text in enumerate(texts):
        start = 0
        while start < len(text) or not start:
            end = start + _PIECE_CHARACTERS
            if end < len(text) and (space := text.rfind(" ", start + 1, end)) > 0:
                end = space
            batch.append((index, start, text[start:end]))
            size = size + len(batch[-1][2]) + 100
            start = end
            if size >= _BATCH_CHARACTERS:
                yield batch
                batch = []
                size = 0
    if batch:
        yield batch


def plain_tokens(tokenizer: Any, texts: Sequence[str]) -> list[np.ndarray]:
    """Tokenise without special tokens. A text that occurs many times, as an article does, is tokenised once."""
    places, distinct = pd.factorize(np.array(texts, dtype=object))
    parts: list[list[np.ndarray]] = [[] for _ in distinct]
    for batch in _batches(distinct):
        encoded = tokenizer([piece for *_, piece in batch], add_special_tokens=False, verbose=False)
        for (index, *_), ids in zip(batch, encoded["input_ids"], strict=True):
            parts[index].append(np.array(ids, np.int32))
    tokens = list(map(np.concatenate, parts))
    return [tokens[place] for place in places]


def tokens_with_offsets(tokenizer: Any, texts: Sequence[str]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each text's ids and its [tokens, 2] character offsets."""
    ids: list[list[np.ndarray]] = [[] for _ in texts]
    offsets: list[list[np.ndarray]] = [[] for _ in texts]
    for batch in _batches(texts):
        pieces = [piece for *_, piece in batch]
        encoded = tokenizer(pieces, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        for place, (index, start, _) in enumerate(batch):
            ids[index].append(np.array(encoded["input_ids"][place], np.int32))
            offsets[index].append(np.array(encoded["offset_mapping"][place], np.int32).reshape(-1, 2) + start)
    return list(zip(map(np.concatenate, ids), map(np.concatenate, offsets), strict=True))


def tokenize_pairs(tokenizer: Any, columns: list[list[str]], max_length: int) -> tuple[list[Tokens], int]:
    """Tokenise one or two columns as the tokenizer would with truncation. Also return how many rows were truncated."""
    template = Template(tokenizer, len(columns))
    sequences = []
    cut = 0
    room = max_length - template.special_tokens
    for texts in zip(*(plain_tokens(tokenizer, column) for column in columns), strict=True):
        if sum(map(len, texts)) > room:
            cut += 1
            kept = zip(texts, _longest_first(tokenizer, list(map(len, texts)), room), strict=True)
            from_end = tokenizer.truncation_side == "left"
            texts = tuple(text[len(text) - count :] if from_end else text[:count] for text, count in kept)
        sequences.append(template.join(*texts))
    return sequences, cut


def _longest_first(tokenizer: Any, lengths: list[int], room: int) -> list[int]:
    """Return how many tokens each text keeps. A spare one goes to the longer text (Python tokenizers: the first)."""
    if len(lengths) == 1:
        return [room]
    first, second = lengths
    half = (room + (first > second or not tokenizer.is_fast)) // 2
    first = min(first, max(half, room - second))
    return [first, room - first]
