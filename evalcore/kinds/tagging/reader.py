"""Read the words of each sentence, and their tags."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind_reader import KindReader, Splits
from evalcore.data.readers import values
from evalcore.data.readers.annotations import DISPUTED
from evalcore.data.readers.conll import LAST_TAGS
from evalcore.data.readers.tables import RawTable
from evalcore.data.readers.tags import (
    TAG,
    TAG_COLUMNS,
    WORD_CLASS_COLUMNS,
    WORD_COLUMNS,
    are_tags,
    are_word_classes,
    standard_tags,
)
from evalcore.data.task import Task
from evalcore.data.user.columns import NO_COLUMN, TEXTS, first_column
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError, Message
from evalcore.kinds.classification.reader import MAX_CLASSES
from evalcore.kinds.tagging import SPAN_COLUMNS
from evalcore.kinds.tagging.metrics import first_entity_type
from evalcore.kinds.tagging.offsets import holds_spans, read_spans, split_off_punctuation, split_words
from evalcore.notes import Note


def split_items(cell: Any) -> list[str]:
    """Split a cell into items. It may be a list, or text with spaces between the items."""
    cell = values.parse_nested(cell)
    if isinstance(cell, list):
        return [values.as_text(item).encode(errors="replace").decode() for item in cell]
    text = values.as_text(cell).strip()
    if not (text.startswith("[") and text.endswith("]")):
        return text.split()
    quoted = [item for _, item in re.findall(r"""(['"])(.*?)\1(?=[\s\]])""", text)]  # as NumPy prints an array
    return quoted or (text[1:-1].split() if re.fullmatch(r"[\d\s]+", text[1:-1]) else text.split())


def is_tags(cell: Any) -> bool:
    found = split_items(cell)
    return bool(found) and (are_tags(found) or all(map(TAG.fullmatch, found)))


def _written_tags(table: RawTable, column: str, names: Sequence[str]) -> list[list[str]]:
    cells = values.filled_values(table, column)
    return [values.apply_label_names(split_items(cell), names, table, index) for index, cell in enumerate(cells)]


def _entity_tags(written: list[list[str]], table: RawTable) -> list[list[str]]:
    rows = standard_tags(written)
    for index, row in enumerate(rows):
        wrong = [(place, tag) for place, tag in enumerate(row, start=1) if not TAG.fullmatch(tag)]
        if wrong:
            place, tag = wrong[0]
            hint = Message(" Say what the numbers stand for with `{label_names}`.") if tag.isdecimal() else ""
            cause = f"{table.where(index)}, word {place}: the tag '{tag[:40]}' is not O, or B- or I- and a type."
            raise EvalcoreError(Message("{}{}", cause, hint))
    return rows


class Reader(KindReader):
    @classmethod
    def recognises_columns(cls, table: RawTable, given: DatasetConfig) -> bool:
        found = cls.guess_columns(table, given)
        if found.label and holds_spans(table, found.label):
            return True
        if not (found.text and (label := found.label or table.find(LAST_TAGS))):
            return False
        pairs = list(zip(table.columns[found.text][:50], table.columns[label], strict=False))
        # Classes can also be named B-grade and O, but they do not come one for each word.
        fitting = [tags for words, tags in pairs if len(split_items(words)) == len(split_items(tags)) > 1]
        is_listed = isinstance(values.parse_nested(pairs[0][0]), list)
        return bool(fitting) and (is_listed or all(map(is_tags, fitting)) or len(fitting) == len(pairs) > 5)

    @classmethod
    def guess_columns(cls, table: RawTable, given: DatasetConfig) -> DatasetConfig:
        spans = (column for name in SPAN_COLUMNS if (column := table.find(name)) and holds_spans(table, column))
        label = (
            given.label or table.label or next(spans, None) or first_column(table, (*TAG_COLUMNS, *WORD_CLASS_COLUMNS))
        )
        texts = (*TEXTS, "data") if label and holds_spans(table, label) else (*WORD_COLUMNS, *TEXTS)
        return given.changed(text=given.text or first_column(table, texts), label=label)

    @classmethod
    def read_rows(cls, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        if columns.text2 != NO_COLUMN:
            raise EvalcoreError(Message("{}: a tagging task has no `{text2}`.", table.source))
        text = table.require_column(columns.text or "")
        label = table.require_column(columns.label or "")
        if holds_spans(table, label):
            words, tags = read_spans(table, text, label, columns.skip_labels)
        else:
            words = list(map(split_items, values.filled_values(table, text)))
            tags = _written_tags(table, label, columns.label_names)
            tags = tags if are_word_classes(tags) else _entity_tags(tags, table)
        for index, (sentence, its_tags) in enumerate(zip(words, tags, strict=True)):
            if len(sentence) != len(its_tags) or not sentence:
                raise EvalcoreError(f"{table.where(index)}: {len(sentence)} words and {len(its_tags)} tags.")
        return pd.DataFrame({"text": map(" ".join, words), "words": words, "label": tags})

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: DatasetConfig) -> dict[str, Any]:
        every_word = {split: are_word_classes(rows["label"].tolist()) for split, rows in splits.items()}
        if len(set(every_word.values())) > 1:
            raise EvalcoreError(f"{tables['train'].source} and the other files do not have the same kind of tags.")
        if every_word["train"]:
            return _define_word_classes(splits, tables["train"], columns)
        tags = {split: {tag for row in rows["label"] for tag in row} - {"O"} for split, rows in splits.items()}
        types = {tag[2:] for tag in tags["train"]}
        for split, found in tags.items():
            unknown = sorted({tag[2:] for tag in found} - types)
            if unknown:
                tables[split].notes.append(Note.of("unseen_entity_type", file=tables[split].source, types=unknown[:10]))
        every = set().union(*tags.values())
        prefixes = sorted({tag[0] for tag in every} | {"I"})
        labels = ("O", *(f"{prefix}-{name}" for name in sorted({tag[2:] for tag in every}) for prefix in prefixes))
        if not types or len(labels) > MAX_CLASSES:
            raise EvalcoreError(
                f"{tables['train'].source} has {len(tags['train']):,} tags beside O, and a tagging task takes 1 to "
                f"{MAX_CLASSES:,}."
            )
        has_spans = holds_spans(tables["train"], tables["train"].require_column(columns.label or ""))
        source = () if has_spans else tuple(standard_tags([columns.label_names])[0])
        skipped = [label for label in columns.skip_labels if has_spans and label != DISPUTED]
        return {
            "labels": source or labels,
            "source_labels": source,
            "splits_words": has_spans,
            "notes": (Note.of("skipped_entities", types=skipped),) if skipped else (),
        }

    def fit_evaluation_set(
        self, rows: pd.DataFrame, table: RawTable, renamed: Mapping[str, str]
    ) -> tuple[Task, pd.DataFrame]:
        unknown = {tag for tags in rows["label"] for tag in tags} - set(self.task.labels)
        if unknown:
            raise EvalcoreError(f"it has the tag {min(unknown)}, which the task does not have.")
        return super().fit_evaluation_set(rows, table, renamed)

    def strata(self, labels: pd.Series) -> pd.Series:
        return labels.map(len) * 0 if self.task.tags_every_word else labels.map(first_entity_type)

    def read_inputs(self, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
        cells = values.filled_values(table, table.require_column(columns.text or ""))
        words = list(map(self._words_of_input, cells))
        tags = [[self.task.labels[0]] * len(sentence) for sentence in words]
        return pd.DataFrame({"text": map(" ".join, words), "words": words, "label": tags})

    def _words_of_input(self, cell: Any) -> list[str]:
        if not isinstance(values.parse_nested(cell), str):
            return split_items(cell)
        return split_words(cell) if self.task.splits_words else split_off_punctuation(split_items(cell))

    def read_predictions(self, table: RawTable, column: str) -> list[list[str]]:
        if holds_spans(table, column):
            return read_spans(table, first_column(table, (*TEXTS, "data")) or table.require_column("text"), column)[1]
        tags = _written_tags(table, column, self.task.source_labels or ())
        return tags if self.task.tags_every_word else _entity_tags(tags, table)

    def differing_rows(self, table: RawTable, rows: pd.DataFrame, predicted: list[Any]) -> np.ndarray:
        """Compare the words.

        Tools change quotes and encodings, so it is enough that most of a sentence's words match.
        """
        column = first_column(table, WORD_COLUMNS)
        given = map(split_items, table.columns[column]) if column else rows["words"]
        return np.array(
            [
                len(tags) != len(words) or 2 * sum(map(str.__eq__, theirs, words)) < len(words) - 1
                for tags, theirs, words in zip(predicted, given, rows["words"], strict=True)
            ]
        )


def _define_word_classes(splits: Splits, table: RawTable, columns: DatasetConfig) -> dict[str, Any]:
    classes = sorted({tag for rows in splits.values() for row in rows["label"] for tag in row})
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise EvalcoreError(
            Message(
                "{}: '{}' has {:,} different tags, and a tagging task takes 2 to {:,}. "
                "Name another column with `{label}`.",
                table.source,
                columns.label,
                len(classes),
                MAX_CLASSES,
            )
        )
    labels = columns.label_names or tuple(classes)
    return {"labels": labels, "source_labels": columns.label_names, "tags_every_word": True}
