"""The stored studies, each with its state and its answer in a line."""

from functools import partial
from html import escape

import streamlit as st

from evalcore.errors import EvalcoreError
from evalcore.report import words
from evalcore.report.charts import sheet_of
from evalcore.report.verdict_sentences import short_answer
from evalcore.results.loading import Results
from evalcore.store import search, studies
from evalcore.store.cache import CacheEntry
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, background, choices, shell
from evalcore.ui.actions import ActionResult

_SHOWN = 5


def study_list(workspace: Workspace) -> None:
    counts = studies.status_counts(workspace)
    names = list(counts)
    searching = search.searching_studies(workspace)
    st.header("Your studies", anchor=False)
    listing = st.container(gap="xsmall")
    if len(names) > _SHOWN and not choices.toggle("all_studies", f"All {len(names):,}"):
        names = names[:_SHOWN]
    active = {name for name in names if counts[name]["queued"] + counts[name]["running"] or name in searching}
    entries = {name: _entry(workspace, name) for name in names if counts[name]["done"] and name not in active}
    answers = {name: entry.read() for name, entry in entries.items()}
    missing = {name: entries[name] for name, answer in answers.items() if answer is None}
    if missing:
        asked = [entry.path for entry in missing.values()]
        answers |= background.result("answers", asked, partial(_answers, workspace, missing)) or {}
    with listing:
        for name in names:
            with st.container(horizontal=True, vertical_alignment="center", border=True):
                _study(name, counts[name], name in active, answers.get(name, ""))

    def follow_progress() -> None:
        if studies.status_counts(workspace) != counts or search.searching_studies(workspace) != searching:
            st.rerun()

    if active:
        shell.live(follow_progress, 3)


def _study(name: str, tally: dict[str, int], is_active: bool, answer: str | None) -> None:
    total = sum(tally.values())
    others = "".join(f", {tally[status]:,} {status}" for status in ("failed", "cancelled") if tally[status])
    state = "done" if tally["done"] == total else f"{tally['done']:,} of {words.pluralise(total, 'run')} done{others}"
    line = '<p class="ec-working">Working out its answer …</p>' if answer is None else f"<p>{escape(answer)}</p>"
    st.html(f'<div class="ec-study"><b>{escape(name)}</b><small>{"running, " * is_active}{state}</small>{line}</div>')
    page = "compare" if tally["done"] and not is_active else "runs"
    actions.button("Open", name, lambda: ActionResult(page=page, chosen={"study": name}))


def _entry(workspace: Workspace, name: str) -> CacheEntry[str]:
    """A large study's verdicts take seconds, so its line is kept until the study changes."""
    return CacheEntry(workspace, str, "answer", str(workspace.root), studies.change_stamp(workspace, name))


def _answers(workspace: Workspace, entries: dict[str, CacheEntry[str]]) -> dict[str, str]:
    answers = {}
    for name, entry in entries.items():
        try:
            answers[name] = short_answer(sheet_of(Results.current(workspace, [name]).read(), None))
            entry.write(answers[name])
        except (EvalcoreError, OSError) as error:
            answers.setdefault(name, str(error))
    return answers
