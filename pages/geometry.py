"""What changed inside, and does it go with the score?"""

import streamlit as st

from evalcore.analysis.geometry import MEASURES
from evalcore.config.protocol import PROTOCOLS
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, dialogs, selection, shell, show
from evalcore.ui.views import geometry_views, measure_dialog, run_actions

with shell.title("Geometry"):
    dialogs.button("Measure a model", measure_dialog.measure_a_model(Workspace.at()), icon=":material/straighten:")
chosen = selection.select_results("This page shows how fine-tuning reshapes a model's hidden states.")
results = chosen.results
if not results.measured:
    shell.end("No run here has geometry. Imports and TF-IDF have none, and a prompt needs its setting geometry.")
headline = st.container()
titles = {name: title for name, (title, _) in geometry_views.VIEWS.items()}
name = choices.select_one("view", "View", titles, buttons=True, label_visibility="collapsed")
with selection.controls():
    task = choices.select_one(
        "task", "Task", {run.task: results.tasks[run.task].title for run in results.measured}, width=220
    )
    layer_choice = st.container(width=160)
    tokens = "pooled"
    if name != "projection":
        points = {"all": "All tokens", "pooled": "Pooled"}
        about = "A layer gives each token a state. The pooled one is what the head reads: one token, or the mean."
        tokens = choices.select_one("tokens", "States of", points, buttons=True, help=about)
    if name in ("score", "weight"):
        protocol_results = selection.select_protocol(chosen, sweeps=False, published=False)
    else:
        protocol_results = results.read(choices.chosen("protocol") if choices.chosen("protocol") in PROTOCOLS else None)
view = geometry_views.View(protocol_results, chosen.palette, task, tokens, headline)
run_actions.offer_to_measure_again(results, view.runs)
for problem in results.snapshots(view.runs, list(MEASURES))[1]:
    show.alert(problem, "warning")
if view.measures.empty:
    shell.end()
if name != "similarity":
    with layer_choice:
        layer = choices.select_one("layer", "Layer", ["last", *map(str, sorted(view.measures["layer"].unique()))])
    view.choose_layer(None if layer == "last" else int(layer))
geometry_views.VIEWS[name][1](view)
