import numpy as np
import pandas as pd
from torch import Tensor
from torch.nn import functional

from evalcore.models.head import TaskHead


class Head(TaskHead):
    def loss(self, logits: Tensor, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        return functional.mse_loss(logits[:, 0], targets)

    def predictions(self, logits: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"prediction": logits[:, 0]})
