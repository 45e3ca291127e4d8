"""What the commands print. Users' text goes in as `Text`, which rich never reads as markup."""

import codecs
import io
import math
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn
from rich.table import Table
from rich.text import Text

from evalcore.executors.local import gpu_status
from evalcore.report import words
from evalcore.report.words import gpu_problem_sentence
from evalcore.scheduler.progress import StudyState, follow_study, study_state
from evalcore.store import pretrainings, search, studies
from evalcore.store.studies import Member
from evalcore.store.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from evalcore.report.sheet import Sheet
    from evalcore.results.protocol_results import ProtocolResults

_SILENT_SECONDS = 2
_ASCII = dict(zip("⇓▲▼△▽∼≈≡†‡§¶‖°◊⊗≠–−×", "U^vAV?~=+!$P|o#X/--x", strict=True)) | {
    "±": "+-",
    "↗": "+",
    "↘": "-",
    "≥": ">=",
    "≤": "<=",
}


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    characters = error.object[error.start : error.end]
    return "".join(_ASCII.get(c) or c.encode("ascii", "backslashreplace").decode() for c in characters), error.end


def allow_any_encoding() -> None:
    """Replace the symbols that a terminal which is not UTF-8 cannot show."""
    codecs.register_error("evalcore", _in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="evalcore")


def say(text: str, style: str = "") -> None:
    """Print to standard error, so that standard output holds only results."""
    Console(stderr=True).print(Text(text, style), soft_wrap=True)


@contextmanager
def saying_if_slow(text: str) -> Iterator[None]:
    timer = threading.Timer(_SILENT_SECONDS, say, [text, "dim"])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def print_exports(jobs: Sequence[tuple[str, str]]) -> None:
    """List the study and the status of each job that trains a model to export."""
    if jobs:
        print_table(["model to export from", "status"], [[Text(study), Text(status)] for study, status in jobs], 2)


def print_table(headings: list[str], rows: list[list[Text]], text_columns: int = 1) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(Text(heading), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console()
    # A table that is too wide for the terminal is better than a number split over two lines.
    console.width = max(console.width, console.measure(table, options=console.options.update_width(10_000)).maximum)
    console.print(table)


def _label(run: Member) -> str:
    return words.run_label(run, run.task)


class GpuProblemPrinter:
    """Prints why a GPU is set aside, once for each cause."""

    def __init__(self, workspace: Workspace, console: Console | None = None) -> None:
        self._workspace = workspace
        self._console = console or Console(stderr=True)
        self._said: dict[str, str] = {}

    def print_new(self) -> None:
        for gpu in gpu_status.read(self._workspace):
            if gpu.problem and gpu.problem != self._said.get(gpu.device):
                self._console.print(Text(gpu_problem_sentence(gpu), "yellow"), soft_wrap=True)
            self._said[gpu.device] = gpu.problem


def wait(workspace: Workspace, key: studies.StudyKey) -> StudyState:
    """Wait for a study, with progress bars and a line for each run that ends."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    console = Console(stderr=True)
    with Progress(
        *columns, TextColumn("{task.fields[left]}"), console=console, transient=True, refresh_per_second=2
    ) as bars:
        whole = bars.add_task(studies.load_record(workspace, key).name, total=1, left="")
        shown: dict[str, TaskID] = {}
        waiting: set[str] = set()
        said: set[tuple[str, str]] = set()
        troubles = GpuProblemPrinter(workspace, console)
        for state in follow_study(workspace, key):
            troubles.print_new()
            for line in words.waiting_sentences({wait: runs for wait, runs in state.waits.items() if wait not in said}):
                console.print(Text(line, "dim"), soft_wrap=True)
            said.update(state.waits)
            bars.update(whole, completed=state.fraction, left=f"about {words.format_duration(state.seconds_left)} left")
            running = {run.run: run for run in state.with_status("running")}
            for run_id in shown.keys() - running.keys():
                bars.remove_task(shown.pop(run_id))
            for run_id, run in running.items():
                if run_id not in shown:
                    shown[run_id] = bars.add_task(f"  {_label(run)}", total=1, left="")
                bars.update(shown[run_id], completed=run.fraction, left=run.phase)
            for run in state.with_status("done", "failed", "cancelled"):
                if run.run in waiting:
                    console.print(Text(f"{run.status}: {_label(run)}"), soft_wrap=True)
            waiting = {run.run for run in state.with_status("queued", "running")}
    return state


def print_failures(workspace: Workspace, state: StudyState) -> None:
    for run in state.with_status("failed"):
        say(f"{_label(run)} failed: {run.error}\n  Log: {workspace.log(run.run)}", "red")
    if state.search_error:
        say(state.search_error, "red")


def print_studies(workspace: Workspace) -> None:
    rows = []
    searching = search.searching_studies(workspace)
    for name, tally in studies.status_counts(workspace).items():
        is_active = tally["queued"] + tally["running"] or name in searching
        left = words.format_duration(study_state(workspace, name, resume=False).seconds_left) if is_active else ""
        left += " or more" if name in searching else ""
        rows.append([Text(str(value)) for value in (name, *tally.values(), left)])
    if rows:
        print_table(["study", *studies.STATUSES, "time left"], rows)
    stored = pretrainings.load_all(workspace).values()
    if stored:
        states = [
            (job.name, f"{job.phase} {job.fraction:.0%}" if job.status == "running" else job.status) for job in stored
        ]
        print_table(["pre-training", "status"], [list(map(Text, state)) for state in states], text_columns=2)
    elif not rows:
        say(f"No studies in {workspace.root} yet. Try: evalcore run quick-start")


def print_note(note: dict[str, Any]) -> None:
    """Print the last status of a scheduler on another machine."""
    say(
        f"The scheduler runs on {note['host']}. This is its status from "
        f"{words.format_duration(time.time() - note['time'])} ago."
    )
    rows = [[Text(str(value)) for value in (name, *tally.values())] for name, tally in note["counts"].items()]
    print_table(["study", *studies.STATUSES], rows)


def print_runs(state: StudyState) -> None:
    rows = []
    for run in state.runs:
        progress = f"{run.phase} {run.fraction:.0%}" if run.status == "running" else run.status
        progress += f" ({run.device})" if run.phase and "Slurm" in run.device else ""
        rows.append([Text(str(value)) for value in (run.recipe, run.task, progress, words.seed_or_round(run), run.run)])
    print_table(["recipe", "task", "status", "seed", "run"], rows, text_columns=3)
    for line in words.waiting_sentences(state.waits):
        say(line)
    if state.active:
        say(f"About {words.format_duration(state.seconds_left)} left.")


def print_sheet(sheet: "Sheet", protocol_results: "ProtocolResults") -> None:
    rows = [
        [
            Text(row.name, "italic" if row.source else ""),
            *(
                Text.assemble((c.value, ("bold" if c.best else "")), c.spread and f" ± {c.spread}", c.symbols)
                for c in cells
            ),
        ]
        for row, cells in sheet.cells()
    ]
    print_table(["recipe", *(f"{heading.title}\n{heading.detail}" for heading in sheet.table.headings)], rows)
    if any("max_train_rows" in run.point for run in protocol_results.runs):
        from evalcore.report.exports.forecast import forecast_sentences  # The exports take a while to import.

        for sentence in forecast_sentences(sheet, protocol_results):
            Console().print(Text(sentence), soft_wrap=True)
    for note in (sheet.caption, *sheet.notes):
        Console().print(Text(note, "dim"), soft_wrap=True)


def print_frame(frame: "pd.DataFrame", text_columns: int = 1) -> None:
    def text(value: object) -> Text:
        return Text(("–" if math.isnan(value) else f"{value:.4g}") if isinstance(value, float) else str(value))

    print_table(
        list(frame.columns), [[text(value) for value in row] for row in frame.itertuples(index=False)], text_columns
    )
