"""The table as LaTeX, with booktabs."""

from evalcore.report.escape import latex
from evalcore.report.sheet import Cell, Sheet


def to_latex(sheet: Sheet) -> str:
    headings = sheet.table.headings
    details = [heading.detail.partition(", ") for heading in headings]
    body = []
    for index, (row, cells) in enumerate(sheet.cells()):
        if row.source and index and not sheet.table.rows[index - 1].source:
            body.append(r"\midrule")
        texts = [latex(row.name), *map(_cell, cells)]
        body.append(_line([rf"\textit{{{text}}}" for text in texts] if row.source else texts))
    lines = [
        r"% Needs \usepackage{booktabs} and \usepackage{graphicx}.",
        r"\begin{table}[t]",
        r"\centering",
        rf"\caption{{{latex(sheet.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * len(headings)}}}",
        r"\toprule",
        _line(["Recipe", *(latex(heading.title) for heading in headings)]),
        *(_line(["", *(rf"{{\scriptsize {latex(parts[line])}}}" for parts in details)]) for line in (0, 2)),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    if sheet.notes:
        lines += [r"\par\smallskip{\footnotesize\raggedright", *(latex(note) + r"\par" for note in sheet.notes), "}"]
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _line(texts: list[str]) -> str:
    return " & ".join(texts) + r" \\"


def _cell(cell: Cell) -> str:
    value = latex(cell.value.replace("-", "−"))
    value = rf"\textbf{{{value}}}" if cell.best else value
    spread = rf"{{\scriptsize\,$\pm$\,{cell.spread}}}" if cell.spread else ""
    return value + spread + (rf"\textsuperscript{{{latex(cell.symbols)}}}" if cell.symbols else "")
