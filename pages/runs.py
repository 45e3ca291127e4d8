"""What is happening?"""

import streamlit as st

from evalcore.report.palette import Palette
from evalcore.report.sentences import progress_sentence
from evalcore.results.loading import Results
from evalcore.results.outdated import is_from_before_a_fix
from evalcore.scheduler.progress import StudyState, study_state
from evalcore.store import studies
from evalcore.store.resolved_inputs import parse_record
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, selection, shell, show
from evalcore.ui.views import gpu_views, run_actions, run_views, search_views, trust_views

shell.title("Runs")
workspace = Workspace.at()
seen = selection.select_study("This page follows a study while it trains.")
study, resolved = parse_record(workspace, seen)
titles = {task: data.task.title for task, data in resolved.data.items()}
first = study_state(workspace, seen.id)
palette = Palette.of_runs(first.runs)
by_label = {run_views.label(run, titles): run for run in first.runs}
detail = by_label.get(choices.chosen("detail") or "", first.runs[0])


def outline(state: StudyState, record: studies.StudyRecord) -> tuple[object, ...]:
    """Summarise what the rest of the page and its buttons depend on."""
    status = {run.run: run.status for run in state.runs}
    return (
        record.name,
        record.launched,
        state.active,
        len(state.runs),
        len(state.with_status("failed", "cancelled")),
        status.get(detail.run),
    )


def progress() -> None:
    state = study_state(workspace, seen.id)
    if outline(state, studies.load_record(workspace, seen.id)) != outline(first, seen):
        st.rerun()
    show.lead(progress_sentence(state) + (" This is a reduced study." if study.reduced else ""))
    with st.container():
        if state.counts["done"] and not state.active:
            st.page_link("pages/compare.py", label="See the verdict", icon=":material/arrow_forward:")
    with st.container():  # One container, so that an open log below stays in place as bars come and go.
        run_views.bars(state, titles, palette)
        if state.active:
            gpu_views.show_gpus(workspace)
    run_views.failures(workspace, state, titles)


def curves_and_table() -> None:
    state = study_state(workspace, seen.id, results=True)
    shown = run_views.latest_task(state) if task == "latest" else task
    if shown not in titles:  # The study has been launched again.
        st.rerun()
    with st.container():
        run_views.curves(workspace, [run for run in state.runs if run.task == shown], titles[shown], palette, resolved)
    st.header("Every run", anchor=False)
    run_views.table(state, titles)


shell.live(progress, 1 if first.active else 5)
run_actions.buttons(workspace, seen, study, first)
trust_views.offer_to_trust(workspace, seen)
if is_from_before_a_fix(study, resolved):
    run_actions.offer_to_retrain_outdated(Results.current(workspace, [seen.name]))


def settling_and_tuning() -> None:
    results = Results.current(workspace, [studies.load_record(workspace, seen.id).name])
    if study.settle:
        search_views.settling(results, study_state(workspace, seen.id), palette)
    if len(results.trials):
        search_views.tuning(results, palette)


if study.settle or any(run.role == "trial" for run in first.runs):
    shell.live(settling_and_tuning, 3 if first.active else None)

st.header("Loss", anchor=False)
task = choices.select_one("curves", "Task", {"latest": "The task that trained last", **titles}, width=280)
shell.live(curves_and_table, 3 if first.active else None)

st.header("One run", anchor=False)
with selection.controls():
    choices.select_one("detail", "Run", list(by_label), label_visibility="collapsed")
    run_actions.of_one_run(workspace, seen, detail)
shell.live(lambda: run_views.details(workspace, detail), 2 if detail.status == "running" else None)
