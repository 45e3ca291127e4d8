"""A user's file as columns of values, with each row's position for error messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evalcore.data.readers.text import check_size
from evalcore.errors import EvalcoreError, suggest_name

MAX_CELLS = 50_000_000


@dataclass(frozen=True)
class RawTable:
    source: str
    columns: dict[str, list[Any]]
    places: list[str]
    """Each row's position in the file, such as `line 7`."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """The code that reads its values adds what it had to correct."""
    encoding: str | None = None
    label_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For a column of classes: their order in the file."""
    label: str | None = None
    """The label column, if the format says which it is."""
    unusable: dict[str, str] = field(default_factory=dict)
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
        return (
            name
            if name in self.columns
            else next((column for column in self.columns if normalise_name(column) == normalise_name(name)), None)
        )

    def require_column(self, name: str) -> str:
        found = self.find(name)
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
