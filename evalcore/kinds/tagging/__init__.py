"""Tagging, of entities or of every word.

A row has its `words`, the same words joined as `text`, and one tag for each in `label`.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from evalcore.data.kind import Kind
from evalcore.data.readers.conll import LAST_TAGS
from evalcore.data.readers.tags import TAG_COLUMNS, WORD_CLASS_COLUMNS, Entity, entities_of
from evalcore.kinds.classification.single_label import match_outputs

SPAN_COLUMNS = ("label", "labels", "entities", "spans", "ents")


class Tagging(Kind):
    roles = {"text": "Words", "label": "Tags"}
    label_fields = ("label_names",)
    answers_fit_one_row = True
    has_windows = True
    has_classes = True
    prediction_columns = (*TAG_COLUMNS, LAST_TAGS, *SPAN_COLUMNS, *WORD_CLASS_COLUMNS)
    settings = ("head_labels", "label_smoothing")
    auto_class = "AutoModelForTokenClassification"
    suits_decoders = False

    @property
    def output_names(self) -> Sequence[str]:
        return self.task.labels

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        return match_outputs(head, renamed, self.task)

    def entities(self, tags: Sequence[str]) -> list[Entity]:
        """Where every word has a class, each word counts as an entity of that type."""
        if self.task.tags_every_word:
            return [(index, index + 1, tag) for index, tag in enumerate(tags)]
        return entities_of(tags)

    def as_array(self, answers: pd.Series) -> np.ndarray:
        return answers.map(list).to_numpy()
