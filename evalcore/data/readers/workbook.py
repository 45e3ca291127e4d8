"""Read Excel workbooks as a stream, because a sheet may span a million empty rows."""

import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

from evalcore.data.readers.header import TITLE_ROWS
from evalcore.data.readers.tables import check_cells, is_blank, normalise_name
from evalcore.data.readers.text import check_size
from evalcore.errors import EvalcoreError, Message, one_line, suggest_name

Rows = dict[int, list[Any]]
"""The values of each non-empty row, by row number."""


def read_workbook(path: Path, sheet: str | None, known: set[str]) -> Rows:
    import openpyxl  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            _check_unpacked(zipfile.ZipFile(file), str(path))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            pages = [page for page in book.worksheets if page.sheet_state == "visible" or sheet]
            filled = {page.title: rows for page in pages if (rows := _filled_rows(page, path))}
    except EvalcoreError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise EvalcoreError(f"{path} is not a readable Excel workbook: {one_line(error)}") from error
    if sheet is None and len(filled) > 1:
        tables = [title for title, rows in filled.items() if _has_header(rows, known)]
        if len(tables) != 1:
            raise EvalcoreError(Message("{} has the sheets {}. Say which with `{sheet}`.", path, ", ".join(filled)))
        sheet = tables[0]
    if sheet is not None and sheet not in filled:
        raise EvalcoreError(f"{path} has no filled sheet '{sheet}'. {suggest_name(sheet, filled)}")
    rows = filled.get(sheet or next(iter(filled), ""), {})
    cell = next((cell for cells in rows.values() for cell in cells if cell.data_type == "e"), None)
    if cell:
        raise EvalcoreError(f"{path}, row {cell.row}: the cell {cell.coordinate} holds the error {cell.value}.")
    width = max(map(len, rows.values()), default=0)
    check_cells(str(path), width * len(rows))
    return {number: [cell.value for cell in cells] + [None] * (width - len(cells)) for number, cells in rows.items()}


def _check_unpacked(archive: zipfile.ZipFile, source: str) -> None:
    check_size(source, sum(entry.file_size for entry in archive.infolist()))
    cells = 0
    for entry in archive.infolist():
        with archive.open(entry) as part:
            while piece := part.read(2**24):
                cells = cells + piece.count(b"<c ")
                check_cells(source, cells)


def _filled_rows(page: Any, path: Path) -> Rows:
    """Return the cells of each row, up to its last value."""
    page.reset_dimensions()
    rows = {}
    spanned = 0
    for number, cells in enumerate(page.iter_rows(), start=1):
        spanned += len(cells)
        check_cells(f"The sheet '{page.title}' of {path}", spanned)
        filled = [index for index, cell in enumerate(cells) if cell.value is not None and not is_blank(cell.value)]
        if filled:
            rows[number] = list(cells[: filled[-1] + 1])
    return rows


def _has_header(rows: Rows, known: set[str]) -> bool:
    return any(
        len(known & {normalise_name(str(cell.value)) for cell in row}) > 1 for row in islice(rows.values(), TITLE_ROWS)
    )
