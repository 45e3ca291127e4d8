"""Entity-level metrics, counted as conlleval and seqeval count them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind_scorer import KindScorer, Metric, Predictions, divide_or_zero, f1_or_one
from evalcore.data.readers.tags import Entity
from evalcore.kinds.tagging import Tagging

NO_ENTITY = "(no entity)"


# In these metrics, `gold` is each sentence's number of entities, and `counts` holds each run's [sentences, 2] counts:
# the entities that it got right, and all that it predicted.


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
        "accuracy": Metric("word accuracy", recall),
    }
    kind: Tagging

    @property
    def metric_names(self) -> list[str]:
        return ["accuracy"] if self.task.tags_every_word else ["f1", "precision", "recall"]

    def _counts(self, predicted: Iterable[Sequence[str]], gold: Sequence[set[Entity]]) -> np.ndarray:
        pairs = zip(map(self.kind.entities, predicted), gold, strict=True)
        return np.array([(len(true.intersection(found)), len(found)) for found, true in pairs])

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        gold = [set(self.kind.entities(tags)) for tags in runs[0]["label"]]
        return np.array(list(map(len, gold))), np.stack([self._counts(run["prediction"], gold) for run in runs])

    def row_scores(self, metric: str, runs: Sequence[Predictions]) -> tuple[str, np.ndarray]:
        gold, counts = self.metric_inputs(runs)
        title = f"{self.metric_title(self.metric_names[0])} per sentence"
        return title, f1_or_one(counts[:, :, 0], counts[:, :, 1] + gold)

    def row_classes(self, rows: pd.DataFrame) -> pd.Series:
        return rows["label"].map(lambda tags: sorted({name for *_, name in self.kind.entities(tags)}) or [NO_ENTITY])

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Count whole entities, by type."""
        true, said = (
            {(row, *entity) for row, tags in enumerate(predictions[name]) for entity in self.kind.entities(tags)}
            for name in ("label", "prediction")
        )
        chosen = {"true": true, "said": said, "both": true & said}
        types = sorted({name for tag in self.task.labels for *_, name in self.kind.entities([tag])})
        counts = {name: Counter(entity[-1] for entity in found) for name, found in chosen.items()}
        return pd.DataFrame({name: [counted[kind] for kind in types] for name, counted in counts.items()}, types)

    def most_common_answer(self, predictions: pd.DataFrame) -> Any:
        usual = predictions["label"].explode().mode()[0] if self.task.tags_every_word else "O"
        return [[usual] * len(tags) for tags in predictions["label"]]

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return (
            predictions["prediction"].map(self.kind.entities) == predictions["label"].map(self.kind.entities)
        ).to_numpy()


def first_entity_type(tags: Sequence[str]) -> str:
    return next((tag[2:] for tag in tags if tag != "O"), NO_ENTITY)
