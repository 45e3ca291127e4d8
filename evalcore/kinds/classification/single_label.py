"""What classification and choice share: an answer is one of the task's labels, stored as its index."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.tasks.kind import Kind
from evalcore.tasks.own import values
from evalcore.tasks.own.tables import RawTable


def plain_label(name: str) -> str:
    return re.sub(r"(?<=.)[\s_-]+", " ", name.strip().lower())


class SingleLabel(Kind):
    @cached_property
    def _ids(self) -> dict[str, int]:
        """By each spelling of a class: its name, `1` and `1.0`."""
        numbers = {f"{index}{end}": index for index in range(len(self.task.labels)) for end in ("", ".0", ",0")}
        names = {plain_label(name): index for index, name in enumerate(self.task.labels)}
        # Where classes are named by numbers, an id would be mistaken for a name.
        return names if any(name.isdecimal() for name in names) else numbers | names

    def parse_label(self, text: str) -> int:
        if (label := self._ids.get(plain_label(text))) is None:
            raise ValueError("one of " + ", ".join(f"{name} ({index})" for index, name in enumerate(self.task.labels)))
        return label

    def read_predictions(self, table: RawTable, column: str) -> list[int]:
        names = values.class_names(table, column)
        for index, name in enumerate(names):
            if plain_label(name) not in self._ids:
                raise EvalcoreError(
                    f"{table.where(index)}: '{name[:40]}' is not one of {', '.join(self.task.labels[:30])}."
                )
        return [self._ids[plain_label(name)] for name in names]

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return {name: int((rows["label"] == index).sum()) for index, name in enumerate(self.task.labels)}

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return np.array(self.task.labels)[labels]

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(
            **{name: rows[name].map(self.answer_text) for name in ("label", "prediction") if name in rows}
        )

    def answer_text(self, answer: Any) -> str:
        return self.task.labels[int(answer)]
