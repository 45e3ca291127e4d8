"""What shall I run?"""

from typing import Any

import streamlit as st

from evalcore.store import studies
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, choices, shell, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.launch.questions import QUESTIONS
from evalcore.ui.launch.study_form import full_form
from evalcore.ui.views.study_list import study_list


def ask(label: str, question: str | None, **look: Any) -> None:
    actions.button(label, question, lambda: ActionResult(chosen={"ask": question}), **look)


workspace = Workspace.at()
asked = choices.chosen("ask")
with shell.title("Launch"):
    if asked in (*QUESTIONS, "form"):
        ask("All questions", None, type="tertiary", icon=":material/arrow_back:")
    if asked != "form":
        ask("Full form", "form", icon=":material/tune:")

if asked == "form":
    show.lead("Pick models, tasks and seeds. The runs continue in the background, even after you close this tab.")
    full_form(workspace)
elif asked and asked in QUESTIONS:
    title = QUESTIONS[asked].title
    sentence = title if title.endswith("?") else f"{title}."
    show.lead(f"{sentence} The runs continue in the background, even after you close this tab.")
    QUESTIONS[asked].draw(workspace)
else:
    if studies.names(workspace):
        study_list(workspace)
    else:
        show.lead("Is this model, or this way of training it, really better than that one? Start from your question.")
    st.header("What do you want to find out?", anchor=False)
    for names in (list(QUESTIONS)[:3], list(QUESTIONS)[3:]):
        for column, name in zip(st.columns(len(names), border=True), names, strict=True):
            with column:
                question = QUESTIONS[name]
                look = "primary" if name == "models" else "secondary"
                ask(question.title, name, icon=f":material/{question.icon}:", type=look)
                show.notes(question.about)
