"""The labels of each row, however a file holds several."""

import re
from typing import Any

from evalcore.errors import EvalcoreError
from evalcore.tasks.own import values
from evalcore.tasks.own.columns import sample_values
from evalcore.tasks.own.tables import RawTable, is_blank

_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}
_BRACKETED = re.compile(r"\s*[\[({](.*)[\])}]\s*", re.DOTALL)


def is_indicator(table: RawTable, column: str) -> bool:
    found = set(map(values.class_name, set(sample_values(table, column))))
    return bool(found) and found <= _YES | _NO


def holds_several(table: RawTable, column: str) -> bool:
    cells = table.columns[column][:5000]
    if any(isinstance(cell, list) for cell in cells):
        return True
    texts = set(sample_values(table, column))
    if texts and all(map(_BRACKETED.fullmatch, texts)):
        return any(len(_items(text, "")) != 1 for text in texts)
    # 3,5 may be a score.
    return bool(_separator(texts)) and any(values.number(text) is None for text in texts if re.search("[,;| ]", text))


def _separator(texts: set[str]) -> str:
    """One at which values part into what also stands alone. A class such as `Arts, Music` does not."""
    alone = set(map(values.class_name, texts))
    for separator in ",;| ":
        split = [parts for text in texts if len(parts := text.strip().split(separator)) > 1]
        if split:
            known = [values.class_name(part) in alone for parts in split for part in parts]
            return separator if sum(known) >= 0.8 * len(known) else ""
    return ""


def _items(cell: Any, separator: str) -> list[str]:
    if isinstance(cell := values.nested(cell), list | set):
        items = [values.as_text(item) for item in cell if not is_blank(item)]
    elif is_blank(cell):
        items = []
    elif inner := _BRACKETED.fullmatch(text := values.as_text(cell)):
        quoted = [item for _, item in re.findall(r"""(['"])(.*?)\1""", inner[1])]
        items = quoted or re.split("," if "," in text else r"\s", inner[1])
    else:
        items = text.split(separator) if separator else re.split("[,;|]", text)
    return [item.strip() for item in items if item.strip()]


def listed_labels(table: RawTable, column: str) -> list[list[str]]:
    """From lists or separated values. Lists of 0 and 1 that are all of one length say which labels apply."""
    separator = _separator({cell for cell in table.columns[column] if isinstance(cell, str)})
    rows = [_items(cell, separator) for cell in table.columns[column]]
    names = {item: values.class_name(item) for item in {item for row in rows for item in row}}
    if len(set(map(len, rows))) == 1 and len(rows[0]) > 1 and set(names.values()) <= _YES | _NO:
        return [[str(index) for index, item in enumerate(row) if names[item] in _YES] for row in rows]
    return rows


def indicated_labels(table: RawTable, columns: list[str]) -> list[list[str]]:
    rows: list[list[str]] = [[] for _ in table.places]
    for column in columns:
        for index, name in enumerate(values.class_names(table, column)):
            if name in _YES:
                rows[index].append(column)
            elif name not in _NO:
                raise EvalcoreError(f"{table.where(index)}: '{column}' is '{name[:40]}', where 0 or 1 is expected.")
    return rows
