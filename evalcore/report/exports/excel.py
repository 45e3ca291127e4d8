"""The table as an Excel workbook: as it is printed, as plain numbers, and run by run."""

import io
from collections.abc import Iterable
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.styles import Font

from evalcore.analysis.scores import every_metric
from evalcore.report.exports.csv import to_frame
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults


def to_excel(sheet: Sheet, protocol_results: ProtocolResults) -> bytes:
    book = Workbook()
    page = book.active
    page.title = "Table"
    _append(page, ["Recipe", *(f"{heading.title} ({heading.detail})" for heading in sheet.table.headings)])
    for row, cells in sheet.cells():
        figures = {key: row.cells.get(key) for key in sheet.titles}
        # Round here, because a spreadsheet rounds halves differently.
        _append(page, [row.name, *(one and float(sheet.number(one.value, key=key)) for key, one in figures.items())])
        name, *values = page[page.max_row]
        name.font = Font(italic=bool(row.source))
        for target, cell, key in zip(values, cells, figures, strict=True):
            # The spread and the marks are in the number's format, so that the cell stays a number.
            suffix = (f" ± {cell.spread}" if cell.spread else "") + cell.symbols
            target.number_format = f"{0:.{sheet.places_in(key)}f}" + (f'"{suffix}"' if suffix else "")
            target.font = Font(bold=cell.best, italic=bool(row.source))
    for note in ("", sheet.caption, *sheet.notes):
        _append(page, [note])
    for title, frame in {"Numbers": to_frame(sheet), "Runs": every_metric(sheet.shown(protocol_results.runs))}.items():
        other = book.create_sheet(title)
        for values in (frame.columns, *frame.itertuples(index=False)):
            _append(other, values)
    for worksheet in book:
        worksheet.freeze_panes = "B2"
        for heading in worksheet[1]:
            heading.font = Font(bold=True)
            worksheet.column_dimensions[heading.column_letter].width = max(
                len(heading.value) + 2, 34 if heading.column == 1 else 12
            )
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _append(page: Any, values: Iterable[Any]) -> None:
    cells = [Cell(page, value=None if pd.isna(value) else value) for value in values]
    for cell in cells:
        if cell.data_type in ("f", "e"):  # openpyxl takes =1+1 for a formula, and #N/A for an error.
            cell.data_type = "s"
    page.append(cells)
