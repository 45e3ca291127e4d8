"""CSV and TSV, whatever their delimiter and quoting."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice

from evalcore.data.readers.tables import normalise_name
from evalcore.errors import EvalcoreError

Lines = dict[int, list[str]]
"""Each row's fields, by the line on which the row starts. Empty rows are left out."""

_DELIMITERS = ("\t", ";", ",", "|")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
csv.field_size_limit(2**31 - 1)


def split_delimited(text: str, source: str, known: Collection[str] = ()) -> Lines:
    """Split text into rows. `known` column names help to tell a one-column file from a file with a title."""
    if _has_one_column(text, set(map(normalise_name, known))):
        return _one_column(text)
    declared = re.match(r'"?sep=(.)"?[;,\t]*\n', text, re.IGNORECASE)
    if declared:  # Excel's hint
        text = "\n" + text[declared.end() :]
        delimiter = declared[1]
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _evenness(text[:200_000], candidate))
    # Most TSV files have no quoting. Read as quoted, a stray " would swallow the rows up to the next one.
    if delimiter == "\t":
        raw = split_at_tabs(text)
        if _is_even(raw):
            return remove_quoting(raw)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True)
    rows = {}
    line = 1
    try:
        for fields in reader:
            if any(map(str.strip, fields)):
                rows[line] = fields
            line = reader.line_num + 1
    except csv.Error as error:
        if delimiter == "\t":
            return split_at_tabs(text)  # The caller reports the uneven row.
        raise EvalcoreError(
            f'{source}, line {line}: a quoted field is not closed properly ({error}). Write a " inside one as "".'
        ) from error
    if delimiter == "\t" and any(_holds_a_row(fields) for fields in rows.values()):
        return split_at_tabs(text)
    return rows


def _has_one_column(text: str, known: set[str]) -> bool:
    first, *rest = text.lstrip("\n").split("\n", 12)[:12]
    is_a_title = any(known.intersection(map(normalise_name, re.split("[\t;,|]", line))) for line in rest[:3] if line)
    return normalise_name(first) in known and not re.search("[\t;,|]", first) and not is_a_title


def _one_column(text: str) -> Lines:
    """Read a file with one column. `""` is an empty value, and an empty line is skipped."""
    reader = csv.reader(io.StringIO(text.replace("\r", " ")), delimiter="\0")
    return dict((reader.line_num, fields) for fields in reader if fields and not fields[0].isspace())  # noqa: C402


def split_at_tabs(text: str) -> Lines:
    # Not str.splitlines: it also splits at characters that occur inside sentences.
    return {number: line.split("\t") for number, line in enumerate(text.split("\n"), start=1) if line.strip()}


def remove_quoting(rows: Lines) -> Lines:
    """Remove the quotes, if the file was written with quoting. Otherwise every `"` is part of the text."""
    fields = [field for row in rows.values() for field in row]
    having = [field for field in fields if '"' in field]
    needed = any('""' in field[1:-1] for field in having) or len(having) * 3 > len(fields)
    if not (needed and all(map(_QUOTED.fullmatch, having))):
        return rows
    return {line: [f[1:-1].replace('""', '"') if '"' in f else f for f in row] for line, row in rows.items()}


def _holds_a_row(fields: list[str]) -> bool:
    return any("\n" in field and field.count("\t") >= len(fields) - 1 > 0 for field in fields)


def _is_even(rows: Lines) -> bool:
    widths = [len(fields) for fields in rows.values()]
    start = next((index for index, width in enumerate(widths) if width > 1), 0)  # skip any title
    return len(set(widths[start:])) == 1


def _evenness(text: str, delimiter: str) -> float:
    """Return the share of the first rows that have the most common number of fields, if that is above 1."""
    quoted = [
        len(fields)
        for fields in islice(csv.reader(io.StringIO(text.replace("\r", " ")), delimiter=delimiter), 300)
        if fields
    ]
    raw = [line.count("\t") + 1 for line in text.split("\n")[:300] if line.strip()] if delimiter == "\t" else []
    shares = [count / len(widths) for widths in (quoted, raw) for width, count in Counter(widths).items() if width > 1]
    return max(shares, default=0)
