"""How a kind's examples and answers are shown to a person."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind import KindPart, kind_module
from evalcore.data.task import Task


class KindDisplay(KindPart):
    def written_answers(self, answers: pd.Series) -> list[Any]:
        """Spell predictions as the user's file would."""
        return answers.tolist()

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return {}

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        """Return each example's entry in a chart's legend."""
        raise NotImplementedError

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with `label` and `prediction` in a form that a person can read."""
        return rows

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        raise NotImplementedError

    def gold_text(self, example: pd.Series) -> str:
        return self.answer_text(example["label"], example)

    def card_paragraphs(self, example: pd.Series, said: list[tuple[pd.Series, str]]) -> list[str]:
        """Render an example as HTML paragraphs. `said` has each run's prediction, with its recipe's colour."""
        return [escape(example[name]) for name in ("text", "text2") if example.get(name)]

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        return []


def display_of(task: Task) -> KindDisplay:
    return kind_module(task.kind, "display").Display(task)
