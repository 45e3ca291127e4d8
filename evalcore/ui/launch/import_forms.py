"""The Launch page's dialogs for predictions and scores made elsewhere."""

import streamlit as st

from evalcore.config.model_names import IMPORTED, SCORES
from evalcore.data.imported.scores_file import outline_scores
from evalcore.data.imported.seed_names import seeds_in_names
from evalcore.data.readers.files import SUFFIXES
from evalcore.data.readers.tables import normalise_name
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


def _files_by_task(names: list[str], tasks: list[str]) -> dict[str, list[str]]:
    """With several tasks, a file's name must hold its task's. The longest that fits wins, so mnli is not nli."""
    by_task: dict[str, list[str]] = {}
    for name in names:
        fitting = tasks if len(tasks) == 1 else [task for task in tasks if normalise_name(task) in normalise_name(name)]
        if not fitting:
            raise EvalcoreError(f"{name} names none of this study's tasks ({', '.join(tasks) or 'it has none yet'}).")
        by_task.setdefault(max(fitting, key=len), []).append(name)
    return by_task


@dialog("Import predictions made elsewhere", width="medium")
def import_predictions(workspace: Workspace, draft: Draft) -> None:
    st.write(
        "One file for each seed, as the other tool wrote it. With several tasks, a file's name must hold its task's. "
        "Rows are joined by an id or by their texts, and otherwise taken in order."
    )
    name = st.text_input("Recipe name", unused_name("imported", [recipe.name for recipe in draft.recipes]))
    given = st.file_uploader("Files", [*SUFFIXES, "npy"], accept_multiple_files=True)
    files = {uploads.safe_name(upload.name): upload.getvalue() for upload in given}
    if len(files) < len(given):
        raise EvalcoreError("Two of the files have the same name. Remove one of them.")
    deterministic = st.checkbox("No seed changes this system", help="Then one file for each task gets a verdict.")
    tasks = [task for task in draft.tasks if task not in draft.score_columns]
    by_task = _files_by_task(list(files), tasks)
    for task, names in by_task.items():
        if deterministic and names[1:]:
            raise EvalcoreError(f"{task} has {len(names)} files, and a system that no seed changes has one.")
        seeds = sorted(zip(seeds_in_names(names), names, strict=True))
        show.notes(f"{task}: {', '.join(f'seed {seed} is {file}' for seed, file in seeds)}.")

    def add() -> None:
        if len(tasks) == 1:
            pattern = uploads.store_uploads(workspace, files) / "*"
        else:
            in_folders = {f"{task}/{file}": files[file] for task in by_task for file in by_task[task]}
            pattern = uploads.store_uploads(workspace, in_folders) / "{task}" / "*"
        draft.add_recipes([RecipeDraft(name, [f"{IMPORTED}{pattern}"], deterministic=deterministic)])

    actions.button("Add as a recipe", (), add, type="primary", disabled=not (files and name.strip()))
