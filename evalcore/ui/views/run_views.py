"""The parts of the Runs page that follow a study as it trains."""

import contextlib

import pandas as pd
import streamlit as st

from evalcore.config.method_info import built_in_methods
from evalcore.report import words
from evalcore.report.figures.curves import loss_curves
from evalcore.report.palette import Palette
from evalcore.runs.files import WEIGHTS_FOLDER
from evalcore.scheduler.progress import StudyState
from evalcore.store import files, queue
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.studies import MemberState
from evalcore.store.workspace import Workspace
from evalcore.ui import show

_FAILURES_SHOWN = 5
_CURVES_SHOWN = 40
_SPEED_UPS = {"grouped": "less padding", "packed": "no padding", "trimmed": "no padding", "graphed": "CUDA graphs"}
_NO_LOG = {"queued": "This run has not started.", "running": "This run is starting."}


def label(run: MemberState, titles: dict[str, str]) -> str:
    return words.run_label(run, titles[run.task])


def bars(state: StudyState, titles: dict[str, str], palette: Palette) -> None:
    if state.active:
        show.progress("The whole study", state.fraction, f"{state.fraction:.0%}")
    for run in state.with_status("running"):
        left = words.format_duration(state.ends_in.get(run.run, 0))
        aside = f"{run.phase}{' on ' + run.device if run.device else ''}, about {left} left"
        show.progress(label(run, titles), run.fraction, aside, palette.colour(run.recipe))
    waits = words.waiting_sentences(state.waits)
    if waits:
        show.lines(*waits)
    elif state.with_status("queued") and not state.with_status("running"):
        show.notes("Waiting for a free worker.")


def failures(workspace: Workspace, state: StudyState, titles: dict[str, str]) -> None:
    """Show the failed runs in the order in which they failed, so that an open log stays in place."""
    if state.search_error:
        show.alert(state.search_error, "warning")
    failed = sorted(state.with_status("failed"), key=lambda run: run.finished or 0)
    for index, run in enumerate(failed[:_FAILURES_SHOWN]):
        with st.container(horizontal=True, vertical_alignment="center"):
            show.alert(f"{label(run, titles)} failed. {run.error}")
            with st.popover("Log", key=f"log.{index}"):
                st.code(files.log_tail(workspace, run.run) or "The log is empty.", None, height=420)
    if failed[_FAILURES_SHOWN:]:
        show.notes(f"{len(failed) - _FAILURES_SHOWN:,} more failed. The table below has their causes.")


def latest_task(state: StudyState) -> str:
    return max(state.runs, key=lambda run: (run.fraction > 0, run.started or 0)).task


def curves(
    workspace: Workspace, runs: list[MemberState], task: str, palette: Palette, resolved: ResolvedInputs
) -> None:
    """Plot the loss curves: running runs first, then the lowest seeds."""
    found = []
    runs = [run for run in runs if run.started and (run.role != "trial" or run.status == "running")]
    for run in sorted(runs, key=lambda run: (run.status != "running", run.seed))[:_CURVES_SHOWN]:
        with contextlib.suppress(files.DamagedRunError):
            if run.status == "done" and run.result:
                curve = files.read_run_table(files.run_folder_of(workspace, run.run, run.result), "curve")
            else:
                curve = pd.DataFrame(queue.live_curve(workspace, run.run))
            found += [(run.recipe, None if run.role == "trial" else run.seed, curve)] if len(curve) else []
    if found:
        methods = built_in_methods() | {code.name: code.info for code in resolved.methods.values()}
        show.chart(loss_curves(found, task, palette, methods), "loss-curves")
        limit = f" {_CURVES_SHOWN} of {len(runs):,} runs are drawn." if len(runs) > _CURVES_SHOWN else ""
        show.notes(f"A line is one run, as the running mean of five points.{limit}")
    else:
        show.notes(f"No run on {task} has taken a training step.")


def _speed_ups(path: str) -> str:
    return ", ".join(_SPEED_UPS[part] for part in path.split("+") if part in _SPEED_UPS)


def table(state: StudyState, titles: dict[str, str]) -> None:
    frame = pd.DataFrame(
        {
            "Recipe": run.recipe,
            "Task": titles[run.task],
            "Seed": None if run.role == "trial" else run.seed,
            "For": words.run_role(run),
            "Status": run.status,
            "Progress": 100 if run.status == "done" else int(100 * run.fraction),
            "Seconds": round(run.result.seconds) if run.result else None,
            "Device": run.device,
            "Speed-ups": _speed_ups(run.result.provenance.path) if run.result else "",
            "Cause": show.without_server_paths(run.error)
            if run.error
            else run.result and run.result.provenance.fallback,
        }
        for run in state.runs
    )
    progress = st.column_config.ProgressColumn(min_value=0, max_value=100, format="%d%%")
    shown = frame.drop(
        columns=[
            name
            for name in ("For", "Seconds", "Device", "Speed-ups", "Cause")
            if frame[name].replace("", None).isna().all()
        ]
    ).astype({"Seed": "Int64"})
    columns = {"Progress": progress, "For": st.column_config.TextColumn(width="medium")}
    st.dataframe(shown, hide_index=True, column_config=columns, placeholder="")


def details(workspace: Workspace, run: MemberState) -> None:
    result = queue.result_of(workspace, run.run)
    if (
        result
        and run.status == "done"
        and (cause := files.describe_damage(files.run_folder_of(workspace, run.run, result), result))
    ):
        show.alert(f"This run's files are damaged. {cause} The Workspace page can train it again.", "warning")
    log, record = st.tabs(["Log", "Settings and provenance"])
    log.code(
        files.log_tail(workspace, run.run) or _NO_LOG.get(run.status, "The log is empty."),
        None,
        wrap_lines=True,
        height=260,
    )
    settings = (
        None if result and result.run_type.is_imported else queue.spec_of(workspace, run.run).training.as_written()
    )
    record.json({"id": run.run, "settings": settings, "result": result.model_dump() if result else {}}, expanded=2)
    if result and result.has_weights:
        show.notes(f"Its weights are in {files.run_folder_of(workspace, run.run, result) / WEIGHTS_FOLDER}")
