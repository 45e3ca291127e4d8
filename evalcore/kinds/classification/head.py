import numpy as np
import pandas as pd
from torch import Tensor
from torch.nn import functional

from evalcore.models.head import TaskHead


class Head(TaskHead):
    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets)

    def predictions(self, logits: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"prediction": logits.argmax(axis=1), "logits": list(logits)})
