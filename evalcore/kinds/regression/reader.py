"""Read regression data."""

import math
from collections.abc import Mapping

import pandas as pd

from evalcore.data.kind_reader import KindReader
from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, normalise_name
from evalcore.data.user.columns import read_texts, sample_values
from evalcore.data.user.config import AmbiguousDataError, DatasetConfig
from evalcore.errors import Message

_MOST_NUMBERED_CLASSES = 20
_STRATA = 10


class Reader(KindReader):
    def parse_label(self, text: str) -> float:
        low, high = self.task.score_range or (-math.inf, math.inf)
        score = values.parse_number(text)
        if score is None or not low <= score <= high:
            raise ValueError(f"a score from {low:g} to {high:g}")
        return float(score)

    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        """Accept a column of mostly numbers. A stray word is then an error, instead of silently becoming a class."""
        labels = sample_values(table, column)
        numbers = [value for value in map(values.parse_number, labels) if value is not None]
        if len(numbers) * 2 <= len(labels) or column in table.label_names:
            return False
        pairs = [text for text in labels if "," in text]
        if pairs and {part for text in pairs for part in text.split(",")} <= set(labels):
            raise AmbiguousDataError(
                f"{table.source}: '{min(pairs)}' could be one score or two labels.",
                Message("Say `{kind}: regression` or `{kind}: multilabel`."),
                "kind",
            )
        is_named_a_score = normalise_name(column) in ("score", "rating")
        for alike in [] if is_named_a_score else values.spellings_that_may_differ(labels):
            raise AmbiguousDataError(
                f"{table.source}: {' and '.join(alike)} could be one score, or different classes.",
                Message("Say `{kind}: regression` or `{kind}: classification`."),
                "kind",
            )
        # Classes are often numbered from 0 or 1 without gaps. Integer scores rarely are.
        distinct = set(numbers) - {-1, -100} or set(numbers)  # These two may mark unlabelled rows.
        is_numbering = min(distinct) in (0, 1) and len(distinct) == max(distinct) - min(distinct) + 1
        many = len(distinct) > _MOST_NUMBERED_CLASSES and (not is_numbering or is_named_a_score)
        return many or any(value != value.to_integral_value() for value in distinct)

    @classmethod
    def placeholder_labels(cls, counts: Mapping[str, int], columns: DatasetConfig) -> dict[str, bool]:
        """Suspect -1 and -100, if no other score is negative."""
        marks = {label: False for label in ("-1", "-100") if label in counts}
        are_alone = not any(label.startswith("-") for label in counts.keys() - marks.keys())
        return (marks if are_alone else {}) | ({"": True} if columns.is_hub else {})

    @classmethod
    def read_rows(cls, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        return read_texts(table, columns).assign(
            label=values.read_numbers(table, table.require_column(columns.label or ""))
        )

    def strata(self, labels: pd.Series) -> pd.Series:
        return (labels.rank(method="first") - 1) * _STRATA // len(labels)

    def read_predictions(self, table: RawTable, column: str) -> list[float]:
        return values.read_numbers(table, column)
