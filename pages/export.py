"""Give me the table."""

import streamlit as st

from evalcore.report.sheet import TEXT_WIDTH, Sheet
from evalcore.ui import choices, selection, shell, show
from evalcore.ui.views import export_views

shell.title("Export")
chosen = selection.select_results("This page gives you the results table for your paper.")
answer = st.container()
format_row = selection.controls()
with format_row:
    name = choices.select_one("export", "Format", export_views.TITLES, width=340)
with st.expander("Baseline, decimals, rows and names", icon=":material/tune:"):
    with selection.controls():
        protocol_results = selection.select_protocol(chosen)
        places = {"auto": "Auto"} | {digit: digit for digit in "0123"}
        decimals = choices.select_one(
            "decimals", "Decimals", places, buttons=True, help="Auto is one decimal, and CSV unrounded."
        )
        baseline = selection.select_baseline(protocol_results, optional=True)
    table, verdicts = export_views.arranged(protocol_results, protocol_results.verdicts(baseline) if baseline else [])
selection.require_scores(protocol_results)
width = choices.chosen("width") or ""
text_width = int(width) if width in export_views.TEXT_WIDTHS else TEXT_WIDTH
sheet = Sheet(table, None if decimals == "auto" else int(decimals), verdicts, chosen.palette, text_width)
with answer:
    show.lead(export_views.describe(name, sheet))
export_views.export(name, sheet, protocol_results, format_row)
