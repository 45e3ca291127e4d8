"""Entities, and their metrics as conlleval and seqeval count them."""

from collections.abc import Iterable, Sequence

import numpy as np

from evalcore.tasks.kind import ratio

Entity = tuple[int, int, str]
"""Its first word, the word after its last, and its type."""


def entities(tags: Sequence[str]) -> list[Entity]:
    """An I- tag that continues nothing starts an entity."""
    found: list[Entity] = []
    open_type = None
    for index, tag in enumerate(tags):
        if tag[0] in "IEL" and tag[2:] == open_type:
            found[-1] = (found[-1][0], index + 1, tag[2:])
        elif tag != "O":
            found.append((index, index + 1, tag[2:]))
        open_type = tag[2:] if tag[0] in "BI" else None
    return found


def entity_counts(predicted: Iterable[Sequence[str]], gold: Sequence[set[Entity]]) -> np.ndarray:
    """[sentences, 2]: the entities that are rightly predicted, and all that are predicted."""
    said = map(entities, predicted)
    return np.array([(len(true.intersection(found)), len(found)) for found, true in zip(said, gold, strict=True)])


# In these, `gold` is each sentence's number of entities, and `counts` each run's `entity_counts`.


def f1(gold: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return ratio(2 * counts[:, :, 0] @ weights.T, (counts[:, :, 1] + gold) @ weights.T)


def precision(gold: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return ratio(counts[:, :, 0] @ weights.T, counts[:, :, 1] @ weights.T)


def recall(gold: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return ratio(counts[:, :, 0] @ weights.T, gold[None] @ weights.T)
