"""Reshape a file into one row for each example, whichever tool wrote it."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Any

from evalcore.data.readers import annotations, label_studio, nested_questions, values
from evalcore.data.readers.tables import Place, RawTable, is_blank
from evalcore.data.readers.tags import TAG_COLUMNS, WORD_CLASS_COLUMNS, WORD_COLUMNS, are_tags
from evalcore.data.user.columns import TEXTS, first_column
from evalcore.data.user.config import AmbiguousDataError, DatasetConfig
from evalcore.errors import Message

_SENTENCES = ("sentence id", "sent id", "sentence", "sent", "sentence idx", "sentence no", "sentence number")
_DOCUMENTS = ("doc id", "document id", "document", "doc")


def as_examples(table: RawTable, source: DatasetConfig) -> RawTable:
    """Try each tool's reader. A reader returns None for a format that is not its own."""
    table = nested_questions.from_contexts(table) or nested_questions.from_stems(table) or table
    for reader in (label_studio.from_label_studio, annotations.from_prodigy, annotations.from_spacy):
        found = reader(table)
        if found:
            return found
    if source.kind != "multilabel":
        found = annotations.from_doccano(table)
        if found:
            return found
    return _from_entities(table, source) or as_sentences(table, source) or table


def _from_entities(table: RawTable, source: DatasetConfig) -> RawTable | None:
    """Read a table with one entity on each row: its text, start, end and label."""
    text, label = (first_column(table, names) for names in ([source.text or "text"], [source.label or "label"]))
    start, end = (first_column(table, (name, f"{name} offset", f"{name} char")) for name in ("start", "end"))
    if not (text and label and start and end) or source.kind not in (None, "tagging"):
        return None
    offsets = [[values.parse_number(values.as_text(cell)) for cell in table.columns[name]] for name in (start, end)]
    rows = list(zip(table.columns[text], *offsets, table.columns[label], strict=True))
    if not all(first is not None and last and first < last <= len(str(whole)) for whole, first, last, _ in rows):
        return None
    if not source.kind:
        raise AmbiguousDataError(
            f"{table.source}: each row could be an entity from '{start}' to '{end}', or a text with a class.",
            Message("Say `{kind}: tagging` or `{kind}: classification`."),
            "kind",
        )
    spans = defaultdict[str, list[Any]](list)
    firsts = dict[str, int]()
    for index, (whole, first, last, name) in enumerate(rows):
        spans[str(whole)].append([int(first), int(last), str(name)])
        firsts.setdefault(str(whole), index)
    table = table.rows(list(firsts.values()))
    columns = {name: column for name, column in table.columns.items() if name not in (start, end)}
    return replace(table, columns=columns | {label: list(spans.values())}, label=label)


def as_sentences(table: RawTable, source: DatasetConfig) -> RawTable | None:
    """Group a table with one word on each row into sentences, by a sentence column or by empty rows."""

    def first_values(name: str) -> list[str]:
        return list(map(values.short_text, table.columns[name][:5000]))

    single = [name for name, column in table.columns.items() if _has_single_words(column[:5000])]
    tagged = [name for name in single if are_tags(first_values(name), share=0.9, bare=False)]
    tags = (
        table.find(source.label) if source.label else first_column(table, (*TAG_COLUMNS, *tagged, *WORD_CLASS_COLUMNS))
    )
    words = table.find(source.text) if source.text else first_column(table, (*WORD_COLUMNS, *TEXTS), [tags])
    keys = [table.require_column(source.sentence)] if source.sentence else []
    keys = keys or [key for names in (_SENTENCES, _DOCUMENTS) if (key := first_column(table, names, [words]))]
    if not (tags and tags in single and (words in single or not words) and source.kind in (None, "tagging")):
        return None
    has_named_columns = keys and words and words == first_column(table, WORD_COLUMNS)
    has_tags = tags in tagged or (words and are_tags(first_values(tags), share=0.9))
    if not (source.sentence or has_named_columns or has_tags):
        return None
    starts = _sentence_starts(table, keys)
    if not words or (len(starts) == 1 and not keys):
        raise AmbiguousDataError(
            f"{table.source} has a word on each row, and the columns {', '.join(table.columns)}.",
            Message(
                "Name the column of words with `{text}`, and the one that says which sentence a word is in "
                "with `{sentence}`."
            ),
            "text",
            "sentence",
        )
    table = replace(table, columns=table.columns | {name: values.read_strings(table, name) for name in (words, tags)})
    bounds = list(pairwise([*starts, len(table.places)]))
    columns = {}
    for name, of_words in table.columns.items():
        is_of_sentence = name not in (words, tags) and _is_constant(of_words, bounds)
        columns[name] = [of_words[first] if is_of_sentence else of_words[first:end] for first, end in bounds]
    places = [Place(f"the sentence from {table.places[first].unit}", table.places[first].number) for first in starts]
    return replace(table, columns=columns, places=places, label=tags)


def _has_single_words(cells: list[Any]) -> bool:
    """Return whether most cells are single words. A tokenizer may leave a space in some, as in New York."""
    is_flat = not any(isinstance(cell, list | dict) for cell in cells)
    return is_flat and sum(len(str(cell).split()) < 2 for cell in cells) > 0.6 * len(cells)


def _sentence_starts(table: RawTable, keys: list[str]) -> list[int]:
    if not keys:
        numbers = [place.number for place in table.places]
        return [0, *(index + 1 for index, (one, other) in enumerate(pairwise(numbers)) if other > one + 1)]
    starts = {0}
    for key in keys:
        named = [(index, name) for index, name in enumerate(table.columns[key]) if not is_blank(name)]
        starts |= {index for (_, before), (index, name) in pairwise(named) if name != before}
    return sorted(starts)


def _is_constant(column: list[object], bounds: list[tuple[int, int]]) -> bool:
    """Return whether a column is constant within each sentence, as a document id or a speaker is."""
    return all(is_blank(value) or value == column[first] for first, end in bounds for value in column[first:end])
