"""Read classification data."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from evalcore.data.kind_reader import Splits
from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.data.task import Task
from evalcore.data.user.columns import read_texts, sample_values
from evalcore.data.user.config import AmbiguousDataError, DatasetConfig
from evalcore.errors import EvalcoreError, Message, suggest_name
from evalcore.kinds.classification.labels import (
    doubtful_class,
    find_label_separator,
    find_placeholders,
    kept_as_written,
    positive_class,
    require_clear_spellings,
)
from evalcore.kinds.classification.single_label import SingleLabelReader, label_indices, plain_label
from evalcore.notes import Note

MAX_CLASSES = 1000


class Reader(SingleLabelReader):
    @classmethod
    def recognises_labels(cls, table: RawTable, column: str) -> bool:
        if column not in table.label_names:
            joined = find_label_separator(set(sample_values(table, column)))
            if joined:
                raise AmbiguousDataError(
                    f"{table.source}: '{joined[1][:40]}' could be one class or several labels.",
                    Message("Say `{kind}: classification`, or `{separator}: {}`.", json.dumps(joined[0])),
                    "kind",
                )
        return True

    @classmethod
    def placeholder_labels(cls, counts: Mapping[str, int], columns: DatasetConfig) -> dict[str, bool]:
        return find_placeholders(counts, columns)

    @classmethod
    def read_rows(cls, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        written = _written(table, columns)
        as_written = kept_as_written(columns)
        names = {text: values.class_among(text, as_written) for text in set(written)}
        return read_texts(table, columns).assign(label=[names[text] for text in written])

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: DatasetConfig) -> dict[str, Any]:
        table = tables["train"]
        found = set(splits["train"]["label"])
        written = {split: _written(one, columns) for split, one in tables.items()}
        require_clear_spellings({text for texts in written.values() for text in texts}, columns, table.source)
        as_written = kept_as_written(columns)
        source = tuple(values.class_among(name, as_written) for name in columns.label_names)
        skipped = {values.class_name(label) for label in columns.skip_labels}
        labels = tuple(label for index, label in enumerate(source) if not skipped & {label, str(index)})
        labels = labels or _classes_of_all(splits, tables, columns)
        if len(found) < 2 or len(labels) > MAX_CLASSES:
            raise EvalcoreError(
                Message(
                    "{}: '{}' has {:,} different values, and a classification takes 2 to {:,}. Name "
                    "another column with `{label}`, or another `{kind}`.",
                    table.source,
                    columns.label,
                    len(found),
                    MAX_CLASSES,
                )
            )
        for split, rows in splits.items():
            unknown = rows["label"][~rows["label"].isin(labels)]
            if len(unknown):
                raise unknown_label(tables[split], unknown.index[0], unknown.iloc[0], labels)
            rows["label"] = rows["label"].map({label: index for index, label in enumerate(labels)})
        spellings = values.most_common_spellings(columns.label_names or written["train"], as_written)
        for texts in (texts for split, texts in written.items() if split != "train" and not columns.label_names):
            spellings = values.most_common_spellings(texts, as_written) | spellings
        positive = positive_class(labels, columns)
        if positive is None and columns.metric == "f1":
            raise AmbiguousDataError(
                f"{table.source}: F1 needs a positive class, and the names do not say which it is.",
                Message("Say `{positive}: {}` or `{positive}: {}`.", spellings[labels[0]], spellings[labels[1]]),
                "positive",
            )
        if not source and len(labels) == 2 and positive == 1 and not any(map(values.parse_number, labels)):
            source = labels  # Sorting the names and numbering the positive class 1 both give these ids.
        is_sentiment = set(labels) == {"negative", "positive"} and "text2" not in splits["train"]
        return {
            "labels": labels,
            "source_labels": source,
            "positive": positive,
            "spellings": spellings,
            "zero_shot": "sentiment" if is_sentiment else None,
        }

    def fit_evaluation_set(
        self, rows: pd.DataFrame, table: RawTable, renamed: Mapping[str, str]
    ) -> tuple[Task, pd.DataFrame]:
        task = self.task
        names = {plain_label(values.class_name(old)): new for old, new in renamed.items()}
        unknown = names.keys() - set(map(plain_label, {*task.labels, *rows["label"]}))
        if unknown:
            hint = suggest_name(min(unknown), task.spelt_labels[:30])
            raise EvalcoreError(Message("`{labels}` names '{}', a class of neither side. {}", min(unknown), hint))
        if names:
            task = _with_merged_labels(task, names)
        as_written = task.labels_as_written
        gold = rows["label"].map(lambda label: values.class_among(names.get(plain_label(label)) or label, as_written))
        places = label_indices(task, set(gold), table.source)
        as_known = gold.map(lambda label: task.labels[places[label]] if label in places else label)
        doubtful = doubtful_class(as_known, task.labels, is_scored=True, named=names.values())
        if doubtful:
            raise EvalcoreError(
                Message(
                    "{}: the models never answer '{}', only {}. If it is another name for some of those, list them "
                    "under `{labels}`. If it is a new class, which they then get wrong, say `{labels}: {{{}: {}}}`.",
                    table.where(as_known.index[as_known == doubtful][0]),
                    doubtful[:40],
                    ", ".join(task.spelt_labels[:30]),
                    doubtful[:40],
                    doubtful[:40],
                )
            )
        new = values.sort_labels(set(gold) - places.keys())
        if new:
            places |= {label: len(task.labels) + index for index, label in enumerate(new)}
            metrics = tuple(metric for metric in task.metrics if metric != "f1")
            task = task.model_copy(update={"labels": (*task.labels, *new), "positive": 1, "metrics": metrics})
        return task, rows.assign(label=gold.map(places))

    def warnings(self, rows: pd.DataFrame, table: RawTable) -> list[Note]:
        return [
            Note.of("lone_label", place=table.where(index), label=self.task.spelt_labels[label][:40])
            for index, label in rows["label"].drop_duplicates(keep=False)[:1].items()
        ]


def _classes_of_all(splits: Splits, tables: dict[str, RawTable], columns: DatasetConfig) -> tuple[str, ...]:
    """Return the classes of all files: the task's training rows, those of its recipes, and the scored ones."""
    known = values.sort_labels(set(splits["train"]["label"]))
    in_scored = {label for split in splits if not split.startswith("train") for label in splits[split]["label"]}
    for split in sorted(splits, key=lambda split: not split.startswith("train")):
        labels = splits[split]["label"]
        is_scored = not split.startswith("train")
        # A class that a recipe trains on and a split scores is no slip.
        doubtful = doubtful_class(labels, known, is_scored, {*columns.keep_labels, *(() if is_scored else in_scored)})
        if doubtful:
            problem = unknown_label(tables[split], labels.index[labels == doubtful][0], doubtful, known)
            advice = Message("If it is a new class, say `{keep_labels}: ['{}']`.", doubtful[:40])
            raise AmbiguousDataError(str(problem), advice, "keep_labels")
        known = values.sort_labels({*known, *labels})
    return known


def _with_merged_labels(task: Task, names: Mapping[str, str]) -> Task:
    """Return the schema in which each class has its new name, and classes with the same name are one."""
    merged = {label: values.class_name(names[key]) for label in task.labels if (key := plain_label(label)) in names}
    labels = tuple(dict.fromkeys(merged.get(label, label) for label in task.labels))
    if len(labels) < 2:
        raise EvalcoreError(Message("`{labels}` merges all classes into one."))
    spellings = task.spellings | {values.class_name(name): name for name in names.values()}
    positive = task.positive if len(labels) == len(task.labels) else None
    fields = {"labels": labels, "merged_labels": merged, "spellings": spellings, "positive": positive}
    return task.model_copy(update=fields | {"source_labels": ()})


def unknown_label(table: RawTable, index: int, label: str, labels: Sequence[str]) -> EvalcoreError:
    return EvalcoreError(
        f"{table.where(index)}: the label '{label[:40]}' is in no training row. {suggest_name(label, labels[:30])}"
    )


def _written(table: RawTable, columns: DatasetConfig) -> list[str]:
    """Return each row's class as the user spells it. A list of one class counts as that class."""
    column = table.require_column(columns.label or "")
    cells = list(map(values.parse_nested, table.columns[column]))
    for index, cell in enumerate(cells):
        if isinstance(cell, dict) or (isinstance(cell, list) and len(cell) != 1):
            raise EvalcoreError(
                Message(
                    "{}: '{}' is {}, where one class is expected. For a list of labels say `{kind}: "
                    "multilabel`, or name another column with `{label}`.",
                    table.where(index),
                    column,
                    values.short_text(cell)[:40],
                )
            )
        if is_blank(cell):
            raise AmbiguousDataError(
                f"{table.where(index)}: '{column}' is empty.",
                Message("Fill it in, or leave out such rows with `{skip_labels}: ['']`."),
                "skip_labels",
            )
    single = replace(table, columns={column: [cell[0] if isinstance(cell, list) else cell for cell in cells]})
    written = values.read_strings(single, column)
    if not columns.label_names:
        return written
    return [
        values.apply_label_names([text], columns.label_names, table, index)[0] for index, text in enumerate(written)
    ]
