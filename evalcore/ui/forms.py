"""What has been typed into the forms.

It is stored in the workspace under a name in the URL, so it survives a reload.
"""

import re
import uuid
from contextlib import suppress
from typing import Any

import streamlit as st
from pydantic import BaseModel, Field

from evalcore.store.workspace import Workspace
from evalcore.system.disk import write_text
from evalcore.ui import choices
from evalcore.ui.launch.draft import Draft, Settings


class Forms(BaseModel):
    draft: Draft | None = None
    start: str = ""
    """What the Launch form was started from."""
    questions: dict[str, Draft] = {}
    """What has been given for each of the Launch page's short forms."""
    series: Settings = Field(default_factory=Settings)
    widgets: dict[str, Any] = {}
    """The values of the `persistent` widgets, by key."""


def current() -> Forms:
    if "forms" not in st.session_state:
        forms = Forms()
        name = choices.chosen("form")
        if name:
            try:
                file = Workspace.at().forms / f"{re.sub('[^0-9a-f]', '', name)[:32]}.json"
                forms = Forms.model_validate_json(file.read_bytes())
            except (OSError, ValueError):
                choices.choose("form")
                choices.ignored_choices().append("The form in this link is no longer stored, so it starts afresh.")
        st.session_state.update(forms=forms, forms_saved=forms.model_dump_json())
    return st.session_state["forms"]


def persistent(name: str, default: Any, turn: int = 0) -> dict[str, Any]:
    """Return the arguments for a widget whose value is stored.

    A new `turn` makes it a new widget. A value that the page has set is then not undone by an older one that is still
    on its way from the browser.
    """
    widgets = current().widgets
    key = f"{name}.{turn}" if turn else name
    value = widgets.get(name, default)
    choices.set_widget(key, value)
    return choices.watch(key, value, lambda new: widgets.update({name: new}))


def clear_short_forms() -> None:
    """After a launch, its name and its files must not slip into the next study."""
    forms = current()
    forms.questions.clear()
    for name in ("question_name", "question.new_file"):
        forms.widgets.pop(name, None)


def save() -> None:
    """Store the forms. Each tab writes under its own name, so two tabs from one link do not overwrite each other."""
    state = st.session_state
    if "forms" in state:
        text = state["forms"].model_dump_json()
        if text != state["forms_saved"]:
            name = state.setdefault("forms_name", uuid.uuid4().hex[:12])
            with suppress(OSError):  # A full disk must not also take the form away.
                write_text(Workspace.at().forms / f"{name}.json", text)
                state["forms_saved"] = text
                state["forms_written"] = True
    if state.get("forms_written"):
        choices.keep("form", state["forms_name"])
