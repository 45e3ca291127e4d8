"""A note says what the user chose, or what happened. It is data until it is shown: a code, and values.

`note_wording.py` has the sentence for each code, and says where it is shown. Nothing parses or edits that sentence.
"""

import string
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from evalcore.errors import format_percent
from evalcore.note_wording import MARKS, WORDING, NotePlace

Value = str | int | float | tuple[str, ...]


@dataclass(frozen=True)
class Note:
    """
    >>> note = Note.of("skipped_label", count=2, label="-1", split="train", task="reviews")
    >>> note.text
    '2 rows labelled -1 are left out of the train file of reviews.'
    """

    code: str
    values: tuple[tuple[str, Value], ...] = ()
    recipes: frozenset[str] = frozenset()
    """The rows of a table that it is about, if it is about some."""

    @classmethod
    def of(cls, code: str, **values: Any) -> "Note":
        assert code in WORDING, code
        return cls(code, tuple((name, _plain(value)) for name, value in values.items()))

    def about(self, recipes: Iterable[str]) -> "Note":
        return replace(self, recipes=frozenset(recipes))

    @property
    def place(self) -> NotePlace:
        return WORDING[self.code].place

    @property
    def mark(self) -> str:
        """Return the key in `MARKS` of the symbol that it puts on a score, or '' if it puts none."""
        return WORDING[self.code].mark

    @property
    def text(self) -> str:
        return _FORMATTER.format(WORDING[self.code].template, **dict(self.values))

    def __str__(self) -> str:
        return f"{self.mark}: {self.text}" if self.mark else self.text


def texts_of(notes: Iterable[Note], *places: NotePlace) -> list[str]:
    """Word the notes that are for these places, each once."""
    return [note.text for note in dict.fromkeys(notes) if note.place in places]


def mark_symbols(marks: Iterable[Note]) -> str:
    used = {note.mark for note in marks}
    return "".join(symbol for mark, (symbol, _) in MARKS.items() if mark in used)


def _plain(value: Any) -> Value:
    if isinstance(value, list | tuple):
        return tuple(map(str, value))
    return value.item() if hasattr(value, "item") else value  # a NumPy number


class _Formatter(string.Formatter):
    """Python's formats, and those that the head of `note_wording.py` lists."""

    def format_field(self, value: Any, spec: str) -> str:
        if "|" in spec:
            one, several = spec.split("|")
            return (one if value == 1 else several).replace("#", f"{value:,}")
        if isinstance(value, tuple):
            return (spec or ", ").join(value)
        return format_percent(value) if spec == "share" else format(value, spec)


_FORMATTER = _Formatter()
