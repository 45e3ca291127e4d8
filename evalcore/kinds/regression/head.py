from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evalcore.models.head import TaskHead

if TYPE_CHECKING:
    from torch import Tensor


class Head(TaskHead):
    def loss(self, logits: Tensor, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        from torch.nn import functional

        return functional.mse_loss(logits[:, 0], targets)

    def predictions(self, logits: np.ndarray) -> pd.DataFrame:
        if self.score_scale == (0, 1):
            return pd.DataFrame({"prediction": logits[:, 0]})
        mean, deviation = self.score_scale
        return pd.DataFrame({"prediction": mean + deviation * logits[:, 0].astype(float)})

    def fit_linear(
        self, features: Any, labels: np.ndarray, class_weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.linear_model import Ridge  # A fine-tuning need not wait for scikit-learn.

        model = Ridge().fit(features, labels)
        return model.coef_[:, None], np.array([model.intercept_])
