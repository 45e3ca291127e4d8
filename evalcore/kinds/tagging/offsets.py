"""Convert entities given by character offsets into words and tags."""

from bisect import bisect_left
from collections.abc import Collection
from itertools import pairwise
from typing import Any

import regex

from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note

_WORD = regex.compile(rf"{values.UNSPACED.pattern}\p{{M}}*|(?:(?!{values.UNSPACED.pattern})\w)+|\S")
_PUNCTUATION = regex.compile(
    r"""([\p{Ps}\p{Pe}\p{Pi}"”»¿¡—–]|(?<!\w)['’*]|['’*,;:!?](?!\w)|(?<=\p{L}{2})[/,;](?=\p{L}{2}))"""
)
_CLITIC = regex.compile(r"['’](s|re|ve|ll|d|m|t)|[:;]-?[()\w]", regex.IGNORECASE)
"""These are words of their own in a text that was split before: 's, or an emoticon."""
_KEYS = (("start", "start_offset", "start_char"), ("end", "end_offset", "end_char"), ("label", "labels", "type"))
Span = tuple[int, int, str]


def split_words(text: str) -> list[str]:
    return _WORD.findall(text)


def split_off_punctuation(chunks: list[str]) -> list[str]:
    """Split what a sentence has between its spaces as CoNLL's files do. A word's tag is that of its first piece."""
    words = []
    for number, chunk in enumerate(chunks, start=1):
        if not regex.search(r"\w", chunk) or _CLITIC.fullmatch(chunk) or "://" in chunk:
            words.append(chunk)
            continue
        parts = [part for part in _PUNCTUATION.split(chunk) if part]
        # Only the last full stop surely ends a sentence, and not a word such as Mr.
        if number == len(chunks) and regex.fullmatch(r"[^.]+\.", parts[-1]):
            parts[-1:] = [parts[-1][:-1], "."]
        words += parts
    return words


def holds_spans(table: RawTable, column: str) -> bool:
    cells = (cell for cell in map(values.parse_nested, table.columns[column][:5000]) if isinstance(cell, list) and cell)
    return _span(next(cells, [None])[0]) is not None


def _span(item: Any) -> Span | None:
    if isinstance(item, dict):
        item = [next((item[key] for key in keys if key in item), None) for keys in _KEYS]
    if not isinstance(item, list | tuple) or len(item) < 3:
        return None
    start, end, label = item[:3]
    label = label[0] if isinstance(label, list) and len(label) == 1 else label
    is_span = type(start) is type(end) is int and isinstance(label, str) and label.strip()
    return (start, end, label.strip()) if is_span else None


def read_spans(
    table: RawTable, text_column: str, column: str, skipped: Collection[str] = ()
) -> tuple[list[list[str]], list[list[str]]]:
    """Return each row's words and tags. A word is also split where an entity starts or ends inside it."""
    every_words = []
    every_tags = []
    skipped = set(map(values.class_name, skipped))
    inside_words = []
    for index, text in enumerate(values.read_strings(table, text_column, strip=False)):
        spans = _spans(table.columns[column][index], text, table.where(index))
        spans = [span for span in spans if values.class_name(span[2]) not in skipped]
        for one, other in pairwise(spans):
            if other[0] < one[1]:
                raise EvalcoreError(
                    Message(
                        "{}: the entities '{}' ({}) and '{}' ({}) overlap, and a word has one tag. "
                        "Remove one, or leave out a type with `{skip_labels}`.",
                        table.where(index),
                        text[one[0] : one[1]][:40],
                        one[2],
                        text[other[0] : other[1]][:40],
                        other[2],
                    )
                )
        cuts = [0, *(offset for span in spans for offset in span[:2]), len(text)]
        words = [word for start, end in pairwise(cuts) for word in _WORD.finditer(text, start, end)]
        starts = [word.start() for word in words]
        tags = ["O"] * len(words)
        for start, end, label in spans:
            first = bisect_left(starts, start)
            last = bisect_left(starts, end)
            tags[first:last] = [f"B-{label}", *[f"I-{label}"] * (last - first - 1)]
        if len(words) > len(split_words(text)):
            inside_words.append(index)
        every_words.append([word[0] for word in words])
        every_tags.append(tags)
    if inside_words:
        table.notes.append(Note.of("entity_inside_word", place=table.where(inside_words[0]), count=len(inside_words)))
    return every_words, every_tags


def _spans(cell: Any, text: str, where: str) -> list[Span]:
    cell = [] if is_blank(cell) else values.parse_nested(cell)
    spans = set()
    for item in cell if isinstance(cell, list) else [cell]:
        span = _span(item)
        if not span:
            raise EvalcoreError(f"{where}: {values.short_text(item)} lacks an entity's start, end or label.")
        start, end, _ = span
        quoted = item.get("text") if isinstance(item, dict) else None
        if not (0 <= start < end <= len(text) and text[start:end].strip()):
            raise EvalcoreError(f"{where}: no word lies from {start} to {end}, in a text of {len(text):,} characters.")
        if isinstance(quoted, str) and quoted.replace("\\n", " ").split() != text[start:end].split():
            raise EvalcoreError(
                f"{where}: the entity '{quoted[:40]}' is not at its offsets, which hold '{text[start:end][:40]}'."
            )
        spans.add(span)
    return sorted(spans)
