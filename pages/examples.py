"""Where do they differ?"""

import streamlit as st

from evalcore.analysis.arranging import arrange_table
from evalcore.report import page_table
from evalcore.report.sheet import Sheet
from evalcore.ui import choices, selection, shell, show
from evalcore.ui.views import example_views

shell.title("Examples")
chosen = selection.select_results("This page shows the examples on which recipes and seeds differ.")
answer = st.container()
with selection.controls():
    picks = st.container(horizontal=True, vertical_alignment="bottom")
    protocol_results = selection.select_protocol(chosen, published=False)
selection.require_scores(protocol_results)
scores = [score for score in protocol_results.scores if score.rows]
if not scores:
    shell.end("Only the scores of these runs were imported, so they have no examples.", "seeds", "See their seeds")
scored = {score.column for score in scores}
columns = {column.title: column for column in protocol_results.columns if column.title in scored and column.has_rows}
with picks:
    column = columns[choices.select_one("column", "Task", list(columns), width=170)]
    recipes = list(dict.fromkeys(score.recipe for score in scores if score.column == column.title))
    spellings = protocol_results.results.spellings(recipes)
    names = [choices.select_one("a", "A", recipes, recipes[-1], spellings=spellings)]
    others = [name for name in recipes if name not in names]
    if others:
        names.append(
            choices.select_one("b", "B", others, spellings=None if choices.chosen("b") in names else spellings)
        )
        if st.button("", icon=":material/swap_horiz:", help="Swap A and B", key="swap"):
            choices.choose("a", names[1])
            choices.choose("b", names[0])
            st.rerun()


def say(sentence: str) -> None:
    with answer:
        show.lead(sentence)


view = example_views.View(protocol_results, column, chosen.palette, names)
name = choices.select_one(
    "examples",
    "View",
    view.offered(),
    None if others else "all",
    spellings={"column": "gap", "length": "gap"},
    buttons=True,
    label_visibility="collapsed",
)
example_views.VIEWS[name][1](view, say)
st.html(page_table.footnotes_html(Sheet(arrange_table(protocol_results.table, [], names, [column.title], {})[0])))
