"""The table as Markdown."""

from evalcore.report.escape import markdown
from evalcore.report.sheet import PrintedCell, Sheet


def to_markdown(sheet: Sheet) -> str:
    headings = [markdown(f"{heading.title} ({heading.detail})") for heading in sheet.table.headings]
    grid = [["Recipe", *headings], [":--", *["--:"] * len(headings)]]
    for row, cells in sheet.cells():
        texts = [markdown(row.name), *map(_cell, cells)]
        grid.append([f"*{text}*" for text in texts] if row.source else texts)
    lines = "\n".join(f"| {' | '.join(texts)} |" for texts in grid)
    notes = "".join(f"\n- {markdown(note)}" for note in sheet.notes)
    return f"{lines}\n\n{markdown(sheet.caption)}\n{notes}\n".rstrip() + "\n"


def _cell(cell: PrintedCell) -> str:
    value = f"**{cell.value}**" if cell.best else cell.value
    return " ".join(filter(None, (value, cell.spread and f"± {cell.spread}", markdown(cell.symbols))))
