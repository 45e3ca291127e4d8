"""The words of each sentence, and their tags."""

import re
from collections.abc import Sequence
from typing import Any

from evalcore.errors import EvalcoreError
from evalcore.tasks.own import values
from evalcore.tasks.own.tables import RawTable
from evalcore.tasks.own.tags import TAG, are_tags, standard_tags


def items(cell: Any) -> list[str]:
    """Of a list, or of a text with spaces between them."""
    if isinstance(cell := values.nested(cell), list):
        return [values.as_text(item).encode(errors="replace").decode() for item in cell]
    text = values.as_text(cell).strip()
    if not (text.startswith("[") and text.endswith("]")):
        return text.split()
    quoted = [item for _, item in re.findall(r"""(['"])(.*?)\1(?=[\s\]])""", text)]  # as NumPy prints an array
    return quoted or (text[1:-1].split() if re.fullmatch(r"[\d\s]+", text[1:-1]) else text.split())


def is_tags(cell: Any) -> bool:
    return bool(found := items(cell)) and (are_tags(found) or all(map(TAG.fullmatch, found)))


def read_tags(table: RawTable, column: str, names: Sequence[str] = ()) -> list[list[str]]:
    rows = [values.named(items(cell), names, table, index) for index, cell in enumerate(values.filled(table, column))]
    rows = standard_tags(rows)
    for index, row in enumerate(rows):
        if wrong := [(place, tag) for place, tag in enumerate(row, start=1) if not TAG.fullmatch(tag)]:
            place, tag = wrong[0]
            hint = " Say what the numbers stand for with `label_names`." if tag.isdecimal() else ""
            raise EvalcoreError(
                f"{table.where(index)}, word {place}: the tag '{tag[:40]}' is not O, or B- or I- and a type.{hint}"
            )
    return rows
