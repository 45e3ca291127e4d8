"""Which is better?"""

import streamlit as st

from evalcore.analysis.scores import metric_summary
from evalcore.report import page_table
from evalcore.report.figures import scores
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.ui import choices, selection, shell, show
from evalcore.ui.views import compare_views, run_actions

shell.title("Compare")
chosen = selection.select_results("This page sets recipes side by side and says which differences are real.")
answer = st.container()
with selection.controls():
    baseline_choice = st.container(width=280)
    protocol_results = selection.select_protocol(chosen)
    with baseline_choice:
        baseline = selection.select_baseline(protocol_results)
    table = selection.folded_table(protocol_results, baseline)
selection.require_scores(protocol_results)
verdicts = protocol_results.verdicts(baseline) if baseline else []
sheet = Sheet(table, verdicts=verdicts, colours=chosen.palette, has_symbols=False)
with answer:
    show.lead(comparison_sentence(sheet))
    under_verdicts = compare_views.verdicts(sheet)
st.html(page_table.results_html(sheet) + page_table.footnotes_html(sheet))
run_actions.offer_to_retrain_mixed(chosen.results)

if len({verdict.key for verdict in sheet.shown_verdicts}) > 1:
    compare_views.differences(sheet)
compare_views.curves(sheet, protocol_results)

st.header("Task by task", anchor=False)
show.chart(scores.by_task(sheet), "by-task")
show.notes(f"A dot is the {table.protocol.centre} over seeds, and a bar one standard deviation to each side.")

compare_views.cost(sheet, protocol_results)

if choices.toggle(
    "metrics",
    "Every metric",
    help="On every split. For SQuAD 2.0, also on answerable and unanswerable questions apart.",
):
    show.frame(metric_summary(protocol_results.runs, table.protocol.centre))

# This comes last, because the work that it starts in the background would slow the drawing.
if under_verdicts:
    with under_verdicts:
        compare_views.where_the_gaps_lie(sheet, protocol_results)
