"""One or two texts belong to one of several classes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError, suggest
from evalcore.kinds.classification.metrics import accuracy, f1, macro_f1, matthews
from evalcore.kinds.classification.single_label import SingleLabel, match_outputs, plain_label
from evalcore.tasks.kind import Metric, Splits
from evalcore.tasks.own import values
from evalcore.tasks.own.columns import read_texts
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.tables import RawTable

MAX_CLASSES = 1000


def placeholder_label(names: pd.Series) -> str:
    """One that public sets give to rows without a label. On a scale such as −1, 0, 1 it is a class, unless rare."""
    others = set(names) - {"-1", "-100", "-", "?"}
    for name, share in names[~names.isin(others)].value_counts().div(len(names)).items():
        is_on_a_scale = name == "-1" and ("-2" in others or (others <= {"0", "1"} and share >= 0.02))
        if len(others) > 1 and not is_on_a_scale and "+" not in others:
            return str(name)
    return ""


def combined_labels(labels: Sequence[str]) -> list[str]:
    """Those with a separator in them, and a part that another label has too."""
    parts = {label: {part.strip() for part in re.split("[,;|]", label)} for label in labels}
    uses = Counter(part for own in parts.values() for part in own)
    return [label for label, own in parts.items() if len(own) > 1 and any(uses[part] > 1 for part in own)]


def unknown_label(table: RawTable, index: int, label: str, labels: Sequence[str]) -> EvalcoreError:
    return EvalcoreError(
        f"{table.where(index)}: the label '{label[:40]}' is in no training row. {suggest(label, labels[:30])}"
    )


class Classification(SingleLabel):
    metrics = {
        "accuracy": Metric("accuracy", accuracy),
        "matthews": Metric("Matthews", matthews, -100),
        "macro_f1": Metric("macro F1", macro_f1),
        "f1": Metric("F1", f1),
    }
    may_be_symmetric = has_label_names = splits_keep_lone_labels = has_linear_model = has_classes = True
    settings = ("head_labels", "label_smoothing", "class_weights")

    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        return True

    @classmethod
    def read_rows(cls, table: RawTable, columns: OwnData) -> pd.DataFrame:
        names = values.class_names(table, table.need(columns.label or ""))
        if columns.label_names:
            names = [values.class_name(*values.named([n], columns.label_names, table, i)) for i, n in enumerate(names)]
        return read_texts(table, columns).assign(label=names)

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: OwnData) -> dict[str, Any]:
        table, names = tables["train"], splits["train"]["label"]
        labels = values.in_order(set(names))
        if not 2 <= len(labels) <= MAX_CLASSES:
            raise EvalcoreError(
                f"{table.source}: '{columns.label}' has {len(labels):,} different values, and a "
                f"classification takes 2 to {MAX_CLASSES:,}. Name another column with `label`, or another `kind`."
            )
        caveat = ""
        if placeholder := placeholder_label(names):
            caveat = f"The label {placeholder}, which often means that a row has no label, is counted as a class."
            table.warnings.append(
                f"{table.where(names.tolist().index(placeholder))}: {caveat} It is on {(names == placeholder).sum():,} "
                f"of {len(names):,} rows. Leave them out with `skip_labels: ['{placeholder}']`."
            )
        for split, rows in splits.items():
            if len(unknown := rows["label"][~rows["label"].isin(labels)]):
                raise unknown_label(tables[split], unknown.index[0], unknown.iloc[0], labels)
            rows["label"] = rows["label"].map({label: index for index, label in enumerate(labels)})
        is_sentiment = labels == ("negative", "positive") and "text2" not in splits["train"]
        return {
            "labels": labels,
            "spellings": values.spellings(columns.label_names or values.texts(table, table.need(columns.label or ""))),
            "zero_shot": "sentiment" if is_sentiment else None,
            "caveat": caveat,
        }

    def warnings(self, rows: pd.DataFrame, table: RawTable) -> list[str]:
        combined = [
            f"{table.source}: '{label[:40]}' is read as one class. If it is several labels, say `kind: multilabel`."
            for label in combined_labels(self.task.labels)[:1]
        ]
        return combined + [
            f"{table.where(index)}: no other row has the label '{self.task.labels[label][:40]}'. Is it a slip?"
            for index, label in rows["label"].drop_duplicates(keep=False)[:1].items()
        ]

    @property
    def output_names(self) -> Sequence[str]:
        return [self.task.spellings.get(label, label) for label in self.task.labels]

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        super().head_order(head, renamed)
        return match_outputs(head, renamed, self.task)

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

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        true, said = predictions["label"].to_numpy(), predictions["prediction"].to_numpy()
        chosen = {"true": true, "said": said, "both": true[true == said]}
        counts = {name: np.bincount(labels, minlength=len(self.task.labels)) for name, labels in chosen.items()}
        return pd.DataFrame(counts, self.task.labels)

    @property
    def metric_names(self) -> list[str]:
        return [name for name in self.metrics if name != "f1" or len(self.task.labels) == 2]
