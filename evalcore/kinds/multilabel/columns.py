"""The labels of each row, however a file holds several."""

import json
import re
from typing import Any

from evalcore.errors import EvalcoreError
from evalcore.kinds.classification.labels import joining_sign
from evalcore.tasks.own import values
from evalcore.tasks.own.columns import sample_values
from evalcore.tasks.own.source import AmbiguousDataError
from evalcore.tasks.own.tables import RawTable, is_blank

_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}
_MOST_LABELS = 5000
_BRACKETED = re.compile(r"\s*[\[({](.*)[\])}]\s*", re.DOTALL)


def is_indicator(table: RawTable, column: str) -> bool:
    found = set(map(values.class_name, set(sample_values(table, column))))
    return bool(found) and found <= _YES | _NO


def holds_several(table: RawTable, column: str) -> bool:
    cells = table.columns[column][:5000]
    if any(isinstance(cell, list | dict) for cell in cells):
        return True
    texts = set(sample_values(table, column))
    if texts and all(map(_BRACKETED.fullmatch, texts)):
        return any(len(_items(text, "")) != 1 for text in texts)
    # 3,5 may be a score.
    return bool(_separator(texts)) and any(values.number(text) is None for text in texts if re.search("[,;|# ]", text))


def _separator(texts: set[str]) -> str:
    """One at which values part into what also stands alone. A class such as `Arts, Music` does not."""
    alone = set(map(values.class_name, texts))
    for separator in ",;|# ":
        split = [parts for text in texts if len(parts := text.strip().split(separator)) > 1 and all(parts)]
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
        items = text.split(separator) if separator else re.split(r"[,;|]|(?<=\w)#(?=\w)", text)
    return [item.strip() for item in items if item.strip()]


def listed_labels(table: RawTable, column: str, separator: str | None = None) -> list[list[str]]:
    """From lists or separated values. Lists of 0 and 1 that are all of one length say which labels apply."""
    cells = list(map(values.nested, table.columns[column]))
    for index, cell in enumerate(cells):
        if isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(i, list | dict) for i in cell)):
            raise _unreadable(table, column, index)
    texts = {cell for cell in cells if isinstance(cell, str)}
    between = separator or _separator(texts)
    rows = [_items(cell, between) for cell in cells]
    names = {item: values.class_name(item) for item in {item for row in rows for item in row}}
    if len(set(map(len, rows))) == 1 and len(rows[0]) > 1 and set(names.values()) <= _YES | _NO:
        return [[str(index) for index, item in enumerate(row) if names[item] in _YES] for row in rows]
    for index, row in enumerate(rows):  # probabilities or counts, or each annotator's vote
        is_votes = len(set(row)) < len(row) and len(row) == len(rows[0]) == len(rows[-1])
        if is_votes or any(re.fullmatch(r"0\.\d*[1-9]\d*", item) for item in row):
            raise _unreadable(table, column, index)
    separated = {item for cell, row in zip(cells, rows, strict=True) if isinstance(cell, str) for item in row}
    if not separator and len(separated) <= _MOST_LABELS and (joined := joining_sign(separated)):
        raise AmbiguousDataError(
            f"{table.source}: '{joined[1][:40]}' could be several labels.",
            f"Say what stands between them, as in `separator: {json.dumps(joined[0])}`.",
            "separator",
        )
    return rows


def _unreadable(table: RawTable, column: str, index: int) -> EvalcoreError:
    return EvalcoreError(
        f"{table.where(index)}: '{column}' is {values.short_text(table.columns[column][index])[:60]}, which is not a "
        "class, a list of labels or a list of entities. Name another column with `label`, or a column for each label "
        "with `options`."
    )


def indicated_labels(table: RawTable, columns: list[str]) -> list[list[str]]:
    rows: list[list[str]] = [[] for _ in table.places]
    for column in columns:
        for index, name in enumerate(values.class_names(table, column)):
            if name in _YES:
                rows[index].append(column)
            elif name not in _NO:
                raise EvalcoreError(f"{table.where(index)}: '{column}' is '{name[:40]}', where 0 or 1 is expected.")
    return rows
