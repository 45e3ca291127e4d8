"""The Launch page's dialogs for the user's own data and for predictions made elsewhere."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from evalcore import registry
from evalcore.errors import EvalcoreError, free_name
from evalcore.paths import expanded
from evalcore.report import words
from evalcore.spec.study import Study
from evalcore.store.workspace import Workspace
from evalcore.tasks.kind import Kind, kind_named, kind_of
from evalcore.tasks.own.columns import NO_COLUMN, sample_values
from evalcore.tasks.own.files import SUFFIXES
from evalcore.tasks.own.guess import guess
from evalcore.tasks.own.load import Loaded, load_own, read_tables
from evalcore.tasks.own.source import HUB, OwnData
from evalcore.tasks.own.tables import RawTable
from evalcore.ui import actions, choices, show, uploads
from evalcore.ui.dialogs import dialog
from evalcore.ui.draft import Draft
from evalcore.ui.labels import in_page_words

_PREVIEW_ROWS = 50
_ENCODINGS = ("utf-8", "windows-1252", "windows-1250", "windows-1251", "windows-1253", "gbk", "shift_jis")
_MOST_OFFERED_LABELS = 30


def _file(workspace: Workspace, label: str, placeholder: str) -> str | None:
    upload = st.file_uploader(label, SUFFIXES)
    typed = st.text_input(f"{label}, as a path", placeholder=placeholder, label_visibility="collapsed").strip()
    if upload:
        return uploads.keep_one(workspace, upload.name, upload.getvalue())
    return typed if typed.startswith(HUB) else str(expanded(typed).absolute()) if typed else None


def _tables(source: OwnData) -> dict[str, RawTable]:
    stamps = [Path(file).stat().st_mtime_ns for file in source.files.values() if Path(file).is_file()]
    if st.session_state.get("own_tables", (None,))[0] != (source, stamps):
        with st.spinner("Reading …"):
            st.session_state["own_tables"] = ((source, stamps), read_tables(source))
    return st.session_state["own_tables"][1]


@dialog("Add your own data", width="large")
def add_data(workspace: Workspace, draft: Draft) -> None:
    first, second = st.columns(2)
    with first:
        train = _file(workspace, "Training file", "Or a path, or hub:REPOSITORY")
    with second:
        validation = _file(workspace, "Validation file", "Or a path. Without one, a split is cut")
    if not train:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Task name", free_name(words.file_stem(Path(train).stem), draft.data, "-"))
        sheet = st.text_input("Sheet", placeholder="Guessed").strip() if train.lower().endswith(".xlsx") else ""
        share = 20 if validation else st.number_input("Validation share, %", 1, 50, 20, width=170)
        encoding = st.selectbox("Encoding", _ENCODINGS, None, placeholder="Guessed", accept_new_options=True, width=170)
        header = st.checkbox("Has a header", True)
    fields = {"train": train, "validation": validation, "sheet": sheet or None, "header": header, "encoding": encoding}
    source = Study(name="check", data={"file": fields}, recipes=["none"]).data["file"]
    tables = _tables(source)
    source = _labels(tables["train"], _columns(tables["train"], source))
    if not validation:
        source = source.changed(validation_share=share / 100, split_by="hash")
    loaded = load_own(name, source, tables)
    Study(name="check", data={name: loaded.columns}, recipes=["none"])
    _preview(loaded)
    actions.button("Add to the study", (), lambda: draft.add_task(name.strip(), loaded.columns), type="primary")


def _columns(table: RawTable, source: OwnData) -> OwnData:
    """Each guess is a widget's default, so a new kind or label brings new guesses."""

    def guessed(given: OwnData) -> OwnData:
        try:
            return guess(table, given)
        except EvalcoreError:
            return given

    def pick(place: Any, label: str, options: list[str], value: str | None) -> Any:
        return place.selectbox(label, options, options.index(value) if value in options else None)

    names, places = list(table.columns), st.columns(4)
    picked = st.session_state.setdefault("own_labels", {})
    file, name = source, guessed(source).kind
    source = source.changed(label=picked.get(file))
    if not (name and kind_named(name).recognises_columns(table, file)):  # then it depends on the label
        name = guessed(source).kind
    source = source.changed(kind=pick(places[0], "Kind", list(registry.KINDS), name))
    found, kind = guessed(source), kind_named(source.kind) if source.kind else Kind
    st.session_state["own_label"] = found.label
    source = source.changed(
        text=pick(places[1], kind.roles["text"], names, found.text),
        text2=pick(places[2], kind.roles["text2"], [NO_COLUMN, *names], found.text2) if "text2" in kind.roles else None,
        label=places[3].selectbox(
            kind.roles["label"],
            names,
            None,
            **choices.watch("own_label", found.label, lambda new: picked.update({file: new})),
        ),
    )
    if "options" in kind.roles and not (kind.options_are_labels and source.label):
        options = st.multiselect(kind.roles["options"], names, found.options, select_all=False)
        source = source.changed(options=tuple(options))
    if kind.may_be_symmetric and source.text2 not in (None, NO_COLUMN):
        return source.changed(symmetric=st.checkbox("The two texts can be swapped, as in a similarity"))
    return source


def _labels(table: RawTable, source: OwnData) -> OwnData:
    kind = kind_named(source.kind) if source.kind else Kind
    if not (kind.has_label_names and source.label):
        return source
    written = sorted(set(sample_values(table, source.label)))
    with st.container(horizontal=True):
        if not re.search(r"[^\W\d]", "".join(written)):
            names = st.text_input("Label names", placeholder="Optional: what 0, 1, 2 … stand for, with commas between")
            source = source.changed(label_names=tuple(filter(None, map(str.strip, names.split(",")))))
        if kind.has_one_class and 2 < len(written) <= _MOST_OFFERED_LABELS:
            skipped = st.multiselect("Leave out rows labelled", written, placeholder="None", select_all=False)
            source = source.changed(skip_labels=tuple(skipped))
    return source


def _preview(loaded: Loaded) -> None:
    task, kind = loaded.task, kind_of(loaded.task)
    show.lead(
        f"{words.count(len(loaded.whole), 'row')}: "
        + ", ".join(f"{n:,} {split}" for split, n in task.rows.items())
        + "."
    )
    show.notes(*([f"Read as {loaded.encoding}."] if loaded.encoding else []), *loaded.notes)
    for warning in loaded.warnings:
        show.alert(in_page_words(warning), "warning")
    rows, counts = st.columns([5, 2])
    first = kind.readable(loaded.whole[:_PREVIEW_ROWS])
    rows.dataframe(first, hide_index=True, height=230, column_order=[first.columns[-1], *first.columns[:-1]])
    by_split = {
        split: frame["label"].agg(["min", "mean", "max"]) if kind.is_continuous else kind.label_counts(frame)
        for split, frame in loaded.splits.items()
    }
    counts.dataframe(pd.DataFrame(by_split), height=230)
