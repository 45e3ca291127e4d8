"""One or two texts have a score."""

import numpy as np
import pandas as pd

from evalcore.data.kind import Kind


class Regression(Kind):
    is_continuous = True
    may_be_symmetric = True
    has_linear_model = True
    problem_type = "regression"

    def targets(self, labels: pd.Series) -> np.ndarray:
        mean, deviation = self.task.score_scale or (0, 1)
        return ((labels.to_numpy(float) - mean) / deviation).astype(np.float32)
