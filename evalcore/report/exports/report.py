"""One HTML file with the table, the verdicts and live charts. It needs no network."""

from collections.abc import Callable
from functools import partial
from html import escape

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from evalcore.analysis.columns import leading_columns
from evalcore.analysis.geometry import MEASURES
from evalcore.report import html_table
from evalcore.report.charts import Charts
from evalcore.report.figures import differences, geometry, scores, search
from evalcore.report.images import on_white
from evalcore.report.methods import methods_paragraph
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.results.protocol_results import ProtocolResults
from evalcore.search.trials import best_by_budget

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1B2430; max-width: 1100px; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; } figure { margin: 0; } figure > p { text-align: right; margin: 0; }
button { font: inherit; font-size: 0.8rem; background: none; border: 1px solid #8886; border-radius: 0.4rem; }
"""
_SAVE = """
for (const button of document.querySelectorAll("button")) button.onclick = () => {
  const chart = button.closest("figure").querySelector(".js-plotly-plot");
  const size = {width: chart.offsetWidth, height: chart.offsetHeight, scale: button.value === "png" ? 3 : 1};
  Plotly.downloadImage(chart, {format: button.value, filename: chart.id, ...size});
};
"""


def charts(sheet: Sheet, protocol_results: ProtocolResults) -> dict[str, Callable[[], go.Figure]]:
    """Return a function that draws each chart, by title."""
    found: dict[str, Callable[[], go.Figure]] = {"Task by task": partial(scores.by_task, sheet)}
    shown = sheet.shown(protocol_results.scores)
    if any(score.column in sheet.titles for score in shown):
        found["Every seed"] = partial(scores.seeds, sheet, shown)
    if sheet.shown_verdicts:
        found["Differences from the baseline"] = partial(differences.intervals, sheet)
        found["Heat map of differences"] = partial(differences.heat_map, sheet)
    for name, figure in Charts(sheet, protocol_results).every(["learning-curve"]):
        found[name.replace("-", " ").capitalize()] = partial(go.Figure, figure)
    curves = best_by_budget(sheet.shown(protocol_results.results.trials))
    if len(curves):
        titles = {column.task.name: sheet.task_title(column) for column in sheet.columns}
        found["Best score against the budget"] = partial(search.tuning_curves, curves, titles, sheet.palette)
    measured = sheet.shown(run for run in protocol_results.runs if run.result and run.run_type.uses_transformer)
    for column in leading_columns([column for column in sheet.columns if column.title in sheet.titles]).values():
        snapshots, _ = protocol_results.results.snapshots(
            [run for run in measured if run.task == column.task.name], list(MEASURES)
        )
        if len(snapshots):
            of_all_tokens = snapshots[snapshots["tokens"] == "all"]
            found[f"Geometry on {sheet.task_title(column)}"] = partial(geometry.by_layer, of_all_tokens, sheet.palette)
    return found


def to_report(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    table = sheet.table
    body = [
        f"<h1>{escape(table.name)}</h1>",
        f"<p>{escape(comparison_sentence(sheet))}</p>",
        html_table.results_html(sheet),
        html_table.differences_html(sheet) if sheet.shown_verdicts else "",
    ]
    for index, (title, draw) in enumerate(charts(sheet, protocol_results).items(), start=1):
        options = {"include_plotlyjs": False, "full_html": False, "config": {"displaylogo": False}}
        chart = on_white(draw()).to_html(div_id=f"chart-{index}", **options)
        buttons = '<p><button value="svg">SVG</button> <button value="png">PNG</button></p>'
        body.append(f"<h2>{escape(title)}</h2><figure>{chart}{buttons}</figure>")
    body.append(f"<h2>Methods</h2><p>{escape(methods_paragraph(protocol_results, sheet))}</p>")
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{escape(table.name)}</title>'
        f"<style>{_STYLE}{html_table.STYLE}</style><script>{get_plotlyjs()}</script></head>"
        f"<body>{''.join(body)}<script>{_SAVE}</script></body></html>"
    )
