"""Give me the table."""

import streamlit as st

from evalcore.analysis.scores import every_metric
from evalcore.report import html_table, words
from evalcore.report.exports import FORMATS
from evalcore.report.exports.csv import frame_csv
from evalcore.report.sheet import Sheet
from evalcore.spec.study_file import dump_study
from evalcore.ui import choices, selection, shell, show

shell.title("Export")
chosen = selection.select("This page gives you the results table for your paper.")
answer = st.container()
with selection.controls():
    reading = selection.read(chosen)
    decimals = choices.one("decimals", "Decimals", ["0", "1", "2", "3"], "1", buttons=True)
    baseline = selection.baseline(reading) if choices.switch("verdicts", "Verdicts") else None
selection.need_scores(reading)
sheet = Sheet(reading.table, int(decimals), reading.verdicts(baseline) if baseline else ())
with answer:
    size = f"{words.count(len(sheet.table.rows), 'row')} and {words.count(len(sheet.table.headings), 'column')}"
    show.lead(f"The table has {size}. Its marks and footnotes go with it into every format.")
st.html(html_table.results_html(sheet, chosen.palette))

stem = words.file_stem(sheet.table.name)
texts = {name: known.write(sheet) for name, known in FORMATS.items()}
with st.container(horizontal=True):
    for name, known in FORMATS.items():
        show.download(known.title, texts[name], f"{stem}.{known.extension}", known.mime, primary=True)
    show.download("Every run's metrics", frame_csv(every_metric(reading.runs)), f"{stem}-runs.csv", "text/csv")
    show.download("Study file", dump_study(chosen.results.studies[0]), f"{stem}.yaml", "application/yaml")
shown = choices.one("format", "Preview", {name: known.title for name, known in FORMATS.items()}, "latex", buttons=True)
st.code(texts[shown], {"md": "markdown", "csv": None}.get(shown, shown))
