"""Verdicts and the results table as a page shows them: in words and colours. Symbols are for exports."""

from dataclasses import replace
from html import escape

from evalcore.analysis.arranging import without_empty_columns
from evalcore.analysis.table import Row
from evalcore.analysis.verdicts import Verdict
from evalcore.note_wording import MARKS
from evalcore.report import words
from evalcore.report.escape import attribute
from evalcore.report.html_table import cell_classes, notes_html, recipe_name, table_frame
from evalcore.report.sheet import PrintedCell, Sheet
from evalcore.report.verdict_sentences import bad_runs

STYLE = """
.ec-verdicts { display: grid; grid-template-columns: fit-content(30%) auto minmax(8rem, 1fr) fit-content(38%);
  gap: 0.45rem 1.1rem; align-items: center; overflow-wrap: anywhere; }
.ec-verdict { display: contents; }
.ec-verdict small { opacity: 0.8; font-variant-numeric: tabular-nums; }
.ec-is-better { --ec-tone: light-dark(#0067A5, #56B4E9); }
.ec-is-worse, .ec-is-less { --ec-tone: light-dark(#B84A00, #F08A3C); }
.ec-is-equivalent, .ec-is-identical { --ec-tone: light-dark(#00795A, #3CC9A0); }
.ec-is-higher, .ec-is-lower { --ec-tone: light-dark(#8A4A9E, #CC9BDB); }
.ec-is-not, .ec-is-no { --ec-tone: light-dark(#5F6773, #A3ABB8); }
.ec-word { padding: 0.15rem 0.7rem; border-radius: 1rem; font-weight: 600; white-space: nowrap; text-align: center;
  color: var(--ec-tone); background: color-mix(in srgb, var(--ec-tone) 15%, #0000); }
.ec-interval { position: relative; height: 1.7rem; }
.ec-interval > i { position: absolute; top: 50%; translate: 0 -50%; background: var(--ec-tone); }
.ec-interval .ec-zero { height: 2.2rem; width: 1px; background: #888; }
.ec-interval .ec-range { height: 4px; border-radius: 2px; }
.ec-interval .ec-gap { height: 11px; width: 11px; border-radius: 50%; translate: -50% -50%; }
.ec-page td[data-word]::after { content: attr(data-word); display: block; font-size: 0.72rem; color: var(--ec-tone); }
.ec-page td { vertical-align: top; }
.ec-page .ec-wide .ec-spread { position: static; display: block; }
.ec-page .ec-wide td:has(.ec-spread) { padding-bottom: 0.3rem; }
.ec-page td[title] { cursor: help; }
.ec-marked { text-decoration: underline dotted; text-underline-offset: 3px; }
.ec-footnotes summary { cursor: pointer; font-size: 0.85rem; opacity: 0.85; margin-top: 0.5rem; }
@media (max-width: 640px) {
  .ec-verdicts { grid-template-columns: 1fr auto; gap: 0.1rem 0.6rem; }
  .ec-interval, .ec-verdict small { grid-column: 1 / -1; }
  .ec-interval .ec-zero { height: 1.3rem; }
  .ec-verdict small { margin-bottom: 0.7rem; }
  .ec-table th:first-child { min-width: 6.5rem; }
  .ec-table .ec-average { position: static; }
}
"""
_SHORT_MARKS = {
    "outdated": "outdated runs",
    "subset": "not the whole data",
    "seeds": "missing seeds",
    "collapsed": "runs that learned nothing",
    "picked": "picked on the scored rows",
    "mixed": "mixed versions",
    "unranked": "not ranked",
}
"""The marks that the line of the folded notes names, because they change how far a score can be trusted."""
_MEANINGS = {
    "better": "Better than",
    "worse": "Worse than",
    "higher": "Higher than",
    "lower": "Lower than",
    "less stable": "Goes wrong clearly more often than",
    "equivalent": "Within the margin of",
    "identical": "The same predictions as",
    "not settled": "Not shown to differ from",
    "no verdict": "No verdict against",
}


def verdicts_html(sheet: Sheet, key: str) -> str:
    """Render a line for each recipe: its verdict in one column, and its interval on a scale that all lines share."""
    verdicts = [verdict for verdict in sheet.shown_verdicts if verdict.key == key]
    ends = [0.0, *(end for verdict in verdicts for end in verdict.interval or ())]
    low = min(ends)
    span = max(ends) - min(ends) or 1

    def place(value: float) -> float:
        return 3 + 94 * (value - low) / span

    lines = []
    for verdict in verdicts:
        drawn = f'<i class="ec-zero" style="left: {place(0):.1f}%"></i>'
        if verdict.interval:
            left, right = map(place, verdict.interval)
            drawn += f'<i class="ec-range" style="left: {left:.1f}%; width: {right - left:.1f}%"></i>'
            drawn += f'<i class="ec-gap" style="left: {place(verdict.typical_gap):.1f}%"></i>'
        dot = f'<span class="ec-dot" style="background: {sheet.palette.colour(verdict.recipe)}"></span>'
        lines.append(
            f'<div class="ec-verdict {_tone(verdict)}"><span>{dot}{escape(verdict.recipe)}</span>'
            f'<span class="ec-word">{verdict.outcome}</span><span class="ec-interval" aria-hidden="true">{drawn}</span>'
            f"<small>{escape(_details(sheet, verdict))}</small></div>"
        )
    return f'<div class="ec-verdicts">{"".join(lines)}</div>'


def _tone(verdict: Verdict) -> str:
    return f"ec-is-{verdict.outcome.split()[0]}"


def _details(sheet: Sheet, verdict: Verdict) -> str:
    tested = sheet.number(sheet.tested_gap(verdict), True, verdict.key)
    gap = f"{tested} points" if verdict.is_about_a_score else tested
    if not verdict.difference:
        return f"{gap}; {verdict.reason}"
    whose = "" if tested == sheet.number(sheet.gap(verdict), True, verdict.key) else " in a typical run"
    parts = [f"{gap}{whose} ({sheet.interval(verdict, sign=True)})"]
    if verdict.reason:
        parts.append(verdict.reason)
    parts += bad_runs(verdict, is_in_own_row=True)
    if verdict.over_seeds_only:
        parts.append("over seeds only")
    elif verdict.only_here:
        parts.append(f"{verdict.only_here} on these examples")
    return "; ".join(parts)


def results_html(sheet: Sheet) -> str:
    sheet = replace(sheet, table=without_empty_columns(sheet.table))
    of_every_cell = [meaning for mark, (_, meaning) in MARKS.items() if mark in sheet.marks_of_every_cell]
    above = notes_html([f"Every score: {'; '.join(of_every_cell)}."]) if of_every_cell else ""
    rows = []
    for row, cells in sheet.cells():
        scores = "".join(_cell(sheet, row, key, cell) for key, cell in zip(sheet.titles, cells, strict=True))
        rows.append(f'<tr class="{"ec-published" if row.source else ""}">{recipe_name(sheet, row)}{scores}</tr>')
    return f'{above}<div class="ec-page">{table_frame(sheet, rows, "results")}</div>{notes_html([sheet.caption])}'


def _cell(sheet: Sheet, row: Row, key: str, cell: PrintedCell) -> str:
    verdict = sheet.verdict(row, key)
    marks = row.cells[key].marks if key in row.cells else ()
    hover = [f"{MARKS[note.mark][1]}: {note.text}." for note in marks]
    word = ""
    classes = ["best" if cell.best else "figure"]
    if verdict:
        hover.insert(0, f"{_MEANINGS[verdict.outcome]} {verdict.baseline}: {_details(sheet, verdict)}.")
        word = f' data-word="{verdict.outcome}"'
        classes.append(_tone(verdict).removeprefix("ec-"))
    value = f"<b>{cell.value}</b>" if cell.best else cell.value
    if {note.mark for note in marks} - sheet.marks_of_every_cell:
        value = f'<span class="ec-marked">{value}</span>'
    spread = f'<span class="ec-spread"> ± {cell.spread}</span>' if cell.spread else ""
    lines = attribute("\n".join(hover))
    title = f' title="{lines}"' if hover else ""
    return f"<td {cell_classes(key, *classes)}{word}{title}>{value}{spread}</td>"


def footnotes_html(sheet: Sheet) -> str:
    """Render the table's notes, folded under a line that names the marks which matter most."""
    notes = sheet.notes_in_words
    if not notes:
        return ""
    kinds = {
        note.mark
        for row in sheet.table.rows
        for key in sheet.titles
        if key in row.cells
        for note in row.cells[key].marks
    }
    named = [short for kind, short in _SHORT_MARKS.items() if kind in kinds]
    of_data = {note.code for column in sheet.columns for note in column.task.notes}
    if of_data:
        named.append("synthetic data" if "synthetic" in of_data else "a caveat on the data")
    summary = words.pluralise(len(notes), "note") + (f": {', '.join(named)}" if named else "")
    return f'<details class="ec-footnotes"><summary>{summary}</summary>{notes_html(notes)}</details>'
