"""A tag for each word, which mark entities. A row has its `words`, those as one `text`, and their tags in `label`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.kinds.classification import MAX_CLASSES
from evalcore.kinds.classification.single_label import match_outputs
from evalcore.kinds.tagging.columns import is_tags, items, read_tags
from evalcore.kinds.tagging.entities import entity_counts, f1, precision, recall
from evalcore.kinds.tagging.offsets import holds_spans, read_spans, split_words
from evalcore.tasks.kind import Kind, Metric, Predictions, Splits
from evalcore.tasks.own import values
from evalcore.tasks.own.annotations import DISPUTED
from evalcore.tasks.own.columns import NO_COLUMN, TEXTS, first_column
from evalcore.tasks.own.conll import LAST_TAGS
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.tables import RawTable
from evalcore.tasks.own.tags import TAG_COLUMNS, WORD_COLUMNS, entities, standard_tags

_NONE = "(no entity)"
_SPANS = ("label", "labels", "entities", "spans", "ents")


class Tagging(Kind):
    metrics = {
        "f1": Metric("entity F1", f1),
        "precision": Metric("precision", precision),
        "recall": Metric("recall", recall),
    }
    roles = {"text": "Words", "label": "Tags"}
    label_fields = ("label_names",)
    answers_fit_one_row = has_windows = has_classes = True
    prediction_columns = (*TAG_COLUMNS, LAST_TAGS, *_SPANS)
    settings = ("head_labels", "label_smoothing")
    auto_class, suits_decoders = "AutoModelForTokenClassification", False

    @classmethod
    def recognises_columns(cls, table: RawTable, given: OwnData) -> bool:
        found = cls.guess_columns(table, given)
        if found.label and holds_spans(table, found.label):
            return True
        if not (found.text and (label := found.label or table.find(LAST_TAGS))):
            return False
        pairs = list(zip(table.columns[found.text][:50], table.columns[label], strict=False))
        # Classes too may be called B-grade and O, but they do not come as one for each word.
        fitting = [tags for words, tags in pairs if len(items(words)) == len(items(tags)) > 1]
        is_listed = isinstance(values.nested(pairs[0][0]), list)
        return bool(fitting) and (is_listed or all(map(is_tags, fitting)))

    @classmethod
    def guess_columns(cls, table: RawTable, given: OwnData) -> OwnData:
        spans = (column for name in _SPANS if (column := table.find(name)) and holds_spans(table, column))
        label = given.label or table.label or next(spans, None) or first_column(table, TAG_COLUMNS)
        texts = (*TEXTS, "data") if label and holds_spans(table, label) else (*WORD_COLUMNS, *TEXTS)
        return given.changed(text=given.text or first_column(table, texts), label=label)

    @classmethod
    def read_rows(cls, table: RawTable, columns: OwnData) -> pd.DataFrame:
        if columns.text2 != NO_COLUMN:
            raise EvalcoreError(f"{table.source}: a tagging task has no `text2`.")
        text, label = table.need(columns.text or ""), table.need(columns.label or "")
        if holds_spans(table, label):
            words, tags = read_spans(table, text, label, columns.skip_labels)
        else:
            words, tags = list(map(items, values.filled(table, text))), read_tags(table, label, columns.label_names)
        for index, (sentence, its_tags) in enumerate(zip(words, tags, strict=True)):
            if len(sentence) != len(its_tags) or not sentence:
                raise EvalcoreError(f"{table.where(index)}: {len(sentence)} words and {len(its_tags)} tags.")
        return pd.DataFrame({"text": map(" ".join, words), "words": words, "label": tags})

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: OwnData) -> dict[str, Any]:
        tags = {split: {tag for row in rows["label"] for tag in row} - {"O"} for split, rows in splits.items()}
        types = {tag[2:] for tag in tags["train"]}
        for split, found in tags.items():
            if unknown := sorted({tag[2:] for tag in found} - types):
                tables[split].warnings.append(
                    f"{tables[split].source}: no training row has an entity of the type {', '.join(unknown[:10])}."
                )
        every = set().union(*tags.values())
        prefixes = sorted({tag[0] for tag in every} | {"I"})
        labels = ("O", *(f"{prefix}-{name}" for name in sorted({tag[2:] for tag in every}) for prefix in prefixes))
        if not types or len(labels) > MAX_CLASSES:
            raise EvalcoreError(
                f"{tables['train'].source} has {len(tags['train']):,} tags beside O, and a tagging task takes 1 to "
                f"{MAX_CLASSES:,}."
            )
        has_spans = holds_spans(tables["train"], tables["train"].need(columns.label or ""))
        source = () if has_spans else tuple(standard_tags([columns.label_names])[0])
        skipped = " and ".join(label for label in columns.skip_labels if has_spans and label != DISPUTED)
        return {
            "labels": source or labels,
            "source_labels": source,
            "splits_words": has_spans,
            "caveat": skipped and f"Entities of the type {skipped} are left out.",
        }

    def strata(self, labels: pd.Series) -> pd.Series:
        return labels.map(_first_type)

    def read_inputs(self, table: RawTable, columns: OwnData) -> pd.DataFrame:
        cells = values.filled(table, table.need(columns.text or ""))
        words = [split_words(c) if self.task.splits_words and isinstance(c, str) else items(c) for c in cells]
        tags = [[self.task.labels[0]] * len(sentence) for sentence in words]
        return pd.DataFrame({"text": map(" ".join, words), "words": words, "label": tags})

    def written_answers(self, answers: pd.Series) -> list[str]:
        return list(map(" ".join, answers))

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Of whole entities, by their type."""
        true, said = (
            {(row, *entity) for row, tags in enumerate(predictions[name]) for entity in entities(tags)}
            for name in ("label", "prediction")
        )
        chosen, types = (
            {"true": true, "said": said, "both": true & said},
            sorted({tag[2:] for tag in self.task.labels} - {""}),
        )
        counts = {name: Counter(entity[-1] for entity in found) for name, found in chosen.items()}
        return pd.DataFrame({name: [counted[kind] for kind in types] for name, counted in counts.items()}, types)

    def read_predictions(self, table: RawTable, column: str) -> list[list[str]]:
        if holds_spans(table, column):
            return read_spans(table, first_column(table, (*TEXTS, "data")) or table.need("text"), column)[1]
        return read_tags(table, column, self.task.source_labels or ())

    def differing_rows(self, table: RawTable, rows: pd.DataFrame, predicted: list[Any]) -> np.ndarray:
        """Tools change a word's quotes or encoding, so most of a sentence's words are enough."""
        column = first_column(table, WORD_COLUMNS)
        given = map(items, table.columns[column]) if column else rows["words"]
        return np.array(
            [
                len(tags) != len(words) or 2 * sum(map(str.__eq__, theirs, words)) < len(words) - 1
                for tags, theirs, words in zip(predicted, given, rows["words"], strict=True)
            ]
        )

    @property
    def output_names(self) -> Sequence[str]:
        return self.task.labels

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        super().head_order(head, renamed)
        return match_outputs(head, renamed, self.task)

    def as_array(self, answers: pd.Series) -> np.ndarray:
        return answers.map(list).to_numpy()

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        gold = [set(entities(tags)) for tags in runs[0]["label"]]
        return np.array(list(map(len, gold))), np.stack([entity_counts(run["prediction"], gold) for run in runs])

    def commonest_answer(self, predictions: pd.DataFrame) -> Any:
        return [["O"] * len(tags) for tags in predictions["label"]]

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return (predictions["prediction"].map(entities) == predictions["label"].map(entities)).to_numpy()

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return dict(sorted(Counter(name for tags in rows["label"] for *_, name in entities(tags)).items()))

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return labels.map(_first_type).to_numpy()

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        tags = {name: rows[name].map(" ".join) for name in ("label", "prediction") if name in rows}
        return rows.assign(**tags).drop(columns="words", errors="ignore")

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        named = (f"{' '.join(example['words'][first:end])} ({name})" for first, end, name in entities(answer))
        return " + ".join(named) or _NONE

    def card_paragraphs(self, example: pd.Series, said: list[tuple[pd.Series, str]]) -> list[str]:
        words = list(map(escape, example["words"]))
        for first, end, _ in entities(example["label"]):
            words[first] = f"<mark>{words[first]}"
            words[end - 1] += "</mark>"
        return [" ".join(words)]

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        return ["The gold entities are shaded. Right is all of a sentence's entities, and no other."]


def _first_type(tags: Sequence[str]) -> str:
    return next((tag[2:] for tag in tags if tag != "O"), _NONE)
