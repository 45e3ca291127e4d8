"""Give me the table."""

import streamlit as st

from evalcore.report import html_table, words
from evalcore.report.exports import FORMATS
from evalcore.report.sheet import TEXT_WIDTH, Sheet
from evalcore.ui import choices, selection, shell, show
from evalcore.ui.views import export_views, model_views

shell.title("Export")
chosen = selection.select("This page gives you the results table for your paper.")
answer = st.container()
with selection.controls():
    reading = selection.read(chosen)
    places = {"auto": "Auto"} | {digit: digit for digit in "0123"}
    decimals = choices.one("decimals", "Decimals", places, buttons=True, help="Auto is one decimal, and CSV unrounded.")
    baseline = selection.baseline(reading, optional=True)
selection.need_scores(reading)
table, verdicts = export_views.arranged(reading, reading.verdicts(baseline) if baseline else [])
text_width = int(width) if (width := choices.chosen("width") or "") in export_views.TEXT_WIDTHS else TEXT_WIDTH
sheet = Sheet(table, None if decimals == "auto" else int(decimals), verdicts, chosen.palette, text_width)
with answer:
    size = f"{words.count(len(sheet.table.rows), 'row')} and {words.count(len(sheet.table.headings), 'column')}"
    show.lead(f"The table has {size}. Its marks, verdicts and footnotes go with it into every format.")
st.html(html_table.results_html(sheet))

with st.container(horizontal=True):
    export_views.downloads(sheet, reading, ["latex", "md", "csv", "xlsx", "json", "html"], primary=True)
with st.container(horizontal=True):
    export_views.downloads(sheet, reading, ["runs", "predictions", "cost", "classes", "slices", "methods"])
    export_views.study_files(reading)

views = {name: FORMATS[name].title for name in ("latex", "md", "methods")} | {
    "charts": "Charts",
    "glue": "GLUE submission",
    "model": "Trained model",
}
view = choices.one("export", "View", views, buttons=True, label_visibility="collapsed")
if view == "charts":
    export_views.charts(sheet, reading)
elif view == "model":
    model_views.model(reading)
elif view == "glue":
    export_views.submission(reading)
else:
    if view == "latex":
        choices.one("width", "Width of the page's text", export_views.TEXT_WIDTHS, width=340)
    language = {"latex": "latex", "md": "markdown"}.get(view)
    st.code(FORMATS[view].content(sheet, reading).decode(), language, wrap_lines=view == "methods")
