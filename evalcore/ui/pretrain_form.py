"""The Pre-train page's form."""

import typing
from typing import Any

import streamlit as st

from evalcore.errors import EvalcoreError
from evalcore.jobs import pretraining
from evalcore.report.sentences import pretrain_plan_sentence
from evalcore.spec.pretraining import SIZES, Pretraining
from evalcore.spec.sweep import show as spell
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, show
from evalcore.ui.settings_form import known_models
from evalcore.ui.uploads import keep_one

_TITLES = {
    "transformer": "Transformer",
    "lstm": "LSTM",
    "contiguous": "Contiguous",
    "shuffled": "Shuffled sentences",
    **{name: f"{name.title()}: {s['layers']} × {s['width']}, context {s['context']}" for name, s in SIZES.items()},
}
_TYPED = ("steps", "batch_size", "learning_rate", "context", "layers", "width", "heads", "vocabulary")
_RARER = ("gradient_accumulation", "warmup", "weight_decay", "holdout", "checkpoints", "seed")


def _common(name: str) -> dict[str, Any]:
    return {"key": f"pretrain.{name}", "persist_state": "session", "help": Pretraining.model_fields[name].description}


def _option(name: str, label: str) -> str:
    options = typing.get_args(Pretraining.model_fields[name].annotation)
    return st.selectbox(label, options, format_func=lambda value: _TITLES.get(value, value), **_common(name))


def _typed(names: tuple[str, ...], size: str) -> dict[str, str]:
    fields = {}
    for start in range(0, len(names), 4):
        for column, name in zip(st.columns(4), names[start : start + 4], strict=False):
            default = spell(SIZES[size].get(name, Pretraining.model_fields[name].default))
            fields[name] = column.text_input(name.replace("_", " ").capitalize(), placeholder=default, **_common(name))
    return {name: text for name, text in fields.items() if text.strip()}


def form(workspace: Workspace) -> None:
    typed, uploaded = st.columns(2)
    paths = typed.text_area(
        "Corpus, one on each line",
        placeholder="~/books\nhub:Salesforce/wikitext:wikitext-2-raw-v1",
        **_common("corpus"),
    )
    uploads = uploaded.file_uploader("Or upload text files", ["txt", "md"], accept_multiple_files=True)
    name, *columns = st.columns(4)
    fields: dict[str, Any] = {"name": name.text_input("Name", "my-decoder", **_common("name"))}
    for column, (field, label) in zip(
        columns, {"architecture": "Architecture", "size": "Size", "order": "Text order"}.items(), strict=True
    ):
        with column:
            fields[field] = _option(field, label)
    fields |= _typed(_TYPED, fields["size"])
    with st.expander("Tokenizer, cleaning, a starting point and more"):
        models, columns = known_models(workspace), list(st.columns(3))
        pick: dict[str, Any] = {"options": models, "index": None, "accept_new_options": True}
        fields["tokenizer"] = columns[0].selectbox("Tokenizer", placeholder="Learn one", **pick, **_common("tokenizer"))
        fields["start_from"] = columns[1].selectbox(
            "Continue from", placeholder="Scratch", **pick, **_common("start_from")
        )
        with columns[2]:
            fields["precision"] = _option("precision", "Precision")
        fields |= _typed(_RARER, fields["size"])
        fields["clean"] = st.checkbox("Clean with ftfy", True, **_common("clean"))
        fields["split_words"] = st.checkbox("Split words with spaCy", **_common("split_words"))
    try:
        corpus = [line for line in paths.splitlines() if line.strip()] + [
            keep_one(workspace, own.name, own.getvalue()) for own in uploads
        ]
        if not corpus:
            show.alert("Name or upload some text to train on.", "info")
            return
        _check_and_launch(workspace, Pretraining(corpus=corpus, **fields))
    except EvalcoreError as error:
        show.alert(str(error))


def _check_and_launch(workspace: Workspace, settings: Pretraining) -> None:
    if st.session_state.get("pretrain_plan", (None,))[0] != settings:
        with st.spinner("Reading the corpus …"):
            st.session_state["pretrain_plan"] = (settings, pretraining.make_plan(workspace, settings))
    plan = st.session_state["pretrain_plan"][1]
    if plan.machine.warning:
        show.alert(plan.machine.warning, "warning")
    with st.container(horizontal=True, vertical_alignment="center"):
        show.lead(pretrain_plan_sentence(plan))
        clicked = st.button("Start pre-training", type="primary", icon=":material/rocket_launch:")
    if clicked:
        with st.spinner("Queueing …"):
            pretraining.launch(workspace, pretraining.make_plan(workspace, settings))
        choices.choose("pretraining", settings.name)
        choices.choose("pretrain", "follow")
        st.rerun()
