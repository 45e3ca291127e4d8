"""The results table as HTML."""

from html import escape

from evalcore.analysis.table import Row
from evalcore.report.palette import Palette
from evalcore.report.sheet import Cell, Sheet

# Greys are translucent and text inherits its colour, so that one sheet suits the light and the dark theme.
STYLE = """
.ec-scroll { overflow-x: auto; }
.ec-table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; font-size: 0.95rem; }
.ec-table th, .ec-table td { padding: 0.5rem 0.7rem; text-align: right; white-space: nowrap; }
.ec-table th:first-child { text-align: left; white-space: normal; min-width: 11rem; overflow-wrap: anywhere; }
.ec-table thead th { border-bottom: 2px solid #8886; font-weight: 600; vertical-align: bottom; }
.ec-table thead small { display: block; font-weight: 400; font-size: 0.75rem; opacity: 0.7; }
.ec-table tbody tr { border-bottom: 1px solid #8883; }
.ec-table tbody th { font-weight: 500; }
.ec-table .ec-spread { opacity: 0.7; font-size: 0.82em; }
.ec-table .ec-best { background: #8882; }
.ec-table .ec-published > * { font-style: italic; font-weight: 400; opacity: 0.7; }
.ec-table .ec-better { background: #009E7333; }
.ec-table .ec-worse { background: #D55E0033; }
.ec-table td small { display: block; font-size: 0.75rem; opacity: 0.8; }
.ec-dot { display: inline-block; width: 0.7em; height: 0.7em; border-radius: 50%; margin-right: 0.5em; }
.ec-notes { font-size: 0.82rem; opacity: 0.8; margin-top: 0.5rem; overflow-wrap: anywhere; }
.ec-notes p { margin: 0.15rem 0; font-size: inherit; }
"""


def results_html(sheet: Sheet, palette: Palette) -> str:
    rows = [
        f'<tr class="{"ec-published" if row.source else ""}">{_name(row, palette)}{"".join(map(_cell, cells))}</tr>'
        for row, cells in sheet.cells()
    ]
    return _frame(sheet, rows, "results") + notes_html([sheet.caption, *sheet.notes])


def differences_html(sheet: Sheet, palette: Palette) -> str:
    """Each recipe's gap to the baseline, with its interval and verdict."""
    verdicts = {(verdict.recipe, verdict.key): verdict for verdict in sheet.verdicts}
    rows = []
    for row in sheet.table.measured:
        cells = []
        for heading in sheet.table.headings:
            if verdict := verdicts.get((row.name, heading.key)):
                lines: list[str] = [verdict.outcome]
                if verdict.difference:
                    lines.insert(0, "{:z.1f} to {:z.1f}".format(*verdict.difference.interval))
                small = "".join(f"<small>{line}</small>" for line in lines)
                cells.append(f'<td class="ec-{verdict.outcome.split()[0]}">{verdict.gap:+z.1f}{small}</td>')
            else:
                cells.append("<td>–</td>")
        if any(recipe == row.name for recipe, _ in verdicts):
            rows.append(f"<tr>{_name(row, palette)}{''.join(cells)}</tr>")
    return _frame(sheet, rows, "differences")


def notes_html(notes: list[str]) -> str:
    return f'<div class="ec-notes">{"".join(f"<p>{escape(note)}</p>" for note in notes)}</div>'


def _frame(sheet: Sheet, rows: list[str], name: str) -> str:
    head = "".join(f"<th>{escape(h.title)}<small>{escape(h.detail)}</small></th>" for h in sheet.table.headings)
    return (
        f'<div class="ec-scroll"><table class="ec-table ec-{name}"><thead><tr><th>Recipe</th>{head}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )


def _name(row: Row, palette: Palette) -> str:
    dot = "" if row.source else f'<span class="ec-dot" style="background: {palette.colour(row.name)}"></span>'
    return f'<th scope="row">{dot}{escape(row.name)}</th>'


def _cell(cell: Cell) -> str:
    value = f"<b>{cell.value}</b>" if cell.best else cell.value
    spread = f'<span class="ec-spread"> ± {cell.spread}</span>' if cell.spread else ""
    marks = f"<sup>{cell.symbols}</sup>" if cell.symbols else ""
    return f'<td class="{"ec-best" if cell.best else ""}">{value}{spread}{marks}</td>'
