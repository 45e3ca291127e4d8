"""The Launch page's part for the user's own methods and metrics."""

import ast
import re
from contextlib import suppress
from functools import partial

import streamlit as st

from evalcore.config.method_info import MethodInfo
from evalcore.config.references import ExtractedSource, installed_methods
from evalcore.config.study import Study, UserMetric
from evalcore.errors import EvalcoreError, unused_name
from evalcore.planning.user_code import resolve_methods
from evalcore.scheduler.editing import inherited_code
from evalcore.store import studies
from evalcore.store.studies import StudyRecord
from evalcore.store.workspace import Workspace
from evalcore.system.paths import is_restricted
from evalcore.ui import actions, show
from evalcore.ui.dialogs import dialog
from evalcore.ui.launch import uploads
from evalcore.ui.launch.draft import Draft


def origin_of(workspace: Workspace, draft: Draft) -> StudyRecord | None:
    """Return the stored study that the draft was started from, if that is still there."""
    with suppress(studies.MissingStudyError):
        return None if draft.origin is None else studies.load_record(workspace, draft.origin)
    return None


def method_infos(workspace: Workspace, draft: Draft) -> dict[str, MethodInfo]:
    """Describe the draft's methods, cached until Check again. If one cannot be read, the page's check says why."""
    asked = (dict(draft.methods), origin_of(workspace, draft))
    if st.session_state.get("described", (None,))[0] != asked:
        try:
            known = inherited_code(workspace, draft.origin, draft.methods, draft.metrics)
            with st.spinner("Reading the methods …"):
                infos = {
                    name: code.info for name, code in resolve_methods(workspace, draft.methods, known.methods).items()
                }
        except EvalcoreError:
            infos = {}
        st.session_state["described"] = (asked, infos)
    return st.session_state["described"][1]


def listing(draft: Draft) -> None:
    references = [("Method", *pair) for pair in draft.methods.items()]
    references += [("Metric", name, metric.function) for name, metric in draft.metrics.items()]
    for what, name, reference in references:
        with st.container(horizontal=True, vertical_alignment="center"):
            where = (
                f"{reference.name}, from a script or notebook" if isinstance(reference, ExtractedSource) else reference
            )
            show.notes(f"{what} {name}: {where}")
            remove = draft.remove_method if what == "Method" else draft.remove_metric
            about = "Remove this method, and the recipes that use it" if what == "Method" else "Remove this metric"
            actions.remove_button(about, (what, name), partial(remove, name))


def _uploaded_class(workspace: Workspace) -> str:
    """Draw an upload, and return the reference of its class. A shared server runs no visitor's code."""
    upload = None if is_restricted() else st.file_uploader("A Python file with your method", ["py"])
    if not upload:
        return ""
    try:
        statements = ast.parse(upload.getvalue(), upload.name).body
    except (SyntaxError, ValueError) as error:
        raise EvalcoreError(f"{upload.name} is not valid Python: {error}") from error
    classes = [statement for statement in statements if isinstance(statement, ast.ClassDef)]
    if not classes:
        raise EvalcoreError(f"{upload.name} has no class. A method is a subclass of evalcore.Method.")
    classes.sort(key=lambda one: not any("Method" in ast.unparse(base) for base in one.bases))
    name = st.selectbox("Its class", [one.name for one in classes]) if classes[1:] else classes[0].name
    return f"{uploads.store_upload(workspace, upload.name, upload.getvalue())}:{name}"


@dialog("Add your own method", width="medium")
def add_method(workspace: Workspace, draft: Draft) -> None:
    installed = installed_methods()
    picked = st.selectbox("An installed one", installed.values(), None) if installed else None
    reference = (
        _uploaded_class(workspace)
        or st.text_input(
            "Class",
            picked or "",
            placeholder="/path/to/mine.py:RDrop, or package.module:Class",
            help="A subclass of `evalcore.Method`. Its file is run, as a script would be.",
        ).strip()
    )
    if not reference:
        return
    if not re.search(r":\w+$", reference):
        raise EvalcoreError(f"Add the name of the class after a colon, as in {reference.rstrip(':')}:MyMethod.")
    usual = next((name for name in installed if installed[name] == reference), reference.rpartition(":")[2].lower())
    name = st.text_input("Name", unused_name(usual, draft.methods, "_")).strip()
    Study(name="check", methods={name: reference}, recipes=["none"])
    with st.spinner("Reading the method …"):
        info = resolve_methods(workspace, {name: reference}, {})[name].info
    show.lead(f"{info.title}: {info.summary}" if info.summary else info.title)
    show.notes(*(f"{setting.title}. {setting.help}" for setting in info.settings.values()))
    actions.button("Add as a recipe", (), partial(draft.add_method, name, reference, info), type="primary")


@dialog("Add your own metric", width="medium")
def add_metric(draft: Draft) -> None:
    reference = st.text_input(
        "Function",
        placeholder="/path/to/mine.py:my_metric, or sklearn.metrics:balanced_accuracy_score",
        help="It gets the predictions and the labels, and returns a number. 1 shows as 100.",
    ).strip()
    name = st.text_input("Name", unused_name(reference.rpartition(":")[2], draft.metrics, "_")).strip()
    tasks = st.multiselect("Only for the tasks", draft.tasks, placeholder="All", select_all=False)
    about = "It then gets one layer's hidden states as a [points, width] array, and its number is shown as it is."
    more = {"states": st.checkbox("It is a measure of geometry", help=about)}
    if not more["states"]:
        more |= {
            "lower_is_better": st.checkbox("Lower is better"),
            "probabilities": st.checkbox("It takes probabilities"),
        }

    def add() -> None:
        metric: UserMetric = Study(name="check", metrics={name: reference}, recipes=["none"]).metrics[name]
        draft.add_metric(name, metric.model_copy(update={"tasks": tuple(tasks), **more}))

    actions.button("Add to the study", (), add, type="primary", disabled=not reference)
