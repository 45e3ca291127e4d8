"""Export formats. A new one is a file here and a line in FORMATS."""

from collections.abc import Callable
from dataclasses import dataclass

from evalcore.errors import EvalcoreError, suggest
from evalcore.report.exports.csv import to_csv
from evalcore.report.exports.json import to_json
from evalcore.report.exports.latex import to_latex
from evalcore.report.exports.markdown import to_markdown
from evalcore.report.sheet import Sheet


@dataclass(frozen=True)
class Format:
    title: str
    extension: str
    mime: str
    write: Callable[[Sheet], str]


FORMATS = {
    "csv": Format("CSV", "csv", "text/csv", to_csv),
    "md": Format("Markdown", "md", "text/markdown", to_markdown),
    "latex": Format("LaTeX", "tex", "application/x-tex", to_latex),
    "json": Format("JSON", "json", "application/json", to_json),
}


def find_format(name: str) -> Format:
    for key, known in FORMATS.items():
        if name.lower() in (key, known.title.lower(), known.extension):
            return known
    raise EvalcoreError(f"There is no format '{name}'. {suggest(name, FORMATS)}")
