"""The metrics of entities, as conlleval and seqeval count them."""

from collections.abc import Iterable, Sequence

import numpy as np

from evalcore.tasks.kind import ratio
from evalcore.tasks.own.tags import Entity, entities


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
