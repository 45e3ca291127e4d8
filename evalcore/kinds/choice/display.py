"""Show choice examples."""

from html import escape

import pandas as pd

from evalcore.kinds.classification.single_label import SingleLabelDisplay


class Display(SingleLabelDisplay):
    def card_paragraphs(self, example: pd.Series, said: list[tuple[pd.Series, str]]) -> list[str]:
        options = zip(self.task.labels, example["options"], strict=True)
        return [*super().card_paragraphs(example, said), *(f"{letter}. {escape(text)}" for letter, text in options)]
