"""Which is better?"""

import streamlit as st

from evalcore.analysis.scores import metric_summary
from evalcore.report import html_table
from evalcore.report.figures import scores
from evalcore.report.sentences import comparison_sentence
from evalcore.report.sheet import Sheet
from evalcore.ui import selection, shell, show

shell.title("Compare")
chosen = selection.select("This page sets recipes side by side and says which differences are real.")
answer = st.container()
with selection.controls():
    reading = selection.read(chosen)
    baseline = selection.baseline(reading)
selection.need_scores(reading)
table = reading.table
verdicts = reading.verdicts(baseline) if baseline else []
sheet = Sheet(table, verdicts=verdicts)
with answer:
    show.lead(comparison_sentence(table, verdicts))
st.html(html_table.results_html(sheet, chosen.palette))

if verdicts:
    st.header("Differences from the baseline", anchor=False)
    st.html(html_table.differences_html(sheet, chosen.palette))
    show.chart(scores.differences(table, verdicts, chosen.palette), "differences")
    show.notes(
        f"Each recipe's mean over seeds, less that of {baseline}, with its own 95% interval. A verdict also corrects "
        "for the number of comparisons, so an interval can miss zero and still not be settled."
    )

st.header("Task by task", anchor=False)
show.chart(scores.by_task(table, chosen.palette), "by-task")
show.notes(f"A dot is the {table.protocol.centre} over seeds, and a bar one standard deviation to each side.")

if st.toggle(
    "Every metric", help="On every split. For SQuAD 2.0, also on answerable and unanswerable questions apart."
):
    show.frame(metric_summary(reading.runs, table.protocol.centre))
