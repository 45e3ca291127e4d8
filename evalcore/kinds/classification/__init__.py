"""One or two texts belong to one of several classes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from evalcore.data.readers import values
from evalcore.errors import EvalcoreError, Message, suggest_name
from evalcore.kinds.classification.single_label import SingleLabel, match_outputs, plain_label

_SKEWED_SHARE = 0.7


class Classification(SingleLabel):
    label_fields = ("label_names", "positive")
    may_be_symmetric = True
    splits_keep_lone_labels = True
    has_linear_model = True
    has_classes = True
    draws_by_class = True
    settings = ("head_labels", "label_smoothing", "class_weights")

    @property
    def has_threshold(self) -> bool:
        return len(self.task.labels) == 2

    @property
    def output_names(self) -> Sequence[str]:
        return self.task.spelt_labels

    def is_skewed(self, rows: pd.DataFrame) -> bool:
        return bool(rows["label"].value_counts(normalize=True).max() >= _SKEWED_SHARE)

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        return match_outputs(head, renamed, self.task)

    def class_weights(self, given: str | Mapping[str, float], labels: np.ndarray) -> np.ndarray:
        names = list(map(plain_label, self.task.labels))
        if isinstance(given, str):
            return len(labels) / len(names) / np.bincount(labels, minlength=len(names)).clip(min=1)
        weights = np.ones(len(names))
        for name, weight in given.items():
            label = plain_label(values.class_among(name, self.task.labels))
            if label not in names:
                raise EvalcoreError(
                    Message(
                        "{class_weights}: {} has no class '{}'. {}",
                        self.task.title,
                        name,
                        suggest_name(name, self.task.labels[:30]),
                    )
                )
            weights[names.index(label)] = weight
        return weights
