"""One or two texts have any number of labels. A `label` and a `prediction` are lists of names, in the task's order."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from evalcore.data.kind import Kind
from evalcore.kinds.classification.single_label import match_outputs


class MultiLabel(Kind):
    roles = {"text": "Text", "text2": "Second text", "label": "Labels", "options": "Or a column for each label"}
    label_fields = ("label_names", "separator")
    options_are_labels = True
    answers_may_be_empty = True
    may_be_symmetric = True
    has_linear_model = True
    has_classes = True
    settings = ("head_labels",)
    problem_type = "multi_label_classification"

    @property
    def has_threshold(self) -> bool:
        return True

    @property
    def output_names(self) -> Sequence[str]:
        return self.task.spelt_labels

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        return match_outputs(head, renamed, self.task)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {label: place for place, label in enumerate(self.task.labels)}

    def as_array(self, answers: pd.Series) -> np.ndarray:
        """Return a boolean [examples, labels] matrix."""
        matrix = np.zeros((len(answers), len(self.task.labels)), bool)
        examples = np.repeat(np.arange(len(answers)), [len(row) for row in answers])
        matrix[examples, [self._places[name] for row in answers for name in row]] = True
        return matrix
