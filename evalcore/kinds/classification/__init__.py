"""One or two texts belong to one of several classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError, suggest
from evalcore.kinds.classification.metrics import accuracy, f1, macro_f1, matthews
from evalcore.kinds.classification.single_label import SingleLabel, plain_label
from evalcore.tasks.kind import Metric, Splits
from evalcore.tasks.own import values
from evalcore.tasks.own.columns import read_texts
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.tables import RawTable

MAX_CLASSES = 1000


class Classification(SingleLabel):
    metrics = {
        "accuracy": Metric("accuracy", accuracy),
        "matthews": Metric("Matthews", matthews),
        "macro_f1": Metric("macro F1", macro_f1),
        "f1": Metric("F1", f1),
    }
    may_be_symmetric = splits_keep_lone_labels = True
    settings = ("head_labels", "label_smoothing", "class_weights")

    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        return True

    @classmethod
    def read_rows(cls, table: RawTable, columns: OwnData) -> pd.DataFrame:
        return read_texts(table, columns).assign(label=values.class_names(table, table.need(columns.label or "")))

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: OwnData) -> dict[str, Any]:
        labels = values.in_order(set(splits["train"]["label"]))
        if not 2 <= len(labels) <= MAX_CLASSES:
            raise EvalcoreError(
                f"{tables['train'].source}: '{columns.label}' has {len(labels):,} different values, and a "
                f"classification takes 2 to {MAX_CLASSES:,}. Name another column with `label`, or another `kind`."
            )
        for split, rows in splits.items():
            if len(unknown := rows["label"][~rows["label"].isin(labels)]):
                raise EvalcoreError(
                    f"{tables[split].where(unknown.index[0])}: the label '{unknown.iloc[0][:40]}' is in no training "
                    f"row. {suggest(unknown.iloc[0], labels[:30])}"
                )
            rows["label"] = rows["label"].map({label: index for index, label in enumerate(labels)})
        is_sentiment = labels == ("negative", "positive") and "text2" not in splits["train"]
        return {"labels": labels, "zero_shot": "sentiment" if is_sentiment else None}

    def warnings(self, rows: pd.DataFrame, table: RawTable) -> list[str]:
        return [
            f"{table.where(index)}: no other row has the label '{self.task.labels[label][:40]}'. Is it a slip?"
            for index, label in rows["label"].drop_duplicates(keep=False)[:1].items()
        ]

    @property
    def output_names(self) -> Sequence[str]:
        return self.task.labels

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        super().head_order(head, renamed)
        labels, renamed = self.task.labels, renamed or {}
        if unknown := sorted(renamed.keys() - set(head)):
            raise EvalcoreError(
                f"head_labels names '{unknown[0]}', which its head does not have. {suggest(unknown[0], head)}"
            )
        names = [plain_label(renamed.get(name, name)) for name in head]
        if sorted(names) != sorted(map(plain_label, labels)):
            example = ", ".join(f"{output}: {label}" for output, label in zip(head, labels, strict=True))
            raise EvalcoreError(
                f"its head's labels ({', '.join(head)}) do not say which is which of {self.task.title}'s "
                f"({', '.join(labels)}). Match them yourself, in the form head_labels: {{{example}}}"
            )
        return [names.index(plain_label(label)) for label in labels]

    def class_weights(self, given: str | Mapping[str, float], labels: np.ndarray) -> np.ndarray:
        names = list(map(plain_label, self.task.labels))
        if isinstance(given, str):
            return len(labels) / len(names) / np.bincount(labels, minlength=len(names)).clip(min=1)
        weights = np.ones(len(names))
        for name, weight in given.items():
            if (label := plain_label(values.class_name(name))) not in names:
                raise EvalcoreError(
                    f"class_weights: {self.task.title} has no class '{name}'. {suggest(name, self.task.labels[:30])}"
                )
            weights[names.index(label)] = weight
        return weights

    @property
    def metric_names(self) -> list[str]:
        return [name for name in self.metrics if name != "f1" or len(self.task.labels) == 2]
