"""Show regression examples."""

from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind_display import KindDisplay
from evalcore.kinds.regression.metrics import right_within


class Display(KindDisplay):
    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return np.full(len(labels), "score")

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        return f"{answer:.2f}"

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        margin = right_within(examples)
        return [f"A score counts as right within {margin:.2g} of its label: half the labels' standard deviation."]
