"""The Pre-train page's form."""

import re
import typing
from functools import partial
from typing import Any

import streamlit as st

from evalcore.config.cluster import Cluster
from evalcore.config.sweep import format_setting as spell
from evalcore.errors import EvalcoreError, unused_name
from evalcore.pretraining import launching
from evalcore.pretraining.config import SIZES, Pretraining
from evalcore.pretraining.report import pretrain_plan_sentence
from evalcore.store import pretrainings, studies
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, forms, shell, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.labels import title
from evalcore.ui.launch.cluster_form import cluster_form
from evalcore.ui.launch.settings_form import known_models
from evalcore.ui.launch.uploads import store_upload

_TITLES = {
    "transformer": "Transformer",
    "lstm": "LSTM",
    "contiguous": "Contiguous",
    "shuffled": "Shuffled sentences",
    **{name: f"{name.title()}: {s['layers']} × {s['width']}, context {s['context']}" for name, s in SIZES.items()},
}
_TYPED = ("steps", "batch_size", "learning_rate", "context", "layers", "width", "heads", "vocabulary")
_RARER = ("gradient_accumulation", "warmup", "weight_decay", "holdout", "checkpoints", "seed")


def _common(name: str, default: Any, turn: int = 0) -> dict[str, Any]:
    return forms.persistent(f"pretrain.{name}", default, turn) | {"help": Pretraining.model_fields[name].description}


def _option(name: str) -> str:
    options = typing.get_args(Pretraining.model_fields[name].annotation)
    return st.selectbox(
        title(name), options, format_func=lambda option: _TITLES.get(option, option), **_common(name, options[0])
    )


def _typed(names: tuple[str, ...], size: str) -> dict[str, str]:
    fields = {}
    for start in range(0, len(names), 4):
        for column, name in zip(st.columns(4), names[start : start + 4], strict=False):
            default = spell(SIZES[size].get(name, Pretraining.model_fields[name].default))
            text = column.text_input(title(name), placeholder=default, **_common(name, "")).strip()
            # No setting here is a sweep, so these commas can only be thousands separators.
            fields[name] = text.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text) else text
    return {name: text for name, text in fields.items() if text}


def _corpus(workspace: Workspace) -> list[str]:
    """Draw the corpus fields. An upload becomes a line like any other, so it survives a reload."""
    typed, uploaded = st.columns(2)
    widgets = forms.current().widgets
    turn = st.session_state.get("upload_turn", 0)
    kinds = ["txt", "md", "csv", "tsv", "jsonl", "parquet", "xlsx"]
    files = uploaded.file_uploader("Or upload text files", kinds, accept_multiple_files=True, key=f"corpus{turn}")
    if files:
        lines = widgets.get("pretrain.corpus", "").splitlines()
        lines += [store_upload(workspace, upload.name, upload.getvalue()) for upload in files]
        widgets["pretrain.corpus"] = "\n".join(dict.fromkeys(lines))
        st.session_state["upload_turn"] = turn + 1  # This empties the uploader.
        st.rerun()
    example = "~/books\nhub:Salesforce/wikitext:wikitext-2-raw-v1"
    text = typed.text_area("Corpus, one on each line", placeholder=example, **_common("corpus", "", turn))
    return [line for line in text.splitlines() if line.strip()]


def form(workspace: Workspace) -> None:
    fields: dict[str, Any] = {"corpus": _corpus(workspace)}
    name, *columns = st.columns(4)
    fields["name"] = name.text_input(
        "Name", **_common("name", unused_name("my-decoder", pretrainings.load_all(workspace), "-"))
    )
    for column, field in zip(columns, ("architecture", "size", "order"), strict=True):
        with column:
            fields[field] = _option(field)
    fields |= _typed(_TYPED, fields["size"])
    with st.expander("Tokenizer, cleaning, a starting point and more"):
        columns = list(st.columns(3))
        for column, field, otherwise in zip(
            columns, ("tokenizer", "start_from"), ("Learn one", "Scratch"), strict=False
        ):
            common: dict[str, Any] = _common(field, None) | {"placeholder": otherwise, "accept_new_options": True}
            models = dict.fromkeys(filter(None, [*known_models(workspace), st.session_state[common["key"]]]))
            fields[field] = column.selectbox(title(field), list(models), None, **common)
        with columns[2]:
            fields["precision"] = _option("precision")
        study_names, text_column = st.columns([2, 1])
        known = studies.names(workspace)
        common = _common("leave_out", []) | {"accept_new_options": True, "placeholder": "No study"}
        offered = list(dict.fromkeys([*known, *st.session_state[common["key"]]]))
        fields["leave_out"] = study_names.multiselect(title("leave_out"), offered, select_all=False, **common)
        typed = text_column.text_input(title("text_column"), placeholder="Guessed", **_common("text_column", ""))
        fields["text_column"] = typed.strip() or None
        fields |= _typed(_RARER, fields["size"])
        fields["clean"] = st.checkbox("Clean with ftfy", **_common("clean", True))
        fields["split_words"] = st.checkbox("Split words with spaCy", **_common("split_words", False))
    ray, slurm = cluster_form()
    if not fields["corpus"]:
        shell.end("Name or upload some text to train on.")
    settings = Pretraining(**fields)
    cluster = Cluster.of(ray, slurm)
    plan = _check(workspace, settings, cluster)
    for warning in plan.warnings:
        show.alert(warning, "warning")
    with st.container(horizontal=True, vertical_alignment="center"):
        show.lead(pretrain_plan_sentence(plan))
        start = partial(_start, workspace, settings, cluster)
        actions.button("Start pre-training", (), start, type="primary", icon=":material/rocket_launch:")


def _check(workspace: Workspace, settings: Pretraining, cluster: Cluster) -> launching.PretrainPlan:
    if st.session_state.get("pretrain_plan", (None,))[0] != (settings, cluster):
        forms.save()
        with st.spinner("Reading the corpus …"):
            st.session_state["pretrain_plan"] = (
                (settings, cluster),
                launching.make_plan(workspace, settings, cluster),
            )
    plan = st.session_state["pretrain_plan"][1]
    other = pretrainings.load_all(workspace).get(settings.name)
    if other and other.run != plan.spec.id:
        raise EvalcoreError(f"Name: '{settings.name}' is a pre-training with other text or settings. Choose another.")
    return plan


def _start(workspace: Workspace, settings: Pretraining, cluster: Cluster) -> ActionResult:
    notice = launching.launch(workspace, launching.make_plan(workspace, settings, cluster))
    return ActionResult(notice, chosen={"pretraining": settings.name, "pretrain": "follow"})
