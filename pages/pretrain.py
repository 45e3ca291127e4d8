"""Train a decoder on my own text, then evaluate it like any other model."""

import streamlit as st

from evalcore.store import pretrainings
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, pretrain_form, pretrain_views, shell, show

workspace = Workspace.at()
with shell.title("Pre-train"):
    known = pretrainings.every(workspace)
    views = {"follow": "Stored", "new": "New"}
    view = choices.one("pretrain", "View", views, buttons=True, label_visibility="collapsed") if known else "new"
if view == "new":
    show.lead("Train a language model on your own text. It then appears among the models on the Launch page.")
    pretrain_form.form(workspace)
    shell.end()

with st.sidebar:
    stored = known[choices.one("pretraining", "Pre-training", list(known))]
    rest = [name for name in known if name != stored.name]
    others = choices.several("beside", "Draw beside it", rest, placeholder="Other pre-trainings") if rest else []
st.fragment(pretrain_views.progress, run_every=2 if stored.active else None)(workspace, stored, others)
pretrain_views.actions(workspace, stored)

if stored.result:
    st.header("Checkpoints", anchor=False)
    pretrain_views.checkpoints(stored)
    st.header("Score against pre-training steps", anchor=False)
    pretrain_views.series_form(workspace, stored)
    waiting = any(
        own["queued"] + own["running"] for own in pretrain_views.series_studies(workspace, stored.name).values()
    )
    st.fragment(pretrain_views.series_chart, run_every=3 if waiting else None)(workspace, stored.name)
