"""The Launch page's short forms. Each starts from a question, and asks only for what that needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import streamlit as st

from evalcore.config.model_names import TFIDF
from evalcore.config.run_type import run_type_of
from evalcore.config.study_file import PRESET_TITLES, preset
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_named
from evalcore.data.readers.files import SUFFIXES
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.cutting import FEW_VALIDATION_ROWS
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from evalcore.report import words
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, dialogs, forms, labels, shell, show
from evalcore.ui.launch import import_forms, uploads, user_code_form, user_data_form
from evalcore.ui.launch.draft import Draft, RecipeDraft, Settings
from evalcore.ui.launch.settings_form import model_field, settings_form
from evalcore.ui.launch.short_launch import finish

_WAITS = {"5 minutes": 300, "An hour": 3600, "A night": 8 * 3600}
_NEW_ROWS = {"train": "Replace the old ones", "extra_train": "Are added to them"}


@dataclass(frozen=True)
class Question:
    title: str
    about: str
    icon: str
    draw: Callable[[Workspace], None]


def _draft(question: str) -> Draft:
    return forms.current().questions.setdefault(question, Draft({"seeds": "1, 2, 3"}, recipes=[]))


def _ask_for_data(workspace: Workspace, draft: Draft, is_scored_whole: bool = False) -> None:
    """Take a file with the guessed columns. The dialog opens only if something cannot be guessed."""
    upload = st.file_uploader("A file with texts and their labels", SUFFIXES, key=f"{draft.settings.key}.upload")
    if upload and st.session_state.get("taken_upload") != upload.file_id:
        file = uploads.store_upload(workspace, upload.name, upload.getvalue())
        source = DatasetConfig(train=file, validation=file if is_scored_whole else None)
        name = user_data_form.task_name(file, draft)
        state = st.session_state
        try:
            loaded = load_user_data(name, source)
        except EvalcoreError:
            dialogs.open_now(user_data_form.add_data(workspace, draft, known=source))
            state["taken_upload"] = upload.file_id
        else:
            has_folds = loaded.is_cut and loaded.task.rows["validation"] < FEW_VALIDATION_ROWS
            draft.add_task(name, loaded.columns.changed(folds=5 if has_folds else None))
            st.rerun()  # The draft's widgets are new now, and so the upload is empty again.
    with st.container(gap=None):
        user_data_form.listing(workspace, draft)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        built_in = st.multiselect(
            "Or built-in tasks",
            list(CATALOGUE),
            [task for task in draft.tasks if task in CATALOGUE],
            format_func=labels.task_title,
            placeholder="None",
            select_all=False,
            width=380,
            key=f"{draft.settings.key}.tasks",
        )
        dialogs.button("A path, the hub, or two files", user_data_form.add_data(workspace, draft), type="tertiary")
    draft.tasks = list(dict.fromkeys([*draft.data, *draft.score_columns, *built_in]))


def _ask_for_models(label: str, **options: Any) -> list[str]:
    widgets = forms.current().widgets
    name = f"question.{label}"
    widgets[name] = model_field(label, widgets.get(name, []), key=name, **options)
    return widgets[name]


def _ask_for_time() -> float:
    st.header("How long can you wait?", anchor=False)
    kept = forms.persistent("wait", next(iter(_WAITS)))
    return _WAITS[st.segmented_control("Time", list(_WAITS), required=True, label_visibility="collapsed", **kept) or ""]


def _say_what_is_missing(sentence: str) -> NoReturn:
    with st.bottom:
        shell.end(sentence)


def _compare_models(workspace: Workspace) -> None:
    draft = _draft("models")
    st.header("Your data", anchor=False)
    _ask_for_data(workspace, draft)
    st.header("What to compare", anchor=False)
    models = _ask_for_models("Models")
    kinds = [source.kind for source in draft.data.values() if source.kind]
    kinds += [CATALOGUE[task].task.kind for task in draft.tasks if task in CATALOGUE]
    about = "A linear model on word counts. It takes seconds, and on little data it often wins."
    suits = all(kind_named(kind).has_linear_model for kind in kinds)
    if suits and st.checkbox("Also TF-IDF", help=about, **forms.persistent("tfidf", True)):
        models = list(dict.fromkeys([*models, TFIDF]))
    draft.recipes = [RecipeDraft(models=models)]
    seconds = _ask_for_time()
    if not (draft.tasks and len(models) > 1):
        _say_what_is_missing("Give a file or pick a task, and pick the models. The first model is the baseline.")
    finish(workspace, draft.study, seconds, may_probe=True)


def _test_a_method(workspace: Workspace) -> None:
    draft = _draft("method")
    st.header("The data", anchor=False)
    _ask_for_data(workspace, draft)
    st.header("What to compare", anchor=False)
    models = _ask_for_models("Model", max_selections=1)
    with_method = [recipe for recipe in draft.recipes if recipe.settings.values]
    draft.recipes = [RecipeDraft("baseline"), *with_method]
    for recipe in draft.recipes:
        recipe.models = models
    for recipe in with_method:
        with st.container(border=True):
            show.lead(recipe.name)
            settings_form(recipe.settings, {}, user_code_form.method_infos(workspace, draft))
    user_code_form.listing(draft)
    if not draft.methods:
        about = "A class in a Python file, with a few lines that change the loss, the model or the optimizer."
        dialogs.button(
            "Your own method", user_code_form.add_method(workspace, draft), icon=":material/code:", help=about
        )
    seconds = _ask_for_time()
    if not (draft.tasks and models and with_method):
        _say_what_is_missing("Give a file or pick a task, pick a model, and add your method.")
    finish(workspace, draft.study, seconds)


def _test_new_data(workspace: Workspace) -> None:
    draft = _draft("data")
    st.header("The data that you had", anchor=False)
    _ask_for_data(workspace, draft)
    st.header("The new data", anchor=False)
    widgets = forms.current().widgets
    file = uploads.file_field(workspace, "A file with the new rows", "Or a path", widgets.get("question.new_file"))
    widgets["question.new_file"] = file
    setting = st.segmented_control(
        "These rows",
        list(_NEW_ROWS),
        format_func=_NEW_ROWS.__getitem__,
        required=True,
        help="Both are scored on the same rows, of the data that you had. No version of those is trained on.",
        **forms.persistent("new_rows", "train"),
    )
    st.header("What to train", anchor=False)
    models = _ask_for_models("Model to train", max_selections=1)
    seconds = _ask_for_time()
    if not (len(draft.tasks) == 1 and file and models):
        _say_what_is_missing("Give the one file or task that you had and the new file, and pick a model.")
    draft.recipes = [RecipeDraft("old data", models), RecipeDraft("new data", models, Settings({setting or "": file}))]
    finish(workspace, draft.study, seconds, may_probe=True)


def _reproduce_a_paper(workspace: Workspace) -> None:
    name = st.selectbox(
        "Study",
        list(PRESET_TITLES),
        format_func=PRESET_TITLES.__getitem__,
        help="A reduced one is a cut-down version for a CPU, whose scores cannot be compared with the paper's.",
        width=380,
        **forms.persistent("paper", "quick-start"),
    )
    study = preset(name)
    show.notes(
        f"It compares {words.join_words(recipe.name for recipe in study.recipes)} on "
        f"{words.join_words(map(labels.task_title, study.tasks))}, with {words.pluralise(len(study.seeds), 'seed')}."
    )
    finish(workspace, lambda: study, name=study.name)


def _bring_results(workspace: Workspace) -> None:
    draft = _draft("results")
    st.header("The data", anchor=False)
    show.notes("Predictions need the examples that they are for. Scores alone need nothing here.")
    _ask_for_data(workspace, draft, is_scored_whole=True)
    st.header("The results", anchor=False)
    for recipe in draft.recipes:
        with st.container(horizontal=True, vertical_alignment="center"):
            show.notes(f"{recipe.name}: {recipe.models[0].removeprefix(run_type_of(recipe.models[0]).model_prefix)}")
            actions.remove_button("Remove these results", recipe.settings.key, partial(draft.remove_recipe, recipe))
    with st.container(horizontal=True, vertical_alignment="center"):
        import_forms.buttons(workspace, draft)
        st.page_link("pages/workspace.py", label="Or an archive from another evalcore", icon=":material/unarchive:")
    if not draft.is_begun:
        _say_what_is_missing("Import the scores or the predictions of each system.")
    finish(workspace, draft.study, may_train=False)


QUESTIONS = {
    "models": Question(
        "Compare models on my data", "A file with texts and labels, and two models.", "balance", _compare_models
    ),
    "method": Question(
        "Test my method against a baseline",
        "A training trick of your own, in a Python file.",
        "science",
        _test_a_method,
    ),
    "data": Question(
        "Did my new data help?", "Two versions of a training file, or more rows for one.", "database", _test_new_data
    ),
    "paper": Question(
        "Reproduce a paper", "AMOS, I-STAR or GPT-1, or the two-minute Quick start.", "article", _reproduce_a_paper
    ),
    "results": Question(
        "Bring results from elsewhere", "Scores or predictions that another tool made.", "upload", _bring_results
    ),
}
