"""Check whether an earlier release misread a user's data, using only the stored rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, normalise_name
from evalcore.data.readers.text import decode_file
from evalcore.data.user.columns import NO_COLUMN
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import LoadedData, load_user_data
from evalcore.data.user.splitting import row_groups
from evalcore.errors import EvalcoreError

_TEXTS = ("text", "text2")


@dataclass(frozen=True)
class Misreading:
    reason: str
    needs_files: bool
    """Whether the original files are needed to correct it. Otherwise the stored rows are enough."""


def find_misreading(data: Dataset, source: DatasetConfig) -> Misreading | None:
    splits = {split: data.read(split) for split in data.rows}
    reason = next(_lost_in_reading(data, source, splits), "")
    if reason:
        return Misreading(reason, needs_files=True)
    if _was_cut_through_copies(data, source, splits):
        return Misreading("the cut split did not keep copies together", needs_files=not _can_be_reread(data))
    if not _can_be_reread(data):
        return None
    try:
        now = reread_stored_rows(data, source).task
    except EvalcoreError:
        return Misreading("its labels were guessed at, where evalcore now asks", needs_files=False)
    if now.kind != data.task.kind or set(now.labels) != set(data.task.labels) or now.rows != data.rows:
        return Misreading("some of its labels were misread", needs_files=False)
    if now.positive == 0 or now.labels != data.task.labels:
        return Misreading("its classes were sorted by name, which decided the class of F1", needs_files=False)
    return None


def _lost_in_reading(data: Dataset, source: DatasetConfig, splits: dict[str, pd.DataFrame]) -> Iterator[str]:
    train = splits["train"]
    task = data.task
    others = data.others.read("validation") if "validation" in data.other_columns else pd.DataFrame()
    if (
        source.is_hub
        and not source.label_names
        and not all(label.isdecimal() or len(label) < 2 for label in task.labels)
    ):
        yield "its classes were sorted by name, which may not be the hub's order"
    share = data.rows["validation"] / (data.rows["validation"] + data.rows["train"])
    if source.is_hub and abs(share - source.validation_share) < 0.01:
        yield "training rows were scored, where the hub may have a validation split"
    if set(others.get("answer", ())) & {"reject", "ignore"} or {"annotation_id", "_input_hash"} & set(others):
        yield "a labelling tool's export was read as a plain table"
    if "Comments" in others and task.kind == "multilabel" and not source.kind and train["label"].map(len).max() < 2:
        yield "doccano's classes were read as several labels"
    if {"group", "groupid"} & set(map(normalise_name, others)):
        yield "its groups were not kept together"
    if any(label[0] in "[{" for label in task.labels):
        yield "lists were read as the names of classes"
    if "words" in train:
        tags = "".join(others.filter(regex=r"^column \d").sum())
        if train["text"].str.fullmatch(r"[\d ]+").all() or ("'O'" in tags and "-NP" not in tags):
            yield "the wrong CoNLL columns may have been read"
    if "answers" in train and not task.by_characters:
        answers = [answers[0] for answers in train["answers"] if len(answers)]
        if sum(bool(values.UNSPACED.search(text)) for text in answers) > len(answers) / 10:
            yield "answers in a script without spaces were compared by words"
    for encoding in re.findall(r"is read as (\S+), with words such as", " ".join(data.warnings))[:1]:
        if not _decodes_the_same_today("\n".join(train["text"]), encoding):
            yield "its file was read in the wrong encoding"


def _decodes_the_same_today(text: str, encoding: str) -> bool:
    try:
        return decode_file(text.encode(encoding, errors="replace"), "").split() == text.split()
    except EvalcoreError:
        return False


def _was_cut_through_copies(data: Dataset, source: DatasetConfig, splits: dict[str, pd.DataFrame]) -> bool:
    """Return whether the split separated near-duplicates. Exact duplicates were always kept together."""
    if source.validation or source.is_hub:
        return False
    kind = kind_of(data.task)
    rows = pd.concat([splits["train"], splits["validation"]], ignore_index=True)
    columns = [kind.context_column] if kind.context_column else [name for name in _TEXTS if name in rows]
    return bool(row_groups(rows, kind).max() + 1 < len(rows.drop_duplicates(columns)))


def _can_be_reread(data: Dataset) -> bool:
    return kind_of(data.task).context_column is None


def reread_stored_rows(data: Dataset, source: DatasetConfig) -> LoadedData:
    """Load the stored rows again, as if they were the user's files."""
    splits = {split: data.read(split) for split in data.rows}
    kind = kind_of(data.task)
    if _was_cut_through_copies(data, source, splits):
        splits["train"] = pd.concat([splits["train"], splits.pop("validation")], ignore_index=True)
    names = source.label_names or (source.options if kind.options_are_labels else ())
    numbers = {values.class_name(name): str(index) for index, name in enumerate(names)}

    def cell(label: Any) -> Any:
        if kind.has_one_class:
            return numbers.get(data.task.labels[label], data.task.spelling(data.task.labels[label]))
        if kind.options_are_labels:
            return data.task.spelling(label[0]) if len(label) == 1 else list(map(data.task.spelling, label))
        return label if kind.is_continuous else list(label)

    tables = {}
    for split, rows in splits.items():
        columns = {name: rows[name].tolist() for name in _TEXTS if name in rows} | {
            "label": list(map(cell, rows["label"]))
        }
        if "words" in rows:
            columns["text"] = list(map(list, rows["words"]))
        tables[split] = RawTable(f"The {split} split", columns, [f"row {row + 1}" for row in range(len(rows))])
    as_given = source.changed(
        kind=source.kind if kind.has_one_class else data.task.kind,
        text="text",
        text2="text2" if "text2" in splits["train"] else NO_COLUMN,
        label="label",
        options=(),
        label_names=names,
    )
    return load_user_data(data.task.name, as_given, tables)
