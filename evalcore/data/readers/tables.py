"""A user's file as columns of values, with each row's position for error messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from evalcore.data.readers.text import check_size
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.notes import Note

MAX_CELLS = 50_000_000


class Place(NamedTuple):
    """Where a row starts in its file. The number counts from 1, as an editor or a spreadsheet shows it."""

    unit: str
    """Such as `line` or `record`."""
    number: int
    part: str = ""
    """What tells it from other rows at the same number."""

    def __str__(self) -> str:
        return f"{self.unit} {self.number}, {self.part}" if self.part else f"{self.unit} {self.number}"


def numbered_places(unit: str, count: int) -> list[Place]:
    return [Place(unit, number) for number in range(1, count + 1)]


@dataclass(frozen=True)
class RawTable:
    source: str
    columns: dict[str, list[Any]]
    places: list[Place]
    notes: list[Note] = field(default_factory=list)
    """The code that reads its values adds what it had to correct."""
    encoding: str | None = None
    label_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For a column of classes: their order in the file."""
    label: str | None = None
    """The label column, if the format says which it is."""
    unusable: dict[Place, str] = field(default_factory=dict)
    """Why a labelling tool's row cannot be used, such as `rejected`, by the row's position."""

    def __post_init__(self) -> None:
        if not self.places or not self.columns:
            raise EvalcoreError(f"{self.source} has no rows.")
        # A workbook stores a repeated text once, as SQuAD's format does a context, so the table can be far larger than
        # the file.
        sizes = (len(value) for column in self.columns.values() for value in column if isinstance(value, str))
        check_size(self.source, sum(sizes))

    def where(self, index: int) -> str:
        return f"{self.source}, {self.places[index]}"

    def rows(self, kept: Sequence[int]) -> "RawTable":
        columns = {name: [column[index] for index in kept] for name, column in self.columns.items()}
        return replace(self, columns=columns, places=[self.places[index] for index in kept])

    def find(self, name: str) -> str | None:
        """Find a column by name, ignoring case and spacing."""
        if name in self.columns:
            return name
        plain = normalise_name(name)
        return next((column for column in self.columns if normalise_name(column) == plain), None)

    def require_column(self, name: str) -> str:
        by_number = {f"column {number}": column for number, column in enumerate(self.columns, start=1)}
        found = self.find(name) or by_number.get(name)
        if found is None:
            raise EvalcoreError(f"{self.source} has no column '{name}'. {suggest_name(name, self.columns)}")
        return found


def normalise_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def check_cells(source: str, count: int) -> None:
    if count > MAX_CELLS:
        raise EvalcoreError(f"{source} spans more than {MAX_CELLS:,} cells, which is the limit.")


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())
