"""Find the text and label columns of a user's table, by their names and their content."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, is_blank, normalise_name
from evalcore.data.readers.values import as_text, class_name, parse_number
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError, Message

NO_COLUMN = "none"
LABELS = (
    "label",
    "gold_label",
    "labels",
    "target",
    "class",
    "answers",
    "answer",
    "sentiment",
    "category",
    "score",
    "rating",
    "stars",
    "similarity",
    "is_duplicate",
    "quality",
    "intent",
    "topic",
    "y",
)
TEXTS = ("text", "sentence", "review", "content", "body", "tweet", "comment", "document", "message", "utterance")
_PAIRS = (
    *((f"{stem}{one}", f"{stem}{two}") for stem in ("sentence", "text", "question") for one, two in ("12", "ab")),
    ("text", "text2"),
    ("text", "text_pair"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("#1 String", "#2 String"),
)
CONTEXTS = ("context", "contexts", "article", "passage", "story")
OPTION_LISTS = ("options", "choices", "endings")
KNOWN_NAMES = (*LABELS, *TEXTS, *(name for pair in _PAIRS for name in pair), *CONTEXTS, *OPTION_LISTS, "id")
IDS = ("id", "idx", "index", "column1")


def is_id(column: str) -> bool:
    """Recognise names such as `id`, `ticket_id`, `ticketId` or `uuid`."""
    return bool(re.search(r"(?i:(^|[\W_])(id|idx|index|uid|uuid|guid|key))$|[a-z]I[dD]$", column.strip()))


def used_columns(columns: DatasetConfig) -> dict[str, Any]:
    named = {role: getattr(columns, role) for role in ("text", "text2", "label", "options", "group")}
    named["options"] = list(columns.options)
    return {role: name for role, name in named.items() if name and name != NO_COLUMN}


def unused_columns(table: RawTable, columns: DatasetConfig) -> list[str]:
    used = (columns.text, columns.text2, columns.label, columns.group, columns.split_column, *columns.options)
    used += (columns.time_column and table.find(columns.time_column),)
    return [name for name in table.columns if name not in used and normalise_name(name) not in IDS]


def first_column(table: RawTable, names: Sequence[str], taken: Sequence[str | None] = ()) -> str | None:
    return next((found for name in names if (found := table.find(name)) and found not in taken), None)


def sample_values(table: RawTable, column: str) -> list[str]:
    return [as_text(value) for value in table.columns[column][:5000] if not is_blank(value)]


def holds_sentences(table: RawTable, column: str) -> bool:
    """Return whether values average three words or more. In a script without spaces, each character is a word."""
    texts = sample_values(table, column)
    return bool(texts) and sum(len(values.split_words(text[:200])) for text in texts) >= 3 * len(texts)


def prose_column(table: RawTable, taken: Sequence[str | None]) -> str | None:
    """Return the column with the most words, ignoring numbers and ids."""
    texts = {
        name: [text for text in sample_values(table, name) if parse_number(text) is None] for name in table.columns
    }
    words = {name: sum(len(text.split()) + len(text) / 100 for text in column) for name, column in texts.items()}
    fitting = (name for name in words if words[name] and name not in taken and normalise_name(name) not in IDS)
    return max(fitting, key=words.__getitem__, default=None)


def guess_texts(table: RawTable, given: DatasetConfig) -> DatasetConfig:
    """Guess the label and a pair of texts from the columns' names."""
    text = given.text
    text2 = given.text2
    label = given.label or table.label or first_column(table, LABELS, (text, text2))
    for one, two in ((table.find(a), table.find(b)) for a, b in _PAIRS):
        if not text2 and one and two and text in (None, one) and label not in (one, two):
            text = one
            text2 = two
    if not (text or text2):
        _refuse_two_texts(table, label)
    return given.changed(text=text, text2=text2, label=label)


def read_texts(table: RawTable, columns: DatasetConfig, strip_second: bool = True) -> pd.DataFrame:
    rows = {"text": values.read_strings(table, table.require_column(columns.text or ""))}
    second = columns.text2 or NO_COLUMN
    if table.find(second) or second != NO_COLUMN:
        rows["text2"] = values.read_strings(table, table.require_column(second), strip=strip_second)
    return pd.DataFrame(rows)


def _refuse_two_texts(table: RawTable, label: str | None) -> None:
    """Refuse a pair of texts under unknown names. Otherwise the model would silently train on just one of them."""
    sentences = [name for name in table.columns if name != label and holds_sentences(table, name)]
    if len(sentences) > 1 and not first_column(table, TEXTS):
        raise EvalcoreError(
            Message(
                "{}: the columns {} all hold text. Name the one to use with `{text}`, and for a pair "
                "the other with `{text2}`.",
                table.source,
                ", ".join(sentences),
            )
        )


def only_label(table: RawTable, taken: Sequence[str | None]) -> str | None:
    """Return the only column left, or the only one that repeats a few values.

    If there are two, the user must choose.
    """
    left = [name for name in table.columns if name not in taken and normalise_name(name) not in IDS]
    few = [name for name in left if 1 < len(set(map(class_name, sample_values(table, name)))) <= len(table.places) / 2]
    return left[0] if len(left) == 1 else few[0] if len(few) == 1 else None
