"""What is happening?"""

import streamlit as st

from evalcore.jobs.watch import State, look
from evalcore.report.palette import Palette
from evalcore.report.sentences import progress_sentence
from evalcore.store.pins import stored
from evalcore.store.workspace import Workspace
from evalcore.ui import card_views, choices, run_actions, run_views, selection, shell, show

shell.title("Runs")
workspace = Workspace.at()
name = selection.study("This page follows a study while it trains.")
study, pins = stored(workspace, name)
titles = {task: data.task.title for task, data in pins.data.items()}
first = look(workspace, name)
palette = Palette(run["recipe"] for run in first.runs)


def outline(state: State) -> tuple[object, ...]:
    return state.active, len(state.runs), bool(state.having("failed", "cancelled"))


@st.fragment(run_every=1 if first.active else 5)
def progress() -> None:
    state = look(workspace, name)
    if outline(state) != outline(first):
        st.rerun()
    show.lead(progress_sentence(state) + " This is a reduced study." * study.reduced)
    run_views.bars(state, titles, palette)
    if state.active:
        card_views.cards(workspace)
    run_views.failures(workspace, state, titles)


@st.fragment(run_every=3 if first.active else None)
def curves_and_table(task: str) -> None:
    state = look(workspace, name, results=True)
    if not task:
        task = run_views.latest_task(state)
    run_views.curves(workspace, [run for run in state.runs if run["task"] == task], titles[task], palette)
    st.header("Every run", anchor=False)
    run_views.table(state, titles)


progress()
run_actions.buttons(workspace, study, first)

st.header("Loss", anchor=False)
task = choices.one("curves", "Task", {"latest": "The task that trained last", **titles}, width=280)
curves_and_table("" if task == "latest" else task)

st.header("One run", anchor=False)
with selection.controls():
    by_label = {run_views.label(run, titles): run for run in first.runs}
    run = by_label[st.selectbox("Run", list(by_label), label_visibility="collapsed")]
    if run["status"] in ("queued", "running"):
        st.button("Cancel this run", on_click=run_actions.cancel, args=[workspace, name, run["run"]])
    elif run["status"] != "done":
        st.button("Retry this run", on_click=run_actions.retry, args=[workspace, name, run["run"]])
run_views.details(workspace, run)
