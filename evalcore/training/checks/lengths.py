"""Measure the inputs of a user's task in a model's tokens."""

from typing import Any

import numpy as np
import pandas as pd

from evalcore.config.checkpoint import UNLIMITED, ModelFacts
from evalcore.config.run import RunSpec
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_of
from evalcore.models.encoder import tokenizer_of

_STEP = 32
_WITHOUT_A_LIMIT = 4096
"""The limit for a model with relative positions, such as T5."""
_CHARACTERS_PER_TOKEN = 32
"""An upper bound on the average. Text beyond this many characters per allowed token need not be tokenised."""


def covering_length(spec: RunSpec, facts: ModelFacts, is_given: bool) -> tuple[int, float]:
    """Return the run's `max_length`, and the share of rows that are longer.

    Unless the user set it, it grows from the kind's default until it covers every row or reaches the model's limit.
    """
    data, length = spec.data, spec.training.max_length or 0
    if data.task.name in CATALOGUE or kind_of(data.task).has_windows:
        return length, 0
    limit = length if is_given else _WITHOUT_A_LIMIT if facts.max_length == UNLIMITED else facts.max_length
    rows, tokenizer = pd.concat(map(data.read, data.rows), ignore_index=True), tokenizer_of(spec)
    is_pair = "text2" in rows
    added = 2 + is_pair if facts.causal else tokenizer.num_special_tokens_to_add(pair=is_pair)
    texts = rows[["text", "text2"] if is_pair else ["text"]]
    if "options" in rows:
        texts = texts.assign(option=rows["options"]).explode("option")
    sizes = sum(texts[name].map(lambda text: len(text.encode()) + 1) for name in texts)
    long = texts[sizes + added > length]  # A token is at least one byte.
    counts = sum(_token_counts(tokenizer, long[name].tolist(), limit) for name in long) + added
    needed = pd.Series(counts, long.index).groupby(level=0).max()
    if len(needed) and needed.max() > length:
        length = min(-(-int(needed.max()) // _STEP) * _STEP, limit)
    return length, float((needed > length).sum() / len(rows))


def _token_counts(tokenizer: Any, texts: list[str], limit: int) -> np.ndarray:
    counts: list[int] = []
    for first in range(0, len(texts), 256):
        batch = [text[: limit * _CHARACTERS_PER_TOKEN] for text in texts[first : first + 256]]
        counts += map(len, tokenizer(batch, add_special_tokens=False, verbose=False)["input_ids"])
    return np.array(counts, int)
