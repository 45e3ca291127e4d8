"""Which is better?"""

import streamlit as st

from evalcore.analysis.scores import metric_summary
from evalcore.report import html_table
from evalcore.report.figures import differences, scores
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.ui import choices, selection, shell, show
from evalcore.ui.views import compare_views, run_actions

shell.title("Compare")
chosen = selection.select_results("This page sets recipes side by side and says which differences are real.")
answer = st.container()
with selection.controls():
    protocol_results = selection.select_protocol(chosen)
    baseline = selection.select_baseline(protocol_results)
    table = selection.folded_table(protocol_results, baseline)
selection.require_scores(protocol_results)
sheet = Sheet(table, verdicts=protocol_results.verdicts(baseline) if baseline else [], colours=chosen.palette)
with answer:
    show.lead(comparison_sentence(sheet))
st.html(html_table.results_html(sheet))
run_actions.offer_to_retrain_mixed(chosen.results)

if sheet.shown_verdicts:
    st.header("Differences from the baseline", anchor=False)
    views, usual = {"map": "Heat map", "intervals": "Intervals"}, "map" if len(table.measured) > 2 else "intervals"
    if choices.select_one("differences", "View", views, usual, buttons=True, label_visibility="collapsed") == "map":
        show.chart(differences.heat_map(sheet), "heat-map")
        show.notes(f"Each score minus that of {baseline}. Bold is settled, and its mark is about a typical run.")
    else:
        st.html(html_table.differences_html(sheet))
        show.chart(differences.intervals(sheet), "differences")
        show.notes(
            f"The table has each score minus that of {baseline}. The dots and 95% intervals are for a typical run. A "
            "verdict also corrects for the number of comparisons, so an interval can miss zero and not be settled."
        )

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
