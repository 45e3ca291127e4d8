"""One HTML file with the table, the verdicts and live charts. It needs no network."""

from html import escape

import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from evalcore.analysis.geometry import MEASURES
from evalcore.report import html_table
from evalcore.report.figures import geometry, scores
from evalcore.report.methods import paragraph
from evalcore.report.palette import Palette
from evalcore.report.sentences import comparison_sentence
from evalcore.report.sheet import Sheet
from evalcore.results import Reading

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


def _as_shown(frame: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    """The frame's rows for the sheet's recipes and columns, under the sheet's names."""
    names, keys = {row.recipe: row.name for row in sheet.table.measured}, [own.key for own in sheet.table.headings]
    frame = frame[frame["recipe"].isin(names) & (frame["column"].isin(keys) if "column" in frame else True)]
    return frame.assign(recipe=frame["recipe"].map(names))


def charts(sheet: Sheet, reading: Reading, palette: Palette) -> dict[str, go.Figure]:
    """By title."""
    table, shown = sheet.table, _as_shown(reading.scores, sheet)
    found = {"Task by task": scores.by_task(table, palette)}
    if len(shown):
        found["Every seed"] = scores.seeds(table, shown, palette)
    if sheet.shown_verdicts:
        found["Differences from the baseline"] = scores.differences(table, sheet.shown_verdicts, palette)
    measured = reading.runs[
        reading.runs["run"].isin(reading.results.measured["run"]) & reading.runs["task"].isin(shown["task"])
    ]
    for task, runs in _as_shown(measured, sheet).groupby("task", sort=False):
        snapshots, _ = reading.results.snapshots(runs, list(MEASURES))
        if len(snapshots):
            title = f"Geometry on {reading.results.tasks[task].title}"
            found[title] = geometry.by_layer(snapshots[snapshots["tokens"] == "all"], palette)
    return found


def to_report(sheet: Sheet, reading: Reading) -> str:
    palette, table = Palette(row.name for row in sheet.table.rows), sheet.table
    body = [
        f"<h1>{escape(table.name)}</h1>",
        f"<p>{escape(comparison_sentence(table, sheet.shown_verdicts))}</p>",
        html_table.results_html(sheet, palette),
        html_table.differences_html(sheet, palette) if sheet.shown_verdicts else "",
    ]
    for index, (title, figure) in enumerate(charts(sheet, reading, palette).items(), start=1):
        options = {"include_plotlyjs": False, "full_html": False, "config": {"displaylogo": False}}
        chart = (
            go.Figure(figure.to_dict())
            .update_layout(template="plotly_white")
            .to_html(div_id=f"chart-{index}", **options)
        )
        buttons = '<p><button value="svg">SVG</button> <button value="png">PNG</button></p>'
        body.append(f"<h2>{escape(title)}</h2><figure>{chart}{buttons}</figure>")
    body.append(f"<h2>Methods</h2><p>{escape(paragraph(reading, sheet))}</p>")
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{escape(table.name)}</title>'
        f"<style>{_STYLE}{html_table.STYLE}</style><script>{get_plotlyjs()}</script></head>"
        f"<body>{''.join(body)}<script>{_SAVE}</script></body></html>"
    )
