"""One HTML file with the table, the verdicts and live charts. It needs no network."""

from collections.abc import Iterator
from dataclasses import replace
from html import escape

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from evalcore.analysis.columns import leading_columns
from evalcore.report import html_table
from evalcore.report.charts import STUDY_CHARTS, Charts
from evalcore.report.explanations import sentences_under_verdicts
from evalcore.report.images import on_white
from evalcore.report.methods import methods_paragraph
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.results.protocol_results import ProtocolResults

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1B2430; max-width: 1100px; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; } figure { margin: 0; } figure > p { text-align: right; margin: 0; }
/* A wide table widens the page, so that no column is hidden, on a screen or on paper. */
body .ec-scroll { overflow-x: visible; }
body .ec-table th:first-child, body .ec-table .ec-average { position: static; }
body .ec-differences td small { white-space: normal; }
button { font: inherit; font-size: 0.8rem; background: none; border: 1px solid #8886; border-radius: 0.4rem; }
"""
_SAVE = """
for (const button of document.querySelectorAll("button")) button.onclick = () => {
  const chart = button.closest("figure").querySelector(".js-plotly-plot");
  const size = {width: chart.offsetWidth, height: chart.offsetHeight, scale: button.value === "png" ? 3 : 1};
  Plotly.downloadImage(chart, {format: button.value, filename: chart.id, ...size});
};
"""


def _charts(sheet: Sheet, protocol_results: ProtocolResults) -> Iterator[tuple[str, go.Figure]]:
    charts = Charts(sheet, protocol_results)
    for name, figure in charts.every(name for name in STUDY_CHARTS if name != "noise"):
        yield STUDY_CHARTS[name].title, figure
    for task, column in leading_columns([column for column in sheet.columns if column.title in sheet.titles]).items():
        for _, figure in replace(charts, task=task).every(["layers"]):
            yield f"Geometry on {sheet.task_title(column)}", figure


def to_report(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    table = sheet.table
    body = [
        f"<h1>{escape(table.name)}</h1>",
        f"<p>{escape(comparison_sentence(sheet))}</p>",
        *(f"<p>{escape(sentence)}</p>" for sentence in sentences_under_verdicts(sheet, protocol_results)),
        html_table.results_html(sheet),
        html_table.differences_html(sheet) if sheet.shown_verdicts else "",
    ]
    for index, (title, figure) in enumerate(_charts(sheet, protocol_results), start=1):
        options = {"include_plotlyjs": False, "full_html": False, "config": {"displaylogo": False}}
        chart = on_white(figure).to_html(div_id=f"chart-{index}", **options)
        buttons = '<p><button value="svg">SVG</button> <button value="png">PNG</button></p>'
        body.append(f"<h2>{escape(title)}</h2><figure>{chart}{buttons}</figure>")
    body.append(f"<h2>Methods</h2><p>{escape(methods_paragraph(protocol_results, sheet))}</p>")
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{escape(table.name)}</title>'
        f"<style>{_STYLE}{html_table.STYLE}</style><script>{get_plotlyjs()}</script></head>"
        f"<body>{''.join(body)}<script>{_SAVE}</script></body></html>"
    )
