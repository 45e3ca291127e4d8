"""Show tagging examples."""

from collections import Counter
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind_display import KindDisplay
from evalcore.data.readers.tags import entities_of
from evalcore.kinds.tagging.metrics import NO_ENTITY, first_entity_type


class Display(KindDisplay):
    def written_answers(self, answers: pd.Series) -> list[str]:
        return list(map(" ".join, answers))

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return dict(sorted(Counter(name for tags in rows["label"] for *_, name in entities_of(tags)).items()))

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return labels.map(first_entity_type).to_numpy()

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        tags = {name: rows[name].map(" ".join) for name in ("label", "prediction") if name in rows}
        return rows.assign(**tags).drop(columns="words", errors="ignore")

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        named = (f"{' '.join(example['words'][first:end])} ({name})" for first, end, name in entities_of(answer))
        return " + ".join(named) or NO_ENTITY

    def card_paragraphs(self, example: pd.Series, said: list[tuple[pd.Series, str]]) -> list[str]:
        words = list(map(escape, example["words"]))
        for first, end, _ in entities_of(example["label"]):
            words[first] = f"<mark>{words[first]}"
            words[end - 1] += "</mark>"
        return [" ".join(words)]

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        return [
            "The gold entities are shaded. A prediction is right if it has all of a sentence's entities, and no other."
        ]
