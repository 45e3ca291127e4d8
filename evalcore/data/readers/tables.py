"""A user's file as columns of values, each row knowing where it stands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evalcore.data.readers.text import check_size
from evalcore.errors import EvalcoreError, suggest

MAX_CELLS = 50_000_000


@dataclass(frozen=True)
class RawTable:
    source: str
    columns: dict[str, list[Any]]
    places: list[str]
    """For each row, such as `line 7`."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Whoever reads its values adds what they had to put right."""
    encoding: str | None = None
    label_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By column: its classes in the order that the file gives them."""
    label: str | None = None
    """The column with the labels, where the format says which it is."""
    unusable: dict[str, str] = field(default_factory=dict)
    """By place: why a labelling tool's row has no label to use, such as `rejected`."""

    def __post_init__(self) -> None:
        if not self.places or not self.columns:
            raise EvalcoreError(f"{self.source} has no rows.")
        # A workbook keeps a repeated text once, and so does SQuAD's format a context.
        sizes = (len(value) for column in self.columns.values() for value in column if isinstance(value, str))
        check_size(self.source, sum(sizes))

    def where(self, index: int) -> str:
        return f"{self.source}, {self.places[index]}"

    def rows(self, kept: Sequence[int]) -> "RawTable":
        columns = {name: [column[index] for index in kept] for name, column in self.columns.items()}
        return replace(self, columns=columns, places=[self.places[index] for index in kept])

    def find(self, name: str) -> str | None:
        """The column of this name, in any case and spacing."""
        return (
            name
            if name in self.columns
            else next((column for column in self.columns if plain(column) == plain(name)), None)
        )

    def need(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise EvalcoreError(f"{self.source} has no column '{name}'. {suggest(name, self.columns)}")
        return found


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def check_cells(source: str, count: int) -> None:
    if count > MAX_CELLS:
        raise EvalcoreError(f"{source} spans more than {MAX_CELLS:,} cells, which is the limit.")


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())
