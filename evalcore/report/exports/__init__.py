"""Export formats. A new one is a file here and a line in FORMATS."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from evalcore.analysis.scores import every_metric
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.report.exports.csv import frame_csv, to_csv
from evalcore.report.exports.details import to_classes, to_cost, to_slices
from evalcore.report.exports.excel import to_excel
from evalcore.report.exports.explanation import to_explanation
from evalcore.report.exports.forecast import to_forecast
from evalcore.report.exports.geometry import to_geometry
from evalcore.report.exports.json import to_json
from evalcore.report.exports.labels_to_check import to_labels_to_check
from evalcore.report.exports.latex import to_latex
from evalcore.report.exports.markdown import to_markdown
from evalcore.report.exports.predictions import to_predictions
from evalcore.report.exports.report import to_report
from evalcore.report.methods import methods_paragraph
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults


@dataclass(frozen=True)
class Format:
    title: str
    ending: str
    """The end of the file's name."""
    mime: str
    write: Callable[[Sheet, ProtocolResults], str | bytes | Iterator[str]]

    def pieces(self, sheet: Sheet, protocol_results: ProtocolResults, as_file: bool = True) -> Iterable[bytes]:
        written = self.write(sheet, protocol_results)
        if isinstance(written, bytes):
            return [written]
        # Excel reads a CSV file as UTF-8 only after a byte order mark.
        encoding = "utf-8-sig" if as_file and self.mime == "text/csv" else "utf-8"
        return codecs.iterencode([written] if isinstance(written, str) else written, encoding)

    def content(self, sheet: Sheet, protocol_results: ProtocolResults, as_file: bool = True) -> bytes:
        return b"".join(self.pieces(sheet, protocol_results, as_file))


def _to_runs(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    return frame_csv(every_metric(sheet.shown(protocol_results.runs)))


_EXCEL = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
FORMATS = {
    "latex": Format("LaTeX", ".tex", "application/x-tex", lambda sheet, _: to_latex(sheet)),
    "md": Format("Markdown", ".md", "text/markdown", lambda sheet, _: to_markdown(sheet)),
    "csv": Format("CSV", ".csv", "text/csv", lambda sheet, _: to_csv(sheet)),
    "json": Format("JSON", ".json", "application/json", lambda sheet, _: to_json(sheet)),
    "xlsx": Format("Excel", ".xlsx", _EXCEL, to_excel),
    "html": Format("HTML report", ".html", "text/html", to_report),
    "runs": Format("Every run's metrics", "-runs.csv", "text/csv", _to_runs),
    "predictions": Format("Every prediction", "-predictions.csv", "text/csv", to_predictions),
    "labels": Format("Labels to check", "-labels.csv", "text/csv", to_labels_to_check),
    "cost": Format("Cost", "-cost.csv", "text/csv", to_cost),
    "classes": Format("Scores by class", "-classes.csv", "text/csv", to_classes),
    "slices": Format("Scores by column", "-slices.csv", "text/csv", to_slices),
    "explanation": Format("Where the gap lies", "-explanation.csv", "text/csv", to_explanation),
    "forecast": Format("What more rows would give", "-forecast.csv", "text/csv", to_forecast),
    "geometry": Format("Geometry", "-geometry.csv", "text/csv", to_geometry),
    "methods": Format(
        "Methods paragraph",
        "-methods.txt",
        "text/plain",
        lambda sheet, protocol_results: methods_paragraph(protocol_results, sheet),
    ),
}


def find_format(name: str) -> Format:
    for key, known in FORMATS.items():
        if name.lower() in (key, known.title.lower(), known.ending.lstrip(".")):
            return known
    raise EvalcoreError(f"There is no format '{name}'. {suggest_name(name, FORMATS)}")
