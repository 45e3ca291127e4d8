"""Show tagging examples."""

from collections import Counter
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind_display import KindDisplay
from evalcore.kinds.tagging import Tagging
from evalcore.kinds.tagging.metrics import NO_ENTITY, first_entity_type


class Display(KindDisplay):
    kind: Tagging

    def written_answers(self, answers: pd.Series) -> list[str]:
        return list(map(" ".join, answers))

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return dict(sorted(Counter(name for tags in rows["label"] for *_, name in self.kind.entities(tags)).items()))

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        if self.task.tags_every_word:
            return labels.map(lambda tags: f"starts with {tags[0]}").to_numpy()
        return labels.map(first_entity_type).to_numpy()

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        tags = {name: rows[name].map(" ".join) for name in ("label", "prediction") if name in rows}
        return rows.assign(**tags).drop(columns="words", errors="ignore")

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        if self.task.tags_every_word:
            return " ".join(answer)
        named = (f"{' '.join(example['words'][first:end])} ({name})" for first, end, name in self.kind.entities(answer))
        return " + ".join(named) or NO_ENTITY

    def card_paragraphs(self, example: pd.Series, said: list[tuple[pd.Series, str]]) -> list[str]:
        words = list(map(escape, example["words"]))
        for first, end, _ in () if self.task.tags_every_word else self.kind.entities(example["label"]):
            words[first] = f"<mark>{words[first]}"
            words[end - 1] += "</mark>"
        return [" ".join(words)]

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        if self.task.tags_every_word:
            return ["A prediction is right if every word of the sentence has its tag."]
        return [
            "The gold entities are shaded. A prediction is right if it has all of a sentence's entities, and no other."
        ]
