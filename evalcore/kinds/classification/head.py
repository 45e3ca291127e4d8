from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evalcore.data.kind_scorer import scorer_of
from evalcore.data.optional_metrics import confidence_of, probabilities_of
from evalcore.models.head import TaskHead

if TYPE_CHECKING:
    from torch import Tensor

_MAX_THRESHOLDS = 500


class Head(TaskHead):
    def loss(self, logits: Tensor, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        from torch.nn import functional

        if class_weights is None:
            return functional.cross_entropy(logits, targets, label_smoothing=self.label_smoothing)
        losses = functional.cross_entropy(
            logits, targets, class_weights, reduction="none", label_smoothing=self.label_smoothing
        )
        return losses.mean()

    def predictions(self, logits: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame({"prediction": logits.argmax(axis=1), "logits": list(logits)})
        if self.threshold == 0.5:
            return frame
        return frame.assign(prediction=self._classes(self._of_positive(frame) > self.threshold))

    def _of_positive(self, predictions: pd.DataFrame) -> np.ndarray:
        return probabilities_of(predictions, self.task)[:, self.task.positive_class]

    def _classes(self, is_positive: np.ndarray) -> np.ndarray:
        return np.where(is_positive, self.task.positive_class, 1 - self.task.positive_class)

    def pick_threshold(self, holdout: pd.DataFrame, wanted_precision: float | None) -> dict[str, Any]:
        """Pick the threshold with the best first metric, or with the best recall at the wanted precision.

        The candidates lie halfway between the holdout's probabilities. Ties go to the one nearest 0.5.
        """
        probabilities = self._of_positive(holdout)
        scorer = scorer_of(self.task)
        distinct = np.unique(np.quantile(probabilities, np.linspace(0, 1, _MAX_THRESHOLDS), method="nearest"))
        thresholds = sorted([0.5, *(distinct[1:] + distinct[:-1]) / 2], key=lambda threshold: abs(threshold - 0.5))
        runs = [holdout.assign(prediction=self._classes(probabilities > threshold)) for threshold in thresholds]

        def scores(metric: str) -> np.ndarray:
            return scorer.scorer(metric, runs)(np.ones((1, len(holdout))))[:, 0] / 100

        if wanted_precision is None:
            self.threshold = float(thresholds[scores(self.task.metrics[0]).argmax()])
            return {"threshold": self.threshold}
        precisions = scores("precision")
        reaches = precisions >= wanted_precision - 1e-9
        merits = (precisions, scores("recall") * reaches)  # The last key sorts first.
        self.threshold = float(thresholds[np.lexsort([-merit for merit in merits])[0]])
        return {"threshold": self.threshold, "misses_precision": not reaches.any()}

    def confidence(self, predictions: pd.DataFrame) -> np.ndarray:
        return confidence_of(predictions, self.task)

    def fit_linear(
        self, features: Any, labels: np.ndarray, class_weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        from evalcore.models.tfidf import fit_logistic  # A fine-tuning need not wait for scikit-learn.

        return fit_logistic(
            features, labels, len(self.task.labels), None if class_weights is None else class_weights[labels]
        )
