"""Train a decoder or adapt an encoder on my own text, then evaluate it like any other model."""

from functools import partial

import streamlit as st

from evalcore.store import pretrainings
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, selection, shell, show
from evalcore.ui.views import pretrain_form, pretrain_views

workspace = Workspace.at()
with shell.title("Pre-train"):
    known = pretrainings.load_all(workspace)
    views = {"follow": "Stored", "new": "New"}
    view = choices.select_one("pretrain", "View", views, buttons=True, label_visibility="collapsed") if known else "new"
if view == "new":
    show.lead("Train a language model on your own text. It then appears among the models on the Launch page.")
    pretrain_form.form(workspace)
    shell.end()

with st.sidebar:
    name = choices.select_exact("pretraining", "Pre-training", list(known), {})
if name is None:
    show.alert(selection.why_missing(workspace, choices.chosen("pretraining") or "", "pre-training"), "warning")
    shell.end()
stored = known[name]
rest = [other for other in known if other != name]
with st.sidebar:
    others = choices.select_many("beside", "Draw beside it", rest, placeholder="Other pre-trainings")
shell.live(partial(pretrain_views.progress, workspace, stored, others), 2 if stored.active else None)
pretrain_views.buttons(workspace, stored)

if stored.result:
    st.header("Checkpoints", anchor=False)
    pretrain_views.checkpoints(stored)
    st.header("Score against pre-training steps", anchor=False)
    with st.container():
        pretrain_views.series_form(workspace, stored)
    waiting = any(
        tally["queued"] + tally["running"] for tally in pretrain_views.series_tallies(workspace, name).values()
    )
    shell.live(partial(pretrain_views.series_chart, workspace, name), 3 if waiting else None)
