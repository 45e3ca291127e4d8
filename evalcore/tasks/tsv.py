"""Tab-separated files in GLUE's layout."""

import re
from pathlib import Path

import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.tasks.catalogue import Folder
from evalcore.tasks.labels import parse_labels
from evalcore.tasks.task import Task
from evalcore.tasks.text import read_text

_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def read_tsv(path: Path, task: Task, layout: Folder) -> pd.DataFrame:
    """Every row of the file. A row that cannot be read is an error, never skipped."""
    # Not str.splitlines: it also splits at characters that occur inside GLUE's sentences.
    lines = enumerate(read_text(path).split("\n"), start=1)
    rows = _unquoted({number: line.split("\t") for number, line in lines if line.strip()})
    header = list(layout.header) or _take_header(rows, layout.columns, path)
    if not rows:
        raise EvalcoreError(f"{path} has no rows.")
    for number, fields in rows.items():
        if len(fields) < len(_without_empty_end(header)) or any(extra.strip() for extra in fields[len(header) :]):
            raise EvalcoreError(
                f"{path}, line {number}: {len(fields)} tab-separated fields where {len(header)} are expected. "
                "Look for a missing tab, or for a tab or line break inside a text."
            )
    positions = [header.index(name.lower()) for name in layout.columns]
    *texts, labels = ([fields[position] for fields in rows.values()] for position in positions)
    frame = pd.DataFrame(dict(zip(("text", "text2"), texts, strict=False)))
    return frame.assign(label=parse_labels(task, labels, list(rows), str(path)))


def _without_empty_end(names: list[str]) -> list[str]:
    return _without_empty_end(names[:-1]) if names and not names[-1] else names


def _take_header(rows: dict[int, list[str]], columns: tuple[str, ...], path: Path) -> list[str]:
    """Remove the header line from `rows`, with any title above it, and return its names."""
    wanted = [name.lower() for name in columns]
    for number in list(rows):
        names = [name.strip().lower() for name in rows.pop(number)]
        if all(names.count(name) == 1 for name in wanted):
            return names
        if sum(map(bool, names)) >= len(wanted):
            break
    raise EvalcoreError(f"{path} must start with a tab-separated header that names {', '.join(columns)}, each once.")


def _unquoted(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """GLUE's files have no quoting, so `"` is text. A spreadsheet's copy quotes every field that holds one."""
    if not all(_QUOTED.fullmatch(field) for fields in rows.values() for field in fields if '"' in field):
        return rows
    return {
        number: [field[1:-1].replace('""', '"') if '"' in field else field for field in fields]
        for number, fields in rows.items()
    }
