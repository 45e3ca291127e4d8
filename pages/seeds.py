"""Is it luck?"""

import streamlit as st

from evalcore.analysis.scores import spread
from evalcore.report.figures.scores import seeds
from evalcore.report.sentences import seeds_sentence
from evalcore.report.sheet import Sheet
from evalcore.ui import selection, shell, show

shell.title("Seeds")
chosen = selection.select("This page shows every seed, so that you see how much of a score is luck.")
answer = st.container()
with selection.controls():
    reading = selection.read(chosen, published=False)
selection.need_scores(reading)
with answer:
    show.lead(seeds_sentence(reading.scores))
show.chart(seeds(reading.table, reading.scores, chosen.palette), "seeds")
show.notes(*Sheet(reading.table).notes)

st.header("Spread", anchor=False)
show.frame(spread(reading.scores))
