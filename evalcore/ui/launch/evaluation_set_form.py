"""The forms for scoring a task's models on further sets."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import streamlit as st

from evalcore.config.evaluation_sets import EvaluationSet
from evalcore.config.study import Study
from evalcore.data.catalogue import EVALUATION_SETS, SET_AVERAGES
from evalcore.data.perturbations import DESCRIPTIONS
from evalcore.data.task import SPLIT_NAMES
from evalcore.errors import EvalcoreError, unused_name
from evalcore.report import words
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, dialogs, labels, show
from evalcore.ui.launch import data_folder, uploads
from evalcore.ui.launch.draft import Draft, parse_pairs

Sets = Mapping[str, Mapping[str, EvaluationSet]]


def new_sets(workspace: Workspace, tasks: Sequence[str], known: Sets) -> tuple[str, dict[str, EvaluationSet]]:
    """Ask for a set. Return its task, and the set by its name, or nothing until the form is filled in."""
    task = st.selectbox("The models of", tasks, format_func=labels.task_title)
    taken = known.get(task, {})
    scored = [name for name, settings in taken.items() if not settings.average]
    ways = [
        "A file",
        "The same rows, edited",
        "A built-in set",
        *(["The mean of other sets"] if len(scored) > 1 else []),
    ]
    way = st.segmented_control("Are also scored on", ways, default=ways[0], required=True)
    fields: dict[str, object] = {}
    if way == "A file":
        file = uploads.file_field(workspace, "File", "Or a path")
        usual = file and unused_name(words.file_stem(Path(file).stem), [*taken, *SPLIT_NAMES], "-")
        name = st.text_input("Name of its column", usual or "").strip() if file else ""
        with st.expander("Its columns are not found"):
            titles = {"text": "Text", "text2": "Second text", "label": "Label"}
            fields = {"file": file} | {role: st.text_input(title).strip() or None for role, title in titles.items()}
    elif way == "The same rows, edited":
        titles = {name: how.capitalize() for name, how in DESCRIPTIONS.items()} | {"": "By a function of mine"}
        edit = st.selectbox("Edit", titles, format_func=titles.__getitem__)
        about = "It gets a text, and returns the edited one."
        edit = edit or st.text_input("Function", placeholder="/path/to/mine.py:edit", help=about).strip()
        fields = {"perturb": edit}
        name = (
            st.text_input("Name of its column", unused_name(edit.rpartition(":")[2], taken, "-")).strip()
            if edit
            else ""
        )
    elif way == "A built-in set":
        offered = [name for name in (*SET_AVERAGES, *EVALUATION_SETS) if name not in (task, *taken)]
        name = st.selectbox("Set", offered, None, format_func=labels.task_title) or ""
        data_folder.ask_if_needed(workspace, SET_AVERAGES.get(name, [name]))
    else:
        fields = {"average": st.multiselect("Sets", scored, scored, select_all=False)}
        name = st.text_input("Name of its column", unused_name("mean", taken)).strip() if fields["average"] else ""
    if not fields.keys() & {"average", "perturb"}:
        about = "Only if its classes are not the task's. The models' class comes first."
        merged = st.text_input("Classes to rename or merge", placeholder="neutral: other, mixed: other", help=about)
        fields["labels"] = parse_pairs(merged)
    if not name:
        return task, {}
    if name in taken:
        raise EvalcoreError(f"This task has a set called '{name}' already.")
    checked = Study(name="check", tasks="rte", recipes=["none"], evaluate_on={"rte": {**taken, name: fields}})
    return task, {name: settings for name, settings in checked.evaluate_on["rte"].items() if name not in taken}


@dialogs.dialog("Score on more data", width="medium")
def add_sets(workspace: Workspace, draft: Draft) -> None:
    task, sets = new_sets(workspace, draft.tasks, draft.evaluate_on)
    add = partial(draft.evaluate_on.setdefault(task, {}).update, sets)
    actions.button("Add to the study", (), add, type="primary", disabled=not sets)


def listing(draft: Draft) -> None:
    for task in draft.tasks:
        sets = draft.evaluate_on.get(task, {})
        parts = {part for name in sets if name in SET_AVERAGES for part in sets[name].average}
        for name in [name for name in sets if name not in parts]:
            with st.container(horizontal=True, vertical_alignment="center"):
                show.notes(f"The models of {labels.task_title(task)} are also scored on {labels.task_title(name)}.")
                actions.remove_button("Remove this set", (task, name), partial(draft.remove_set, task, name))
