"""Turn a grid of values into named columns, skipping any title above the header."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from evalcore.data.readers.tables import Place, RawTable, is_blank, normalise_name
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note

TITLE_ROWS = 12


def table_from_rows(
    source: str, rows: Mapping[int, list[Any]], unit: str, known: Collection[str], header: bool
) -> RawTable:
    if not rows:
        raise EvalcoreError(f"{source} has no rows.")
    numbers = list(rows)
    notes = []
    if header:
        above = _header_index([rows[number] for number in numbers], set(map(normalise_name, known)))
        written = ["" if is_blank(value) else str(value).strip() for value in rows[numbers[above]]]
        if above:
            notes.append(Note.of("title_above_header", place=str(Place(unit, numbers[above]))))
        numbers = numbers[above + 1 :]
    else:
        written = [str(index + 1) for index in range(len(rows[numbers[0]]))]
    width = len(written)
    while written and not written[-1]:
        written.pop()
    for number in numbers:
        values = rows[number]
        unnamed = [index for index in range(len(written), min(width, len(values))) if not is_blank(values[index])]
        if unnamed:
            raise EvalcoreError(
                f"{source}, {unit} {number}: there is text under column {unnamed[0] + 1}, which has no name: "
                f"'{str(values[unnamed[0]])[:40]}'. If it is the rest of a text, move it there. Else name the column."
            )
        if len(values) < len(written) or not all(map(is_blank, values[len(written) :])):
            raise EvalcoreError(
                f"{source}, {unit} {number}: {len(values)} fields where the header has {len(written)}. "
                "Look for a missing field, or for a delimiter or line break in a text that is not quoted."
            )
        if header and [str(value).strip() for value in values[: len(written)]] == written:
            raise EvalcoreError(f"{source}, {unit} {number}: the header is there a second time. Remove it.")
    names = [name or f"column {index + 1}" for index, name in enumerate(written)]
    for name, count in Counter(names).items():
        if count > 1:
            raise EvalcoreError(f"{source} has {count} columns named '{name}'. Rename all but one.")
    columns = {name: [rows[number][index] for number in numbers] for index, name in enumerate(names)}
    if header and not set(map(normalise_name, known)) & set(map(normalise_name, names)):
        _refuse_data_as_header(source, columns)
    return RawTable(source, columns, [Place(unit, number) for number in numbers], notes)


def _header_index(rows: list[list[Any]], known: set[str]) -> int:
    filled = [[normalise_name(str(value)) for value in row if not is_blank(value)] for row in rows[:200]]
    usual = Counter(map(len, filled)).most_common(1)[0][0]
    if len(rows[0]) == 2 and is_blank(rows[0][0]) and known.intersection(filled[0]):  # pandas leaves its index unnamed.
        return 0
    full = [index for index, names in enumerate(filled[:TITLE_ROWS]) if len(names) >= max(usual - 1, min(usual, 2))]
    if not full:
        return 0
    # Skip a full row as a title only if a later row is clearly the header. Otherwise data would be lost.
    named = [index for index in full if len(known.intersection(filled[index])) >= 2]
    return full[0] if known.intersection(filled[full[0]]) or not named else named[0]


def _refuse_data_as_header(source: str, columns: dict[str, list[Any]]) -> None:
    for name, values in columns.items():
        if re.fullmatch(r"-?\d+([.,]\d+)?", name) or name.casefold() in {str(v).strip().casefold() for v in values}:
            raise EvalcoreError(
                Message(
                    "{} seems to have no header: its first row has the value '{}'. Add one, or set `{header}: false`.",
                    source,
                    name[:40],
                )
            )
