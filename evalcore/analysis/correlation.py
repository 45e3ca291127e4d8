"""Correlate a score with a measure of geometry."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

MIN_RECIPES = 4
_Z = 1.959964


@dataclass(frozen=True)
class Correlation:
    value: float
    interval: tuple[float, float] | None
    """The 95% interval. None with fewer than MIN_RECIPES recipes."""

    @property
    def covers_zero(self) -> bool:
        return self.interval is None or self.interval[0] <= 0 <= self.interval[1]


def correlate(x: np.ndarray, y: np.ndarray, recipes: int, method: str) -> Correlation | None:
    """Return the `pearson` or `spearman` correlation of two [runs] arrays, or None if it is undefined.

    Seeds of one recipe are near copies, so Fisher's interval uses the number of recipes as the sample size. That is
    exact when seeds are identical, and too wide otherwise.
    """
    if len(x) < 3 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    if method == "spearman":
        x = pd.Series(x).rank().to_numpy()
        y = pd.Series(y).rank().to_numpy()
    value = float(np.corrcoef(x, y)[0, 1])
    if recipes < MIN_RECIPES:
        return Correlation(value, None)
    inflation = 1 + value**2 / 2 if method == "spearman" else 1  # Bonett and Wright 2000
    half = _Z * math.sqrt(inflation / (recipes - 3))
    # A few recipes can be in perfect order by chance, so that must not give an interval of zero width.
    limit = 1 - 6 / (recipes**3 - recipes) if method == "spearman" else 1 - 1e-9
    z = math.atanh(min(max(value, -limit), limit))
    return Correlation(value, (min(math.tanh(z - half), value), max(math.tanh(z + half), value)))
