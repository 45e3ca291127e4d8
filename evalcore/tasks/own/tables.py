"""Any supported file as columns of values, each row knowing where it stands."""

import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from evalcore.errors import EvalcoreError, one_line, suggest
from evalcore.tasks.own.delimited import split_delimited
from evalcore.tasks.text import check_size, read_text, readable

SUFFIXES = ("csv", "tsv", "txt", "json", "jsonl", "parquet", "xlsx")
MAX_CELLS = 50_000_000
_TITLE_ROWS = 12


@dataclass(frozen=True)
class RawTable:
    source: str
    columns: dict[str, list[Any]]
    places: list[str]
    """For each row, such as `line 7`."""
    notes: list[str] = field(default_factory=list)

    def where(self, index: int) -> str:
        return f"{self.source}, {self.places[index]}"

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


def read_table(path: Path, known: Collection[str], sheet: str | None = None, header: bool = True) -> RawTable:
    """`known` has column names by which the header can be told from a title above it."""
    try:
        with readable(path).open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise EvalcoreError(f"Cannot read {path}: {error.strerror}.") from error
    if start == b"PAR1":
        return read_parquet(path)
    if start == b"PK\3\4":
        return _from_rows(str(path), _workbook(path, sheet, set(map(plain, known))), "row", known, header)
    if start == b"\xd0\xcf\x11\xe0":
        raise EvalcoreError(f"{path} is in Excel's old format, or has a password. Save it as a plain .xlsx file.")
    text = read_text(path)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _json(text, str(path))
    return _from_rows(str(path), split_delimited(text, str(path)), "line", known, header)


def read_parquet(path: Path) -> RawTable:
    try:
        about = parquet.read_metadata(path)
        check_size(str(path), sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups)))
        _check_cells(str(path), about.num_rows * about.num_columns)
        columns = (table := parquet.read_table(path)).to_pydict()
    except (OSError, ValueError, pa.ArrowException) as error:
        raise EvalcoreError(f"Cannot read {path}: {one_line(error)}") from error
    return _checked(RawTable(str(path), columns, [f"row {n + 1}" for n in range(table.num_rows)]))


def _check_cells(source: str, count: int) -> None:
    if count > MAX_CELLS:
        raise EvalcoreError(f"{source} spans {count:,} cells, and the limit is {MAX_CELLS:,}.")


def _workbook(path: Path, sheet: str | None, known: set[str]) -> dict[int, list[Any]]:
    import openpyxl  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            check_size(str(path), sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()))
            book = openpyxl.load_workbook(file, data_only=True)
    except EvalcoreError:
        raise
    except Exception as error:  # it passes on whatever its zip and XML readers raise
        raise EvalcoreError(f"{path} is not a readable Excel workbook: {one_line(error)}") from error
    filled = {}
    for page in book.worksheets:
        _check_cells(f"The sheet '{page.title}' of {path}", page.max_row * page.max_column)
        rows = {cells[0].row: cells for cells in page.iter_rows() if not all(is_blank(cell.value) for cell in cells)}
        if rows and (page.sheet_state == "visible" or sheet):
            filled[page.title] = rows
    if sheet is None and len(filled) > 1:
        tops = {title: list(rows.values())[:_TITLE_ROWS] for title, rows in filled.items()}
        tables = [
            t for t, top in tops.items() if any(len(known & {plain(str(c.value)) for c in row}) > 1 for row in top)
        ]
        if len(tables) != 1:
            raise EvalcoreError(f"{path} has the sheets {', '.join(filled)}. Say which with `sheet`.")
        sheet = tables[0]
    if sheet is not None and sheet not in filled:
        raise EvalcoreError(f"{path} has no filled sheet '{sheet}'. {suggest(sheet, filled)}")
    rows = filled.get(sheet or next(iter(filled), ""), {})
    if cell := next((cell for cells in rows.values() for cell in cells if cell.data_type == "e"), None):
        raise EvalcoreError(f"{path}, row {cell.row}: the cell {cell.coordinate} holds the error {cell.value}.")
    return {number: [cell.value for cell in cells] for number, cells in rows.items()}


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def _from_rows(source: str, rows: Mapping[int, list[Any]], unit: str, known: Collection[str], header: bool) -> RawTable:
    if not rows:
        raise EvalcoreError(f"{source} has no rows.")
    numbers, notes = list(rows), []
    if header:
        above = _header_place([rows[number] for number in numbers], set(map(plain, known)))
        written = ["" if is_blank(value) else str(value).strip() for value in rows[numbers[above]]]
        if above:
            notes.append(f"The header is {unit} {numbers[above]}. What stands above it is taken for a title.")
        numbers = numbers[above + 1 :]
    else:
        written = [str(index + 1) for index in range(len(rows[numbers[0]]))]
    while written and not written[-1]:
        written.pop()
    for number in numbers:
        values = rows[number]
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
    if header and not set(map(plain, known)) & set(map(plain, names)):
        _refuse_data_as_header(source, columns)
    return _checked(RawTable(source, columns, [f"{unit} {number}" for number in numbers], notes))


def _header_place(rows: list[list[Any]], known: set[str]) -> int:
    filled = [[plain(str(value)) for value in row if not is_blank(value)] for row in rows[:200]]
    usual = Counter(map(len, filled)).most_common(1)[0][0]
    full = [index for index, names in enumerate(filled[:_TITLE_ROWS]) if len(names) >= max(usual - 1, min(usual, 2))]
    if not full:
        return 0
    # A title that fills a row is passed over only for a row that is unmistakably a header, or data would be lost.
    named = [index for index in full if len(known.intersection(filled[index])) >= 2]
    return full[0] if known.intersection(filled[full[0]]) or not named else named[0]


def _refuse_data_as_header(source: str, columns: dict[str, list[Any]]) -> None:
    for name, values in columns.items():
        if re.fullmatch(r"-?\d+([.,]\d+)?", name) or name.casefold() in {str(v).strip().casefold() for v in values}:
            raise EvalcoreError(
                f"{source} seems to have no header: its first row has the value '{name[:40]}'. "
                "Add one, or set `header: false`."
            )


def _json(text: str, source: str) -> RawTable:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise ValueError(f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' is there twice")
        return fields

    decoder, position, line = json.JSONDecoder(object_pairs_hook=once_each), 0, 1
    values: dict[str, Any] = {}
    while found := re.compile(r"\S").search(text, position):
        line += text.count("\n", position, found.start())
        try:
            value, position = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            raise EvalcoreError(f"{source}, line {error.lineno}: not JSON ({error.msg}).") from error
        except (ValueError, RecursionError) as error:
            raise EvalcoreError(f"{source}, from line {line}: {error}.") from error
        values[f"line {line}" + (f" (value {len(values) + 1})" if f"line {line}" in values else "")] = value
        line += text.count("\n", found.start(), position)
    if len(values) == 1:
        values = {f"record {n + 1}": record for n, record in enumerate(_records(value, source))}
    for place, record in values.items():
        if not isinstance(record, dict):
            raise EvalcoreError(f"{source}, {place}: expected an object with a key for each column.")
    names = dict.fromkeys(name for record in values.values() for name in record)
    _check_cells(source, len(names) * len(values))
    return _checked(RawTable(source, {n: [record.get(n) for record in values.values()] for n in names}, list(values)))


def _records(document: Any, source: str) -> list[Any]:
    """A list of objects, alone or under one key; SQuAD's articles; or pandas' column by column."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    if len(lists) > 1:
        raise EvalcoreError(f"{source} has several lists of rows ({', '.join(lists)}). Save each as its own file.")
    for records in lists.values():
        if "paragraphs" not in records[0]:
            return records
        try:
            parts = [part for article in records for part in article["paragraphs"]]
            return [
                {"question": q["question"], "context": p["context"], "answers": q["answers"]}
                for p in parts
                for q in p["qas"]
            ]
        except (KeyError, TypeError) as error:
            raise EvalcoreError(f"{source} is not in SQuAD's format: {one_line(error)}.") from error
    columns = list(document.values())
    if columns and all(isinstance(column, dict) for column in columns):
        return [
            {name: column.get(key) for name, column in document.items()} for key in {k: 0 for c in columns for k in c}
        ]
    if columns and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(document, values, strict=True)) for values in zip(*columns, strict=True)]
    return [document]


def _checked(table: RawTable) -> RawTable:
    if not table.places or not table.columns:
        raise EvalcoreError(f"{table.source} has no rows.")
    return table
