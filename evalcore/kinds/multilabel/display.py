"""Show multilabel examples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind_display import KindDisplay


class Display(KindDisplay):
    def written_answers(self, answers: pd.Series) -> list[str]:
        return [(self.task.separator or "|").join(map(self.task.spelling, labels)) for labels in answers]

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return dict(zip(self.task.spelt_labels, self.kind.as_array(rows["label"]).sum(axis=0).tolist(), strict=True))

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return np.array(
            ["(several)" if len(row) > 1 else self.task.spelling("".join(row)) or "(none)" for row in labels]
        )

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        def joined(labels: Sequence[str]) -> str:
            return " | ".join(map(self.task.spelling, labels))

        return rows.assign(**{name: rows[name].map(joined) for name in ("label", "prediction") if name in rows})

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        return " + ".join(map(self.task.spelling, answer)) or "(none)"

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        return ["A prediction is right if it has all of an example's labels, and no other."]
