"""The table as LaTeX, with booktabs. It is never scaled: a table that is too wide is set in parts, one below another.

Lengths are in points, and are estimates for Computer Modern, which is wider than Times.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cache

from evalcore.analysis.table import Row
from evalcore.note_wording import MARKS
from evalcore.report.escape import latex
from evalcore.report.sheet import EMPTY, PrintedCell, Sheet
from evalcore.report.words import join_words

_COLUMN_WIDTH = 215
"""The width of one column of a two-column paper. A wider table spans both."""
_PAGE_HEIGHT = 505
_WIDEST_NAME = 80
_WIDEST_TITLE = 60
_EMS = (
    dict.fromkeys(" .,:;'!|ijl[]", 0.3)
    | dict.fromkeys("()-frstI", 0.42)
    | dict.fromkeys("bdhnpu", 0.6)
    | dict.fromkeys("↗↘±∼≈≡△▽≠=+−%&<>@#mw", 0.85)
    | {"M": 0.98, "W": 1.1, "¶": 0.66, "_": 0.42, "°": 0.36}
)


def _width(text: str, size: int) -> float:
    return size * sum(map(_ems, text))


@cache
def _ems(character: str) -> float:
    spelt = latex(character) if latex(character).startswith("U+") else character
    return sum(_EMS.get(letter, 0.8 if letter.isupper() else 0.54) for letter in spelt)


@dataclass(frozen=True)
class _Entry:
    source: str
    width: float
    lines: int = 1


@dataclass(frozen=True)
class _Lines:
    row: Row
    lines: list[list[_Entry]]


def _text(text: str, size: int, widest: float, style: str) -> _Entry:
    """Set a text, broken into lines if it is wider than `widest`."""
    width = _width(text, size)
    if width <= widest:
        return _Entry(latex(text), width)
    source = " ".join(r"\allowbreak{}".join(map(latex, _pieces(word, size, widest))) for word in text.split())
    return _Entry(rf"\parbox[t]{{{widest}pt}}{{{style} {source}\strut}}", widest, math.ceil(1.2 * width / widest))


def _pieces(word: str, size: int, widest: float) -> list[str]:
    """Split a word that is too wide into pieces: after punctuation if possible, and otherwise anywhere."""
    if _width(word, size) <= widest:
        return [word]
    pieces = re.findall(r"[^_/=-]+[_/=-]*|[_/=-]+", word)
    return [part for piece in pieces for part in ([piece] if _width(piece, size) <= widest else piece)]


def _figure(cell: PrintedCell, size: int, stacked: bool) -> _Entry:
    value = cell.value.replace("-", "−")
    source = latex(value)
    width = _width(value, size)
    if cell.best:
        source = rf"\textbf{{{source}}}"
        width = 1.16 * width
    if cell.spread and not stacked:
        source = rf"{source}$\pm${cell.spread}"
        width = width + _width(f"±{cell.spread}", size)
    return _Entry(source + latex(cell.symbols), width + _width(cell.symbols, size))


def _details(sheet: Sheet) -> str:
    """Return the note that replaces the lines under the headings in a compact table."""
    titles: dict[str, list[str]] = {}
    for heading in sheet.table.headings:
        titles.setdefault(heading.detail, []).append(heading.title)
    return "; ".join(f"{join_words(names)}: {detail}" for detail, names in titles.items()) + "."


class _Grid:
    """The table set at one font size.

    A `compact` grid breaks long names, moves the metrics to a note, and puts marks that a whole column shares in its
    heading. A `stacked` grid has each spread under its score.
    """

    def __init__(self, sheet: Sheet, size: int, compact: bool = False, stacked: bool = False) -> None:
        self.size = size
        self.leading = size + 2
        self.padding = 2.5 if compact else 4
        self.notes = [_details(sheet), *sheet.notes] if compact else sheet.notes
        grid = sheet.cells()
        shared = [""] * len(sheet.titles)
        head = [["Recipe", *sheet.titles.values()]]
        if compact:
            columns = zip(*(cells for row, cells in grid if not row.source), strict=True)
            shared = [_shared_marks([cell for cell in column if cell.value != EMPTY]) for column in columns]
            head += [["", *shared]] if any(shared) else []
        else:
            details = [re.split(r", |(?<=mean of) ", heading.detail) for heading in sheet.table.headings]
            head += [["", *(detail[line] for detail in details)] for line in (0, 1)]
        self.head = [
            [_text(text, size, _WIDEST_TITLE if compact else math.inf, r"\centering") for text in line] for line in head
        ]
        self.body: list[_Lines] = []
        for row, cells in grid:
            name = _text(row.name, size, _WIDEST_NAME if compact else math.inf, r"\raggedright")
            cells = [
                replace(cell, symbols="".join(symbol for symbol in cell.symbols if symbol not in marks))
                for cell, marks in zip(cells, shared, strict=True)
            ]
            lines = [[name, *(_figure(cell, size, stacked) for cell in cells)]]
            if stacked and any(cell.spread for cell in cells):
                lines.append(
                    [_text(text, size, math.inf, "") for text in ("", *(c.spread and f"±{c.spread}" for c in cells))]
                )
                if name.lines == 2:  # Its second line goes beside the spreads.
                    lines[0][0] = _Entry(rf"\smash{{{name.source}}}", name.width)
            self.body.append(_Lines(row, lines))
        every = [*self.head, *(line for row in self.body for line in row.lines)]
        self.widths = [max(entry.width for entry in column) + 2 * self.padding for column in zip(*every, strict=True)]

    def width(self, columns: list[int]) -> float:
        return sum(self.widths[column] for column in [0, *columns]) - 2 * self.padding

    def parts(self, room: float) -> list[list[int]]:
        """Split the columns into as few and as even parts as fit."""
        columns = list(range(1, len(self.widths)))
        for count in range(1, len(columns)):
            cuts = [len(columns) * index // count for index in range(count + 1)]
            parts = [columns[cuts[index] : cuts[index + 1]] for index in range(count)]
            if all(self.width(part) <= room for part in parts):
                return parts
        return [[column] for column in columns]

    def height(self, rows: list[_Lines]) -> float:
        lines = [*self.head, *(line for row in rows for line in row.lines)]
        return 20 + self.leading * sum(max(entry.lines for entry in line) for line in lines)

    def pages(self) -> list[list[_Lines]]:
        """Split the rows into parts that fit on a page."""
        pages: list[list[_Lines]] = [[]]
        for row in self.body:
            if self.height([*pages[-1], row]) > _PAGE_HEIGHT:
                pages.append([])
            pages[-1].append(row)
        return pages

    def tabular(self, rows: list[_Lines], columns: list[int]) -> list[str]:
        def line(entries: list[_Entry], style: str = "{}") -> str:
            return " & ".join(style.format(entries[column].source) for column in [0, *columns]) + r" \\"

        source = [rf"\begin{{tabular}}{{@{{}}l{'c' * len(columns)}@{{}}}}", r"\toprule", *map(line, self.head)]
        for index, row in enumerate(rows):
            if not index or (row.row.source and not rows[index - 1].row.source):
                source.append(r"\midrule")
            source += [line(entries, r"\textit{{{}}}" if row.row.source else "{}") for entries in row.lines]
        return [*source, r"\bottomrule", r"\end{tabular}\par\medskip"]


def _shared_marks(cells: list[PrintedCell]) -> str:
    return "".join(symbol for symbol, _ in MARKS.values() if cells and all(symbol in cell.symbols for cell in cells))


def _roomiest(sheet: Sheet) -> _Grid:
    """Return the most spacious layout that fits in one piece."""
    compact = _Grid(sheet, 8, compact=True)
    for grid in (_Grid(sheet, 9), _Grid(sheet, 8), compact, _Grid(sheet, 8, compact=True, stacked=True)):
        if len(grid.parts(sheet.text_width)) == 1:
            return grid
    return compact


def to_latex(sheet: Sheet) -> str:
    grid = _roomiest(sheet)
    parts = grid.parts(sheet.text_width)
    is_narrow = len(parts) == 1 and grid.width(parts[0]) <= _COLUMN_WIDTH
    environment, room = ("table", _COLUMN_WIDTH) if is_narrow else ("table*", sheet.text_width)
    blocks = [(grid.tabular(rows, columns), grid.height(rows)) for rows in grid.pages() for columns in parts]
    notes = [rf"{{\raggedright {latex(note)}\par}}" for note in grid.notes]
    heights = [grid.leading * math.ceil(_width(note, grid.size) / room) for note in grid.notes]
    if blocks[-1][1] + sum(heights) <= _PAGE_HEIGHT:  # The notes stay with the last part.
        blocks[-1] = (blocks[-1][0] + notes, blocks[-1][1] + sum(heights))
    else:
        blocks += [([note], height) for note, height in zip(notes, heights, strict=True)]

    floats: list[list[str]] = []
    left = 0.0
    for lines, height in blocks:
        if height > left:
            floats.append([])
            left = _PAGE_HEIGHT
        floats[-1] += lines
        left -= height
    source = [r"% Needs \usepackage{booktabs}."]
    for index, lines in enumerate(floats):
        caption = r"\addtocounter{table}{-1}\caption{Continued.}" if index else rf"\caption{{{latex(sheet.caption)}}}"
        font = rf"\fontsize{{{grid.size}}}{{{grid.leading}}}\selectfont\setlength{{\tabcolsep}}{{{grid.padding}pt}}"
        source += [
            rf"\begin{{{environment}}}[tp]",
            r"\centering",
            caption + r"\smallskip",
            font,
            *lines,
            rf"\end{{{environment}}}",
        ]
    return "\n".join(source) + "\n"
