"""The Launch page's dialogs for predictions and scores made elsewhere."""

import re
from pathlib import Path

import streamlit as st

from evalcore.config.model_names import IMPORTED, SCORES
from evalcore.data.imported.scores_file import outline_scores
from evalcore.data.readers.files import SUFFIXES
from evalcore.errors import EvalcoreError, unused_name
from evalcore.report import words
from evalcore.store.workspace import Workspace
from evalcore.system.paths import expand_home
from evalcore.ui import actions, dialogs, show
from evalcore.ui.dialogs import dialog
from evalcore.ui.launch import uploads
from evalcore.ui.launch.draft import Draft, RecipeDraft


def buttons(workspace: Workspace, draft: Draft) -> None:
    dialogs.button("Import predictions", import_predictions(workspace, draft), icon=":material/upload:")
    dialogs.button("Import scores", import_scores(workspace, draft), icon=":material/upload:")


@dialog("Import scores made elsewhere", width="large")
def import_scores(workspace: Workspace, draft: Draft) -> None:
    st.write(
        "A table with a row for each run, or the folders that `Trainer` wrote, as in `out/{task}/seed-{seed}`. "
        "Without predictions, their verdicts are over seeds only."
    )
    upload = st.file_uploader("File", SUFFIXES)
    typed = st.text_input("Or a path", placeholder="Of a file, or a pattern of folders").strip()
    if not (upload or typed):
        return
    path = (
        uploads.store_upload(workspace, upload.name, upload.getvalue())
        if upload
        else str(expand_home(typed).absolute())
    )
    found = outline_scores(path)
    names = found.recipes
    if names:
        names = st.multiselect("Recipes", names, names, select_all=False)
    else:
        names = [
            st.text_input("Recipe name", unused_name("imported", [recipe.name for recipe in draft.recipes])).strip()
        ]
    named = [name for name, _ in found.tasks]
    if named:
        show.notes(f"It has scores for {words.join_words(title for _, title in found.tasks)}.")
    columns = st.multiselect("Other columns, each as a task", found.columns, select_all=False) if found.columns else []

    def add() -> None:
        draft.add_recipes([RecipeDraft(name, [f"{SCORES}{path}"]) for name in names])
        draft.score_columns |= {column: (column,) for column in columns}
        for task in (*named, *columns):
            draft.add_task(task)

    actions.button("Add to the study", (), add, type="primary", disabled=not (names and all(names)))


def _file_pattern(files: list[str], draft: Draft, deterministic: bool) -> str:
    endings = [""] if deterministic else [f"-{seed}" for seed in re.findall(r"\d+", draft.typed["seeds"])]
    for file in files:
        if Path(file).stem not in {task + ending for task in draft.tasks for ending in endings}:
            if len(files) == len(draft.tasks) == 1:
                return file
            shape, seeds = ("TASK", "") if deterministic else ("TASK-SEED", f" and seeds ({draft.typed['seeds']})")
            raise EvalcoreError(
                f"{file} is not named {shape}, for this study's tasks ({', '.join(draft.tasks)}){seeds}."
            )
    suffixes = {Path(file).suffix for file in files}
    if len(suffixes) > 1:
        raise EvalcoreError("The files must all be of one type.")
    return ("{task}" if deterministic else "{task}-{seed}") + min(suffixes)


@dialog("Import predictions made elsewhere", width="medium")
def import_predictions(workspace: Workspace, draft: Draft) -> None:
    st.write(
        "One file for each task and seed, named like `rte-1.csv`. A study of one task also takes one file of any name. "
        "A file has a column `prediction`, with a row for each validation or test example, in order or with an "
        "`index` from 0. Columns named `probability CLASS` are read too. For tagging, a CoNLL file will do."
    )
    name = st.text_input("Recipe name", unused_name("imported", [recipe.name for recipe in draft.recipes]))
    given = st.file_uploader("Files", SUFFIXES, accept_multiple_files=True)
    files = {uploads.safe_name(upload.name): upload.getvalue() for upload in given}
    if len(files) < len(given):
        raise EvalcoreError("Two of the files have the same name. Remove one of them.")
    deterministic = st.checkbox("No seed changes this system", help="Then one file for each task gets a verdict.")
    file_pattern = _file_pattern(list(files), draft, deterministic) if files else ""

    def add() -> None:
        pattern = uploads.store_uploads(workspace, files) / file_pattern
        draft.add_recipes([RecipeDraft(name, [f"{IMPORTED}{pattern}"], deterministic=deterministic)])

    actions.button("Add as a recipe", (), add, type="primary", disabled=not (files and name.strip()))
