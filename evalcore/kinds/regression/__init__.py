"""One or two texts have a score."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalcore.kinds.regression.metrics import pearson, spearman
from evalcore.tasks.kind import Kind, Metric, Predictions
from evalcore.tasks.own import values
from evalcore.tasks.own.columns import read_texts, sample_values
from evalcore.tasks.own.source import AmbiguousDataError, OwnData
from evalcore.tasks.own.tables import RawTable, plain

_MOST_NUMBERED_CLASSES = 20
_STRATA = 10


class Regression(Kind):
    metrics = {"spearman": Metric("Spearman", spearman, -100), "pearson": Metric("Pearson", pearson, -100)}
    is_continuous = may_be_symmetric = has_linear_model = True
    problem_type = "regression"

    def parse_label(self, text: str) -> float:
        low, high = self.task.score_range or (-math.inf, math.inf)
        if (score := values.number(text)) is None or not low <= score <= high:
            raise ValueError(f"a score from {low:g} to {high:g}")
        return float(score)

    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        """Mostly numbers is enough: a stray word among scores is then an error, where as a class it would pass."""
        labels = sample_values(table, column)
        numbers = [value for value in map(values.number, labels) if value is not None]
        if len(numbers) * 2 <= len(labels) or column in table.label_names:
            return False
        pairs = [text for text in labels if "," in text]
        if pairs and {part for text in pairs for part in text.split(",")} <= set(labels):
            raise AmbiguousDataError(
                f"{table.source}: '{min(pairs)}' could be one score or two labels.",
                "Say `kind: regression` or `kind: multilabel`.",
                "kind",
            )
        # Many classes are numbered from 0 or 1 with no gap. Whole scores rarely are.
        distinct = set(numbers) - {-1, -100} or set(numbers)  # those may mark unlabelled rows
        is_numbering = min(distinct) in (0, 1) and len(distinct) == max(distinct) - min(distinct) + 1
        many = len(distinct) > _MOST_NUMBERED_CLASSES and (not is_numbering or plain(column) in ("score", "rating"))
        return many or any(value != value.to_integral_value() for value in distinct)

    @classmethod
    def read_rows(cls, table: RawTable, columns: OwnData) -> pd.DataFrame:
        return read_texts(table, columns).assign(label=values.scores(table, table.need(columns.label or "")))

    @classmethod
    def unlabelled_marks(cls, counts: Mapping[str, int], columns: OwnData) -> dict[str, bool]:
        """-1 or -100, where no other score is negative."""
        marks = {label: False for label in ("-1", "-100") if label in counts}
        are_alone = not any(label.startswith("-") for label in counts.keys() - marks.keys())
        return (marks if are_alone else {}) | ({"": True} if columns.is_hub else {})

    def targets(self, labels: pd.Series) -> np.ndarray:
        mean, deviation = self.task.score_scale or (0, 1)
        return ((labels.to_numpy(float) - mean) / deviation).astype(np.float32)

    def strata(self, labels: pd.Series) -> pd.Series:
        return (labels.rank(method="first") - 1) * _STRATA // len(labels)

    def read_predictions(self, table: RawTable, column: str) -> list[float]:
        return values.scores(table, column)

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        gold, predicted = super().metric_inputs(runs)
        predicted[_is_constant(predicted)] = 0
        return np.zeros_like(gold) if _is_constant(gold) else gold, predicted

    def is_collapsed(self, predictions: pd.DataFrame) -> bool:
        return any(_is_constant(predictions[name].to_numpy()) for name in ("prediction", "label"))

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return (predictions["prediction"] - predictions["label"]).abs().to_numpy() <= _tolerance(predictions)

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return np.full(len(labels), "score")

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        return f"{answer:.2f}"

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        margin = _tolerance(examples)
        return [f"A score counts as right within {margin:.2g} of its label: half the labels' standard deviation."]


def _is_constant(scores: np.ndarray) -> np.ndarray:
    """Along the last axis. A collapsed regressor's outputs still differ by float32 rounding."""
    return np.ptp(scores, axis=-1) <= 1e-6 * np.abs(scores).max(axis=-1)


def _tolerance(rows: pd.DataFrame) -> float:
    return float(rows["label"].to_numpy().std() / 2)
