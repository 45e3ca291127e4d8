"""Is it luck?"""

import streamlit as st

from evalcore.analysis.scores import spread
from evalcore.report.figures import scores as figures
from evalcore.report.sentences import noise_sentence, seeds_sentence
from evalcore.report.sheet import Sheet
from evalcore.ui import selection, shell, show
from evalcore.ui.views import run_actions

shell.title("Seeds")
chosen = selection.select("This page shows every seed, so that you see how much of a score is luck.")
answer = st.container()
with selection.controls():
    reading = selection.read(chosen, published=False)
    baseline = selection.baseline(reading)
    table = selection.folded(reading, baseline)
selection.need_scores(reading)
sheet = Sheet(table, colours=chosen.palette)
with answer:
    show.lead(seeds_sentence(reading.scores))
show.chart(figures.seeds(sheet, sheet.shown(reading.scores)), "seeds")
show.notes(*sheet.notes)
run_actions.offer_retraining(chosen.results)

if len(errors := reading.noise[reading.noise["recipe"].isin(sheet.names)]):
    st.header("Where the noise comes from", anchor=False)
    show.lead(noise_sentence(errors))
    show.chart(figures.noise(sheet, errors), "noise")
    show.notes("More seeds shrink the first bar. Only a larger evaluation set shrinks the second.")

if baseline:
    st.header("Open comparisons", anchor=False)
    run_actions.settle(reading, Sheet(table, verdicts=reading.verdicts(baseline)))

st.header("Spread", anchor=False)
show.frame(spread(reading.scores))
