"""What changed inside, and does it go with the score?"""

import streamlit as st

from evalcore.analysis.geometry import MEASURES
from evalcore.report.geometry_sentences import geometry_sentence, points_sentence
from evalcore.report.sheet import Sheet
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, selection, shell, show
from evalcore.ui.views import geometry_views

with shell.title("Geometry"):
    opens = geometry_views.measure_a_model
    st.button("Measure a model", icon=":material/straighten:", on_click=opens, args=[Workspace.at()])
chosen = selection.select_results("This page shows how fine-tuning reshapes a model's hidden states.")
results = chosen.results
if not results.measured:
    shell.end("Imported runs and linear models have no hidden states to measure.")
answer = st.container()
with selection.controls():
    task = choices.select_one(
        "task", "Task", {run.task: results.tasks[run.task].title for run in results.measured}, width=220
    )
    layer_choice = st.container(width=160)
    tokens = choices.select_one("tokens", "Points", {"all": "All tokens", "pooled": "Pooled token"}, buttons=True)
    view = geometry_views.View(
        selection.select_protocol(chosen, sweeps=False, published=False), chosen.palette, task, tokens
    )
for problem in results.snapshots(view.runs, list(MEASURES))[1]:
    show.alert(problem, "warning")
if view.measures.empty:
    shell.end()
with layer_choice:
    layer = choices.select_one("layer", "Layer", ["last", *map(str, sorted(view.measures["layer"].unique()))])
view.layer = None if layer == "last" else int(layer)
with answer:
    show.lead(geometry_sentence(view.of_layer, "the last layer" if view.layer is None else f"layer {layer}"))

titles = {name: title for name, (title, _) in geometry_views.VIEWS.items()}
geometry_views.VIEWS[choices.select_one("view", "View", titles, buttons=True, label_visibility="collapsed")][1](view)
show.notes(
    points_sentence(view.measures, tokens),
    *Sheet(results.only_task(task).read(view.protocol_results.protocol.name).table).notes,
)
