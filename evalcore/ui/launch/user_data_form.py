"""The Launch page's dialog for the user's own data."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from evalcore import registry
from evalcore.config.protocol import AVERAGE
from evalcore.config.study import Study
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import Kind, kind_named, kind_of
from evalcore.data.kind_display import display_of
from evalcore.data.kind_reader import reader_named
from evalcore.data.readers.annotations import DISPUTED
from evalcore.data.readers.files import read_table
from evalcore.data.readers.tables import RawTable
from evalcore.data.readers.values import class_name, most_common_spellings, short_text, spellings_that_may_differ
from evalcore.data.user.columns import KNOWN_NAMES, NO_COLUMN, used_columns
from evalcore.data.user.config import HUB, AmbiguousDataError, DatasetConfig
from evalcore.data.user.guess import guess_config
from evalcore.data.user.load import LoadedData, load_user_data, read_tables
from evalcore.errors import EvalcoreError, unused_name
from evalcore.report import words
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, choices, dialogs, show
from evalcore.ui.dialogs import dialog
from evalcore.ui.labels import title
from evalcore.ui.launch import uploads
from evalcore.ui.launch.draft import Draft

_PREVIEW_ROWS = 50
_ENCODINGS = ("utf-8", "windows-1252", "windows-1250", "windows-1251", "windows-1253", "gbk", "shift_jis")
_MAX_OFFERED_LABELS = 30
_COPIES = {"leave_out": "Leave out, with near copies", "keep_near": "Keep near copies", "keep": "Keep all"}


def _tables(source: DatasetConfig) -> dict[str, RawTable]:
    stamps = [Path(file).stat().st_mtime_ns for file in source.files.values() if Path(file).is_file()]
    if st.session_state.get("own_tables", (None,))[0] != (source, stamps):
        with st.spinner("Reading …"):
            st.session_state["own_tables"] = ((source, stamps), read_tables(source))
    return st.session_state["own_tables"][1]


@dialog("Your own data", width="large")
def add_data(workspace: Workspace, draft: Draft, editing: str = "", known: DatasetConfig | None = None) -> None:
    """Add a task, or change the task `editing`. The form starts from what is `known`."""
    (first, second) = st.columns(2)
    files = known.model_dump() if known else {}
    with first:
        train = uploads.file_field(workspace, "Training file", "Or a path, or hub:REPOSITORY", files.get("train"))
    with second:
        is_hub = (train or "").startswith(HUB)
        placeholder = "The name of one of its splits" if is_hub else "Or a path. Without one, a split is cut"
        validation = uploads.file_field(workspace, "Validation file", placeholder, files.get("validation"), is_hub)
    if not train:
        return
    known = known if known and known.train == train else DatasetConfig(train=train)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Task name", editing or task_name(train, draft)).strip()
        is_workbook = train.lower().endswith(".xlsx")
        sheet = st.text_input("Sheet", known.sheet or "", placeholder="Guessed").strip() if is_workbook else ""
        about = "Cross-validation scores every row, with one training for each fold. It suits little data."
        folds = (
            None
            if validation
            else st.number_input("Folds", 2, 20, known.folds, placeholder="None", help=about, width=130)
        )
        share = round(100 * known.validation_share)
        share = 20 if validation or folds else st.number_input("Validation share, %", 1, 50, share, width=170)
        encodings = list(dict.fromkeys(filter(None, [*_ENCODINGS, known.encoding])))
        index = encodings.index(known.encoding) if known.encoding else None
        encoding = st.selectbox("Encoding", encodings, index, placeholder="Guessed", accept_new_options=True, width=170)
        header = st.checkbox("Has a header", known.header)
    fields = {"train": train, "validation": validation, "sheet": sheet or None, "header": header, "encoding": encoding}
    fields |= known.model_dump(include={"test", "metric", "split_seed", "split_by", "sentence"})
    source = Study(name="check", data={"file": fields}, recipes=["none"]).data["file"]
    try:
        tables = _tables(source)
    except AmbiguousDataError as error:
        answered = _about_the_rows(error, source)
        if not answered:
            return
        source = answered
        tables = _tables(answered)
    source = _labels(tables, _columns(tables["train"], source, known), known)
    source = _splits(tables["train"], source.changed(folds=folds, validation_share=share / 100), known)
    try:
        loaded = load_user_data(name, source, tables)
    except AmbiguousDataError as error:
        _ask(error, tables["train"])
        return
    Study(name="check", data={name: loaded.columns}, recipes=["none"])
    _preview(loaded)
    if editing:
        actions.button("Save", (), partial(draft.replace_task, editing, name, loaded.columns), type="primary")
    else:
        actions.button("Add to the study", (), partial(draft.add_task, name, loaded.columns), type="primary")


def task_name(file: str, draft: Draft) -> str:
    """Name a task after its file, unless a built-in task or the draft has that name."""
    stem = words.file_stem(Path(file).stem)
    built_in = {name for key, entry in CATALOGUE.items() for name in (key, entry.task.title.lower())}
    return unused_name(f"my-{stem}" if stem.lower() in built_in or stem == AVERAGE else stem, draft.data, "-")


def listing(workspace: Workspace, draft: Draft) -> None:
    for name, source in draft.data.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            columns = ", ".join(f"{title(role).lower()}: {column}" for role, column in used_columns(source).items())
            show.notes(f"{name}: {source.train}{columns and f', with {columns}'}")
            dialogs.button("Edit", add_data(workspace, draft, name, source), type="tertiary", key=f"edit.{name}")
            actions.remove_button("Remove this data", ("data", name), partial(draft.remove_task, name))


def _about_the_rows(error: AmbiguousDataError, source: DatasetConfig) -> DatasetConfig | None:
    """Ask what a row of the file is. That must be known before its columns can be offered."""
    table = read_table(Path(source.train), KNOWN_NAMES, source.sheet, source.header, source.encoding)
    titles = {"kind": "Each row is", "text": "Word column", "sentence": title("sentence")}
    kinds = {"tagging": "an entity", "classification": "a text with a class"}
    with st.container(horizontal=True):
        answers = {
            field: st.selectbox(titles[field], list(kinds), None, format_func=kinds.__getitem__)
            if field == "kind"
            else st.selectbox(titles[field], list(table.columns), None)
            for field in error.fields
        }
    if all(answers.values()):
        return source.changed(**answers)
    show.alert(error.problem, "warning")
    _first_rows(table)
    return None


def _ask(error: AmbiguousDataError, table: RawTable) -> None:
    show.alert(f"{error.problem} Choose under {' or '.join(map(title, error.fields))}.", "warning")
    _first_rows(table)


def _first_rows(table: RawTable) -> None:
    first = {name: list(map(short_text, column[:_PREVIEW_ROWS])) for name, column in table.columns.items()}
    st.dataframe(pd.DataFrame(first), hide_index=True, height=230)


def _columns(table: RawTable, source: DatasetConfig, known: DatasetConfig) -> DatasetConfig:
    """Draw the choice of columns. Each guess is a widget's default, so a new kind or label brings new guesses."""

    def guessed(given: DatasetConfig) -> DatasetConfig:
        try:
            return guess_config(table, given)
        except AmbiguousDataError:  # The kind is ambiguous, but the columns are not.
            return guessed(given.changed(kind="classification")).changed(kind=given.kind)
        except EvalcoreError:
            return given

    def pick(place: Any, label: str, options: list[str], value: str | None) -> Any:
        return place.selectbox(label, options, options.index(value) if value in options else None)

    names = list(table.columns)
    places = st.columns(4)
    picked = st.session_state.setdefault("own_labels", {})
    file = source
    name = guessed(source).kind
    source = source.changed(label=picked.get((file, known), known.label))
    if not (name and reader_named(name).recognises_columns(table, file)):  # Then the kind depends on the label.
        name = guessed(source).kind
    is_as_known = known.kind and source.label == known.label
    source = source.changed(kind=pick(places[0], "Kind", list(registry.KINDS), known.kind if is_as_known else name))
    found = guessed(known if is_as_known and source.kind == known.kind else source)
    kind = kind_named(source.kind) if source.kind else Kind
    st.session_state["own_label"] = found.label
    source = source.changed(
        text=pick(places[1], kind.roles["text"], names, found.text),
        text2=pick(places[2], kind.roles["text2"], [NO_COLUMN, *names], found.text2) if "text2" in kind.roles else None,
        label=places[3].selectbox(
            kind.roles["label"],
            names,
            None,
            **choices.watch("own_label", found.label, lambda new: picked.update({(file, known): new})),
        ),
    )
    if "options" in kind.roles and not (kind.options_are_labels and source.label):
        options = st.multiselect(kind.roles["options"], names, found.options, select_all=False)
        source = source.changed(options=tuple(options))
    if kind.may_be_symmetric and source.text2 not in (None, NO_COLUMN):
        source = source.changed(
            symmetric=st.checkbox("The two texts can be swapped, as in a similarity", known.symmetric)
        )
    free = [name for name in names if name not in (source.text, source.text2, source.label, *source.options)]
    if free:
        index = free.index(found.group) + 1 if found.group in free else 0
        about = "A column, such as a customer, whose rows stay on one side of every split that is cut."
        group = st.selectbox("Group", [NO_COLUMN, *free], index, help=about, width=280)
        source = source.changed(group=group if found.group or group != NO_COLUMN else None)
    return source


def _splits(table: RawTable, source: DatasetConfig, known: DatasetConfig) -> DatasetConfig:
    """Draw the choices that keep the scored rows apart from the training rows."""
    columns = [NO_COLUMN, *table.columns]
    with st.container(horizontal=True):
        split_column = st.selectbox(
            title("split_column"),
            columns,
            columns.index(known.split_column) if known.split_column in columns else None,
            placeholder="Guessed",
            help=DatasetConfig.model_fields["split_column"].description,
            width=280,
        )
        copies = st.selectbox(
            title("copies"),
            list(_COPIES),
            list(_COPIES).index(known.copies) if known.copies else None,
            format_func=_COPIES.__getitem__,
            placeholder="Left out of training",
            width=280,
        )
        time_column = None
        if not (source.validation or source.folds):
            index = columns.index(known.time_column) - 1 if known.time_column in columns else None
            about = DatasetConfig.model_fields["time_column"].description
            time_column = st.selectbox(
                title("time_column"), columns[1:], index, placeholder="No", help=about, width=200
            )
        typed = {
            field: st.text_input(title(field), getattr(known, field) or "", placeholder=example, width=200).strip()
            or None
            for field, example in {"scored_from": "The latest share", "time_format": "Guessed, or %d/%m/%Y"}.items()
            if time_column
        }
    return source.changed(split_column=split_column, copies=copies, time_column=time_column, **typed)


def _labels(tables: dict[str, RawTable], source: DatasetConfig, known: DatasetConfig) -> DatasetConfig:
    kind = kind_named(source.kind) if source.kind else Kind
    table = tables["train"]
    if not (source.kind and source.label):
        return source
    having = [one for one in tables.values() if one.find(source.label)]
    written = sorted({short_text(cell) for one in having for cell in one.columns[one.require_column(source.label)]})
    marks = reader_named(source.kind).placeholder_labels(Counter(map(class_name, written)), source)
    offered = written if kind.has_one_class and 2 < len(written) <= _MAX_OFFERED_LABELS else []
    offered = [*(offered or (text for text in written if not text or class_name(text) in marks))]
    offered += [DISPUTED] if any(DISPUTED in one.unusable.values() for one in tables.values()) else []
    with st.container(horizontal=True):
        is_numbered = not re.search(r"[^\W\d]", "".join(written))
        if "label_names" in kind.label_fields and source.label not in table.label_names:
            hint = "what 0, 1, 2 … stand for" if is_numbered else "in the order of their ids"
            names = st.text_input(
                "Label names", ", ".join(known.label_names), placeholder=f"Optional: {hint}, with commas between"
            )
            source = source.changed(label_names=tuple(filter(None, map(str.strip, names.split(",")))))
        if "separator" in kind.label_fields:
            source = source.changed(
                separator=st.text_input(title("separator"), known.separator or "", placeholder="Guessed") or None
            )
        if offered:
            source = source.changed(skip_labels=_several("skip_labels", offered, known))
        doubtful = [text for text in offered if class_name(text) in marks and text not in source.skip_labels]
        doubtful += [text for alike in spellings_that_may_differ(written) for text in alike if text not in doubtful]
        in_training = set(map(short_text, table.columns[table.require_column(source.label or "")]))
        if kind.draws_by_class and len(written) <= _MAX_OFFERED_LABELS:
            doubtful += [text for text in written if text not in (*in_training, *doubtful, *source.skip_labels)]
        if doubtful:
            source = source.changed(keep_labels=_several("keep_labels", doubtful, known))
        classes = source.label_names or table.label_names.get(source.label or "")
        left_out = {*map(class_name, source.skip_labels), *(label for label, is_sure in marks.items() if is_sure), ""}
        classes = classes or tuple(
            text for name, text in most_common_spellings(written).items() if name not in left_out
        )
        if "positive" in kind.label_fields and len(classes) == 2:
            about = "The class whose F1 is reported."
            index = sorted(classes).index(known.positive) if known.positive in classes else None
            positive = st.selectbox(title("positive"), sorted(classes), index, placeholder="Guessed", help=about)
            source = source.changed(positive=positive)
    return source


def _several(field: str, labels: list[str], known: DatasetConfig) -> tuple[str, ...]:
    chosen = st.multiselect(
        title(field),
        labels,
        [label for label in getattr(known, field) if label in labels],
        placeholder="None",
        format_func=lambda label: label or "(empty)",
        select_all=False,
    )
    return tuple(chosen)


def _preview(loaded: LoadedData) -> None:
    task = loaded.task
    kind = kind_of(loaded.task)
    splits = ", ".join(f"{count:,} {split}" for split, count in task.rows.items())
    show.lead(f"{words.pluralise(len(loaded.whole), 'row')}: {f'{task.folds} folds' if task.folds else splits}.")
    notes = [loaded.encoding and f"Read as {loaded.encoding}.", *loaded.remarks]
    if task.kind == "classification" and len(task.labels) == 2:
        positive = None if task.positive is None else task.spelt_labels[task.positive]
        notes.append(
            f"Its F1 is that of {positive}." if positive else "It gets an F1 once you name the positive class."
        )
    show.notes(*filter(None, notes))
    for warning in loaded.warnings:
        show.alert(warning, "warning")
    rows, counts = st.columns([5, 2])
    first = display_of(task).readable(loaded.whole[:_PREVIEW_ROWS])
    rows.dataframe(first, hide_index=True, height=230, column_order=["label", *first.columns.drop("label")])
    by_split = {
        split: frame["label"].agg(["min", "mean", "max"])
        if kind.is_continuous
        else display_of(task).label_counts(frame)
        for split, frame in loaded.splits.items()
    }
    counts.dataframe(pd.DataFrame(by_split), height=230)
