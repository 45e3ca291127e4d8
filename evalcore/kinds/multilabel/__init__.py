"""One or two texts have any number of labels. A `label` and a `prediction` are lists of names, in the task's order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.kinds.classification import MAX_CLASSES, unknown_label
from evalcore.kinds.classification.single_label import label_places, match_outputs
from evalcore.kinds.multilabel.columns import holds_several, indicated_labels, is_indicator, listed_labels
from evalcore.kinds.multilabel.metrics import exact_match, macro_f1, micro_f1
from evalcore.tasks.kind import Kind, Metric, Predictions, Splits
from evalcore.tasks.own import values
from evalcore.tasks.own.columns import LABELS, first_column, guess_texts, read_texts
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.tables import RawTable


class MultiLabel(Kind):
    metrics = {
        "macro_f1": Metric("macro F1", macro_f1),
        "micro_f1": Metric("micro F1", micro_f1),
        "exact_match": Metric("exact match", exact_match),
    }
    roles = {"text": "Text", "text2": "Second text", "label": "Labels", "options": "Or a column for each label"}
    label_fields = ("label_names", "separator")
    options_are_labels = may_be_symmetric = has_linear_model = has_classes = True
    settings = ("head_labels", "pick_threshold")
    problem_type = "multi_label_classification"

    @classmethod
    def recognises_columns(cls, table: RawTable, given: OwnData) -> bool:
        columns = _label_columns(table, given)
        return (
            not (given.label or table.label) and len(columns) > 1 and all(is_indicator(table, name) for name in columns)
        )

    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        return holds_several(table, column)

    @classmethod
    def guess_columns(cls, table: RawTable, given: OwnData) -> OwnData:
        if given.label and given.options:
            raise EvalcoreError(f"{table.source}: name one column with `label`, or a column for each label, not both.")
        found = guess_texts(table, given)
        if given.options or cls.recognises_columns(table, given):
            return found.changed(label=None, options=_label_columns(table, given))
        return found

    @classmethod
    def unlabelled_marks(cls, counts: Mapping[str, int], columns: OwnData) -> dict[str, bool]:
        return dict.fromkeys(("-1", "-100"), True)

    @classmethod
    def read_rows(cls, table: RawTable, columns: OwnData) -> pd.DataFrame:
        if columns.options:
            labels = indicated_labels(table, [table.need(name) for name in columns.options])
        else:
            labels = listed_labels(table, table.need(columns.label or ""), columns.separator)
        labels = [values.named(row, columns.label_names, table, index) for index, row in enumerate(labels)]
        return read_texts(table, columns).assign(label=labels)

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: OwnData) -> dict[str, Any]:
        written = columns.label_names or columns.options or [name for row in splits["train"]["label"] for name in row]
        spellings = values.spellings(written)
        source = tuple(map(values.class_name, columns.label_names or columns.options))
        labels = source or values.in_order(set(spellings))
        if not 2 <= len(labels) <= MAX_CLASSES:
            raise EvalcoreError(
                f"{tables['train'].source} has {len(labels):,} different labels, and a multilabel task takes 2 to "
                f"{MAX_CLASSES:,}. Name another column with `label`, or another `kind`."
            )
        places = {label: place for place, label in enumerate(labels)}
        for split, rows in splits.items():
            rows["label"] = _in_order(rows["label"], places, labels, tables[split])
        return {"labels": labels, "source_labels": source, "spellings": spellings, "separator": columns.separator}

    def warnings(self, rows: pd.DataFrame, table: RawTable) -> list[str]:
        empty = np.flatnonzero(rows["label"].map(len) == 0)
        if not len(empty):
            return []
        return [
            f"{table.where(empty[0])}, one of {len(empty):,} with no label: it is read as one to which none applies."
        ]

    def strata(self, labels: pd.Series) -> pd.Series:
        """By a row's rarest label."""
        counts = Counter(name for row in labels for name in row)
        return labels.map(lambda row: min(row, key=counts.__getitem__, default=""))

    def read_inputs(self, table: RawTable, columns: OwnData) -> pd.DataFrame:
        return read_texts(table, columns).assign(label=[[] for _ in table.places])

    def written_answers(self, answers: pd.Series) -> list[str]:
        return [(self.task.separator or "|").join(map(self.task.spelling, labels)) for labels in answers]

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        true, said = self.as_array(predictions["label"]), self.as_array(predictions["prediction"])
        counts = {"true": true.sum(axis=0), "said": said.sum(axis=0), "both": (true & said).sum(axis=0)}
        return pd.DataFrame(counts, self.task.labels)

    def read_predictions(self, table: RawTable, column: str) -> list[list[str]]:
        rows = listed_labels(table, column, self.task.separator)
        places = label_places(self.task, {values.class_name(name) for row in rows for name in row}, table)
        return _in_order(rows, places, self.task.labels, table)

    def predictions_column(self, table: RawTable) -> RawTable:
        """From a column of 0 and 1 for each label."""
        columns = {values.class_name(name): name for name in table.columns}
        if not set(self.task.labels) <= columns.keys():
            return table
        labels = indicated_labels(table, [columns[label] for label in self.task.labels])
        return replace(table, columns=table.columns | {"prediction": labels})

    def differing_rows(self, table: RawTable, rows: pd.DataFrame, predicted: list[Any]) -> np.ndarray:
        if not (column := first_column(table, ("label", "labels"))):
            return np.zeros(len(rows), bool)
        return ~self.is_right(rows.assign(prediction=self.read_predictions(table, column)))

    @property
    def output_names(self) -> Sequence[str]:
        return self.task.spelt_labels

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        super().head_order(head, renamed)
        return match_outputs(head, renamed, self.task)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {label: place for place, label in enumerate(self.task.labels)}

    def as_array(self, answers: pd.Series) -> np.ndarray:
        """[examples, labels], of booleans."""
        matrix = np.zeros((len(answers), len(self.task.labels)), bool)
        examples = np.repeat(np.arange(len(answers)), [len(row) for row in answers])
        matrix[examples, [self._places[name] for row in answers for name in row]] = True
        return matrix

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        return self.as_array(runs[0]["label"]), np.stack([self.as_array(run["prediction"]) for run in runs])

    def commonest_answer(self, predictions: pd.DataFrame) -> Any:
        return [list(predictions["label"].map(tuple).mode()[0])] * len(predictions)

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return (self.as_array(predictions["prediction"]) == self.as_array(predictions["label"])).all(axis=1)

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return dict(zip(self.task.spelt_labels, self.as_array(rows["label"]).sum(axis=0).tolist(), strict=True))

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return np.array(
            ["(several)" if len(row) > 1 else self.task.spelling("".join(row)) or "(none)" for row in labels]
        )

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        def joined(labels: Sequence[str]) -> str:
            return " | ".join(map(self.task.spelling, labels))

        return rows.assign(**{name: rows[name].map(joined) for name in ("label", "prediction") if name in rows})

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        return " + ".join(map(self.task.spelling, answer)) or "(none)"

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        return ["Right is all of an example's labels, and no other."]


def _label_columns(table: RawTable, given: OwnData) -> tuple[str, ...]:
    if given.options or first_column(table, LABELS):
        return given.options
    return tuple(name for name in table.columns if name not in (given.text, given.text2) and is_indicator(table, name))


def _in_order(
    rows: Iterable[list[str]], places: Mapping[str, int], labels: Sequence[str], table: RawTable
) -> list[list[str]]:
    found = []
    for index, row in enumerate(rows):
        names = set(map(values.class_name, row))
        if unknown := names - places.keys():
            raise unknown_label(table, index, min(unknown), labels)
        found.append([labels[place] for place in sorted({places[name] for name in names})])
    return found
