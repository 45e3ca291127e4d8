"""Is it luck?"""

import streamlit as st

from evalcore.analysis.scores import seed_spread
from evalcore.report import page_table
from evalcore.report.figures import scores as figures
from evalcore.report.sentences import noise_sentence, seeds_sentence
from evalcore.report.sheet import Sheet
from evalcore.ui import selection, shell, show
from evalcore.ui.views import run_actions

shell.title("Seeds")
chosen = selection.select_results("This page shows every seed, so that you see how much of a score is luck.")
answer = st.container()
with selection.controls():
    protocol_results = selection.select_protocol(chosen, published=False)
    baseline = selection.select_baseline(protocol_results)
    table = selection.folded_table(protocol_results, baseline)
selection.require_scores(protocol_results)
of_geometry = {column.title for column in protocol_results.columns if column.geometry}
sheet = Sheet(table, colours=chosen.palette, has_symbols=False)
with answer:
    show.lead(seeds_sentence([score for score in protocol_results.scores if score.column not in of_geometry]))
show.chart(figures.seeds(sheet, sheet.shown(protocol_results.scores)), "seeds")
st.html(page_table.footnotes_html(sheet))
run_actions.offer_to_retrain_mixed(chosen.results)

errors = protocol_results.noise[protocol_results.noise["recipe"].isin(sheet.names)]
if len(errors):
    st.header("Where the noise comes from", anchor=False)
    show.lead(noise_sentence(errors))
    show.chart(figures.noise(sheet, errors), "noise")
    show.notes("More seeds shrink the first bar. Only a larger evaluation set shrinks the second.")

if baseline:
    st.header("Open comparisons", anchor=False)
    run_actions.settle(protocol_results, Sheet(table, verdicts=protocol_results.verdicts(baseline)))

st.header("Spread", anchor=False)
show.frame(seed_spread(protocol_results.scores), decimals=4 if of_geometry else 2)
