"""A sigmoid for each label."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.models.head import TaskHead

if TYPE_CHECKING:
    from torch import Tensor

_THRESHOLDS = sorted((step / 20 for step in range(1, 20)), key=lambda threshold: abs(threshold - 0.5))


class Head(TaskHead):
    def loss(self, logits: Tensor, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        from torch.nn import functional

        return functional.binary_cross_entropy_with_logits(logits, targets.float())

    def predictions(self, logits: np.ndarray) -> pd.DataFrame:
        labels = np.array(self.task.labels)
        chosen = [labels[row].tolist() for row in logits > logit(self.threshold)]
        return pd.DataFrame({"prediction": chosen, "label_logits": list(logits)})

    def pick_threshold(self, holdout: pd.DataFrame, wanted_precision: float | None) -> dict[str, Any]:
        """Pick one threshold for all labels, by the task's first metric. Ties go to the one nearest 0.5."""
        kind = kind_of(self.task)
        logits = np.stack(holdout["label_logits"].tolist())
        predicted = np.stack([logits > logit(threshold) for threshold in _THRESHOLDS])
        metric = scorer_of(self.task).metrics[self.task.metrics[0]].weighted
        scores = metric(kind.as_array(holdout["label"]), predicted, np.ones((1, len(holdout))))
        self.threshold = _THRESHOLDS[scores.argmax()]
        return {"threshold": self.threshold}

    def confidence(self, predictions: pd.DataFrame) -> np.ndarray:
        """Return the confidence in each example's least certain label."""
        probabilities = expit(np.stack(predictions["label_logits"].tolist()))
        return np.where(probabilities > self.threshold, probabilities, 1 - probabilities).min(axis=1)

    def fit_linear(
        self, features: Any, labels: np.ndarray, class_weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        from evalcore.models.tfidf import fit_logistic  # A fine-tuning need not wait for scikit-learn.

        weights, biases = zip(*(fit_logistic(features, applies.astype(int), 2) for applies in labels.T), strict=True)
        return np.diff(weights)[..., 0].T, np.diff(biases)[:, 0]
