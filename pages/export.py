"""Give me the table."""

import streamlit as st

from evalcore.report import html_table, words
from evalcore.report.exports import FORMATS
from evalcore.report.sheet import TEXT_WIDTH, Sheet
from evalcore.ui import choices, selection, shell, show
from evalcore.ui.views import export_views, model_views

shell.title("Export")
chosen = selection.select_results("This page gives you the results table for your paper.")
answer = st.container()
with selection.controls():
    protocol_results = selection.select_protocol(chosen)
    places = {"auto": "Auto"} | {digit: digit for digit in "0123"}
    decimals = choices.select_one(
        "decimals", "Decimals", places, buttons=True, help="Auto is one decimal, and CSV unrounded."
    )
    baseline = selection.select_baseline(protocol_results, optional=True)
selection.require_scores(protocol_results)
table, verdicts = export_views.arranged(protocol_results, protocol_results.verdicts(baseline) if baseline else [])
text_width = int(width) if (width := choices.chosen("width") or "") in export_views.TEXT_WIDTHS else TEXT_WIDTH
sheet = Sheet(table, None if decimals == "auto" else int(decimals), verdicts, chosen.palette, text_width)
with answer:
    size = f"{words.pluralise(len(sheet.table.rows), 'row')} and {words.pluralise(len(sheet.table.headings), 'column')}"
    show.lead(f"The table has {size}. Its marks, verdicts and footnotes go with it into every format.")
st.html(html_table.results_html(sheet))

with st.container(horizontal=True):
    export_views.downloads(sheet, protocol_results, ["latex", "md", "csv", "xlsx", "json", "html"], primary=True)
with st.container(horizontal=True):
    export_views.downloads(sheet, protocol_results, ["runs", "predictions", "cost", "classes", "slices", "methods"])
    export_views.study_files(protocol_results)

views = {name: FORMATS[name].title for name in ("latex", "md", "methods")} | {
    "charts": "Charts",
    "glue": "GLUE submission",
    "model": "Trained model",
}
view = choices.select_one("export", "View", views, buttons=True, label_visibility="collapsed")
if view == "charts":
    export_views.charts(sheet, protocol_results)
elif view == "model":
    model_views.model(protocol_results)
elif view == "glue":
    export_views.submission(protocol_results)
else:
    if view == "latex":
        choices.select_one("width", "Width of the page's text", export_views.TEXT_WIDTHS, width=340)
    language = {"latex": "latex", "md": "markdown"}.get(view)
    st.code(FORMATS[view].content(sheet, protocol_results).decode(), language, wrap_lines=view == "methods")
