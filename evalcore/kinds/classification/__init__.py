"""One or two texts belong to one of several classes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError, suggest
from evalcore.kinds.classification.labels import joining_sign, placeholders, positive_class
from evalcore.kinds.classification.metrics import accuracy, f1, macro_f1, matthews
from evalcore.kinds.classification.single_label import SingleLabel, match_outputs, plain_label
from evalcore.tasks.catalogue import CATALOGUE
from evalcore.tasks.kind import Metric, Predictions, Splits
from evalcore.tasks.own import values
from evalcore.tasks.own.columns import read_texts, sample_values
from evalcore.tasks.own.source import AmbiguousDataError, OwnData
from evalcore.tasks.own.tables import RawTable, is_blank

MAX_CLASSES = 1000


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
    label_fields = ("label_names", "positive")
    may_be_symmetric = splits_keep_lone_labels = has_linear_model = has_classes = True
    settings = ("head_labels", "label_smoothing", "class_weights")

    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        if column not in table.label_names and (joined := joining_sign(set(sample_values(table, column)))):
            raise AmbiguousDataError(
                f"{table.source}: '{joined[1][:40]}' could be one class or several labels.",
                f"Say `kind: classification`, or `separator: {json.dumps(joined[0])}`.",
                "kind",
            )
        return True

    @classmethod
    def unlabelled_marks(cls, counts: Mapping[str, int], columns: OwnData) -> dict[str, bool]:
        return placeholders(counts, columns)

    @classmethod
    def read_rows(cls, table: RawTable, columns: OwnData) -> pd.DataFrame:
        written = _written(table, columns)
        names = {text: values.class_name(text) for text in set(written)}
        return read_texts(table, columns).assign(label=[names[text] for text in written])

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: OwnData) -> dict[str, Any]:
        table, found = tables["train"], set(splits["train"]["label"])
        source = tuple(map(values.class_name, columns.label_names))
        skipped = {values.class_name(label) for label in columns.skip_labels}
        labels = tuple(label for index, label in enumerate(source) if not skipped & {label, str(index)})
        labels = labels or values.in_order(found)
        if len(found) < 2 or len(labels) > MAX_CLASSES:
            raise EvalcoreError(
                f"{table.source}: '{columns.label}' has {len(found):,} different values, and a "
                f"classification takes 2 to {MAX_CLASSES:,}. Name another column with `label`, or another `kind`."
            )
        for split, rows in splits.items():
            if len(unknown := rows["label"][~rows["label"].isin(labels)]):
                raise unknown_label(tables[split], unknown.index[0], unknown.iloc[0], labels)
            rows["label"] = rows["label"].map({label: index for index, label in enumerate(labels)})
        spellings = values.spellings(columns.label_names or _written(table, columns))
        if (positive := positive_class(labels, columns)) is None and columns.metric == "f1":
            raise AmbiguousDataError(
                f"{table.source}: F1 is that of one class, and the names do not say which.",
                f"Say `positive: {spellings[labels[0]]}` or `positive: {spellings[labels[1]]}`.",
                "positive",
            )
        if not source and len(labels) == 2 and positive == 1 and not any(map(values.number, labels)):
            source = labels  # sorted, or numbered with 1 for the positive class: both give these ids
        is_sentiment = set(labels) == {"negative", "positive"} and "text2" not in splits["train"]
        return {
            "labels": labels,
            "source_labels": source,
            "positive": positive,
            "spellings": spellings,
            "zero_shot": "sentiment" if is_sentiment else None,
        }

    def warnings(self, rows: pd.DataFrame, table: RawTable) -> list[str]:
        return [
            f"{table.where(index)}: no other row has the label '{self.task.spelt_labels[label][:40]}'. Is it a slip?"
            for index, label in rows["label"].drop_duplicates(keep=False)[:1].items()
        ]

    @property
    def output_names(self) -> Sequence[str]:
        return self.task.spelt_labels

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

    def metric_title(self, metric: str) -> str:
        if metric != "f1" or self.task.name in CATALOGUE or self.task.positive is None or len(self.task.labels) != 2:
            return super().metric_title(metric)
        return f"F1 of {self.task.spelt_labels[self.task.positive].replace(', ', ' ')}"

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        """`f1` is that of class 1, and no other metric depends on the order of the classes."""
        gold, predicted = super().metric_inputs(runs)
        return (1 - gold, 1 - predicted) if self.task.positive == 0 else (gold, predicted)


def _written(table: RawTable, columns: OwnData) -> list[str]:
    """Each row's class as the user spells it. A list of one is that one."""
    column = table.need(columns.label or "")
    cells = list(map(values.nested, table.columns[column]))
    for index, cell in enumerate(cells):
        if isinstance(cell, dict) or (isinstance(cell, list) and len(cell) != 1):
            raise EvalcoreError(
                f"{table.where(index)}: '{column}' is {values.short_text(cell)[:40]}, where one class is expected. "
                "For a list of labels say `kind: multilabel`, or name another column with `label`."
            )
        if is_blank(cell):
            raise AmbiguousDataError(
                f"{table.where(index)}: '{column}' is empty.",
                "Fill it in, or leave out such rows with `skip_labels: ['']`.",
                "skip_labels",
            )
    single = replace(table, columns={column: [cell[0] if isinstance(cell, list) else cell for cell in cells]})
    written = values.texts(single, column)
    if not columns.label_names:
        return written
    return [values.named([text], columns.label_names, table, index)[0] for index, text in enumerate(written)]
