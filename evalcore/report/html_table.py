"""The results table as HTML."""

from dataclasses import replace
from html import escape

from evalcore.analysis.arranging import without_empty_columns
from evalcore.analysis.table import Row
from evalcore.analysis.verdicts import Verdict
from evalcore.config.protocol import AVERAGE
from evalcore.report.sheet import PrintedCell, Sheet, verdict_words

WIDE_FROM = 7
"""From this many columns, a table is set tightly, with each spread under its score."""

# Greys are translucent and text inherits its colour, so that one style suits the light and the dark theme. Only the
# sticky cells need the page's own background.
STYLE = """
.ec-scroll { overflow-x: auto; --ec-page: light-dark(#FFFFFF, #11151C); }
.ec-table { border-collapse: separate; border-spacing: 0; width: 100%; font-variant-numeric: tabular-nums;
  font-size: 0.95rem; }
.ec-table th, .ec-table td { padding: 0.5rem 0.7rem; text-align: right; white-space: nowrap; }
.ec-table th:first-child { text-align: left; white-space: normal; min-width: 11rem; overflow-wrap: anywhere; }
.ec-table th:first-child, .ec-table .ec-average { position: sticky; z-index: 1; background-color: var(--ec-page); }
.ec-table th:first-child { left: 0; }
.ec-table .ec-average { right: 0; border-left: 1px solid #8886; }
.ec-results sup { display: inline-block; width: var(--ec-marks); text-align: left; }
.ec-wide { font-size: 0.88rem; line-height: 1.25; }
.ec-wide th, .ec-wide td { padding: 0.3rem 0.4rem; vertical-align: top; }
.ec-wide thead small > span { display: block; }
.ec-wide .ec-spread { position: absolute; right: calc(0.4rem + var(--ec-marks)); bottom: 0.2rem; }
.ec-wide td:has(.ec-spread) { padding-bottom: 1.15rem; }
.ec-wide td:not(.ec-average) { position: relative; }
.ec-table thead th { border-bottom: 2px solid #8886; font-weight: 600; vertical-align: bottom; }
.ec-table thead small { display: block; font-weight: 400; font-size: 0.75rem; opacity: 0.7; }
.ec-table tbody tr > * { border-bottom: 1px solid #8883; }
.ec-table tbody th { font-weight: 500; }
.ec-table [data-folded]::after { content: attr(data-folded); display: block; margin-left: 1.6em; font-size: 0.75rem;
  font-weight: 400; opacity: 0.7; }
.ec-table .ec-spread { opacity: 0.7; font-size: 0.82em; }
.ec-table .ec-best { box-shadow: inset 0 0 0 99px #8882; }
.ec-table .ec-published > * { font-style: italic; font-weight: 400;
  color: color-mix(in srgb, currentColor 70%, #0000); }
.ec-table .ec-better { box-shadow: inset 0 0 0 99px #0072B233; }
.ec-table .ec-worse, .ec-table .ec-less { box-shadow: inset 0 0 0 99px #D55E0033; }
.ec-table .ec-equivalent, .ec-table .ec-identical { box-shadow: inset 0 0 0 99px #009E7326; }
.ec-table td small { display: block; font-size: 0.75rem; opacity: 0.8; }
.ec-dot { display: inline-block; width: 0.7em; height: 0.7em; border-radius: 50%; margin-right: 0.5em; }
.ec-notes { font-size: 0.82rem; opacity: 0.8; margin-top: 0.5rem; overflow-wrap: anywhere; }
.ec-notes p { margin: 0.15rem 0; font-size: inherit; }
"""


def results_html(sheet: Sheet) -> str:
    sheet = replace(sheet, table=without_empty_columns(sheet.table))
    rows = []
    grid = sheet.cells()
    for row, cells in grid:
        figures = "".join(_cell(key, cell) for key, cell in zip(sheet.titles, cells, strict=True))
        rows.append(f'<tr class="{"ec-published" if row.source else ""}">{recipe_name(sheet, row)}{figures}</tr>')
    # The marks get the same width in every cell, so that the scores line up.
    room = 0.42 * max((len(cell.symbols) for _, cells in grid for cell in cells), default=0)
    table = f'<div style="--ec-marks: {room:.2f}rem">{table_frame(sheet, rows, "results")}</div>'
    return table + notes_html([sheet.caption, *sheet.notes])


def differences_html(sheet: Sheet) -> str:
    """Render each recipe's gap to the baseline, with its interval and verdict."""
    sheet = replace(sheet, table=without_empty_columns(sheet.table))
    rows = []
    for row in sheet.table.measured:
        verdicts = {key: sheet.verdict(row, key) for key in sheet.titles}
        if any(verdicts.values()):
            cells = "".join(_difference(sheet, key, verdict) for key, verdict in verdicts.items())
            rows.append(f"<tr>{recipe_name(sheet, row)}{cells}</tr>")
    return table_frame(sheet, rows, "differences")


def notes_html(notes: list[str]) -> str:
    return f'<div class="ec-notes">{"".join(f"<p>{escape(note)}</p>" for note in notes)}</div>'


def cell_classes(key: str, *more: str) -> str:
    names = [*more, "average"] if key == AVERAGE else more
    return f'class="{" ".join(f"ec-{name}" for name in names)}"'


def table_frame(sheet: Sheet, rows: list[str], name: str) -> str:
    head = ""
    for heading in sheet.table.headings:
        metric, _, split = escape(heading.detail).partition(", ")
        detail = f"{metric}, <span>{split}</span>" if split else metric.replace(" of ", " of <span>") + "</span>"
        head += f"<th {cell_classes(heading.key)}>{escape(heading.title)}<small>{detail}</small></th>"
    wide = " ec-wide" if len(sheet.titles) >= WIDE_FROM else ""
    return (
        f'<div class="ec-scroll"><table class="ec-table ec-{name}{wide}"><thead><tr><th>Recipe</th>{head}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )


def recipe_name(sheet: Sheet, row: Row) -> str:
    dot = "" if row.source else f'<span class="ec-dot" style="background: {sheet.palette.colour(row.name)}"></span>'
    which = "best on the holdout" if row.is_best_on_holdout else "the middle score"
    folded = f' data-folded="{which}, of {row.points:,} points"' if row.points > 1 else ""
    return f'<th scope="row"{folded}>{dot}{escape(row.name)}</th>'


def _cell(key: str, cell: PrintedCell) -> str:
    value = f"<b>{cell.value}</b>" if cell.best else cell.value
    spread = f'<span class="ec-spread"> ± {cell.spread}</span>' if cell.spread else ""
    return f"<td {cell_classes(key, 'best' if cell.best else 'figure')}>{value}{spread}<sup>{cell.symbols}</sup></td>"


def _difference(sheet: Sheet, key: str, verdict: Verdict | None) -> str:
    if verdict is None:
        return f"<td {cell_classes(key)}>–</td>"
    lines: list[str] = verdict_words(verdict).replace(", ", "; ").split("; ")
    if verdict.difference:
        lines.insert(0, sheet.interval(verdict))
    small = "".join(f"<small>{line}</small>" for line in lines)
    gap = sheet.number(sheet.tested_gap(verdict), True, key)
    return f"<td {cell_classes(key, verdict.outcome.split()[0])}>{gap}{small}</td>"
