from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from evalcore.models.head import TaskHead
from evalcore.models.tfidf import fit_logistic


class Head(TaskHead):
    def loss(self, logits: Tensor, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        if class_weights is None:
            return functional.cross_entropy(logits, targets, label_smoothing=self.label_smoothing)
        losses = functional.cross_entropy(
            logits, targets, class_weights, reduction="none", label_smoothing=self.label_smoothing
        )
        return losses.mean()

    def predictions(self, logits: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"prediction": logits.argmax(axis=1), "logits": list(logits)})

    def confidence(self, predictions: pd.DataFrame) -> np.ndarray:
        return softmax(np.stack(predictions["logits"].tolist()), axis=1).max(axis=1)

    def fit_linear(
        self, features: Any, labels: np.ndarray, class_weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return fit_logistic(
            features, labels, len(self.task.labels), None if class_weights is None else class_weights[labels]
        )
