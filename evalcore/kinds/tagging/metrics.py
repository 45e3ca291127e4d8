"""Entity-level metrics, counted as conlleval and seqeval count them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind_scorer import KindScorer, Metric, Predictions, divide_or_zero
from evalcore.data.readers.tags import Entity, entities_of

NO_ENTITY = "(no entity)"


def entity_counts(predicted: Iterable[Sequence[str]], gold: Sequence[set[Entity]]) -> np.ndarray:
    """Return [sentences, 2] counts: correctly predicted entities, and all predicted entities."""
    said = map(entities_of, predicted)
    return np.array([(len(true.intersection(found)), len(found)) for found, true in zip(said, gold, strict=True)])


# In these metrics, `gold` is each sentence's number of entities, and `counts` holds each run's `entity_counts`.


def f1(gold: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return divide_or_zero(2 * counts[:, :, 0] @ weights.T, (counts[:, :, 1] + gold) @ weights.T)


def precision(gold: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return divide_or_zero(counts[:, :, 0] @ weights.T, counts[:, :, 1] @ weights.T)


def recall(gold: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return divide_or_zero(counts[:, :, 0] @ weights.T, gold[None] @ weights.T)


class Scorer(KindScorer):
    metrics = {
        "f1": Metric("entity F1", f1),
        "precision": Metric("precision", precision),
        "recall": Metric("recall", recall),
    }

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        gold = [set(entities_of(tags)) for tags in runs[0]["label"]]
        return np.array(list(map(len, gold))), np.stack([entity_counts(run["prediction"], gold) for run in runs])

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Count whole entities, by type."""
        true, said = (
            {(row, *entity) for row, tags in enumerate(predictions[name]) for entity in entities_of(tags)}
            for name in ("label", "prediction")
        )
        chosen = {"true": true, "said": said, "both": true & said}
        types = sorted({tag[2:] for tag in self.task.labels} - {""})
        counts = {name: Counter(entity[-1] for entity in found) for name, found in chosen.items()}
        return pd.DataFrame({name: [counted[kind] for kind in types] for name, counted in counts.items()}, types)

    def most_common_answer(self, predictions: pd.DataFrame) -> Any:
        return [["O"] * len(tags) for tags in predictions["label"]]

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return (predictions["prediction"].map(entities_of) == predictions["label"].map(entities_of)).to_numpy()


def first_entity_type(tags: Sequence[str]) -> str:
    return next((tag[2:] for tag in tags if tag != "O"), NO_ENTITY)
