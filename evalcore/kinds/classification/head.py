import numpy as np
import pandas as pd
from torch import Tensor
from torch.nn import functional

from evalcore.models.head import TaskHead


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
