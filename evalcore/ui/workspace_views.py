"""The parts of the Workspace page."""

import io
from collections.abc import Callable

import pandas as pd
import streamlit as st

from evalcore.errors import EvalcoreError
from evalcore.jobs import doctor
from evalcore.jobs.plan import data_folder
from evalcore.report import words
from evalcore.store import archive, housekeeping, pretrainings, queue, studies
from evalcore.store.housekeeping import LEFTOVERS, UNUSED, Usage
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, show

_USAGE_SECONDS = 60


@st.cache_data(ttl=_USAGE_SECONDS, show_spinner="Measuring …")
def _usage(workspace: Workspace, *_state: object) -> Usage:
    return housekeeping.usage(workspace)


def _do(action: Callable[[], str]) -> None:
    """Runs it, and shows what it says on the page as it is afterwards."""
    try:
        st.session_state["outcome"] = action()
    except EvalcoreError as error:
        show.alert(str(error))
    else:
        _usage.clear()
        st.rerun()


def space(workspace: Workspace) -> Usage:
    usage = _usage(workspace, studies.names(workspace), queue.count(workspace, "done"))
    total = sum(usage.kinds.values())
    show.lead(f"This workspace takes {words.size(total)}, and its disk has {words.size(usage.free)} free.")
    with st.container():  # also when empty, or what is open below would move and close
        if outcome := st.session_state.pop("outcome", ""):
            show.alert(outcome, "info")
    with st.container(width=640, gap="xsmall"):
        for kind, size in sorted(usage.kinds.items(), key=lambda pair: -pair[1]):
            if size:
                show.progress(kind, size / total, words.size(size))
    with st.container(horizontal=True):
        leftovers = st.button("Remove leftovers", icon=":material/mop:", disabled=not usage.kinds[LEFTOVERS])
        with st.popover("Remove runs in no study", disabled=not usage.kinds[UNUSED]):
            st.write("An edit took them out of their studies. A study that wants one later trains it again.")
            unused = st.button("Remove them", type="primary")
    if leftovers or unused:
        housekeeping.clean(workspace, unused_runs=unused)
        _do(lambda: "Removed.")
    show.notes(f"It is in {workspace.root}. Downloaded models are in the hub's own cache, and are not counted.")
    return usage


def study_actions(workspace: Workspace, usage: Usage) -> None:
    counts = studies.counts(workspace)
    names = list(dict.fromkeys([*counts, *pretrainings.every(workspace)]))
    if not names:
        show.notes("There is no study yet. Launch one, or import an archive.")
        return
    sizes = {name: usage.studies.get(name, (0, 0)) for name in counts}
    rows = [
        (name, own["done"], sum(own.values()), *(size / 1e6 for size in sizes[name])) for name, own in counts.items()
    ]
    show.frame(pd.DataFrame(rows, columns=["Study", "Done", "Runs", "MB", "Of that, weights"]), decimals=1)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = choices.one("study", "Study or pre-training", names, width=340)
        if name in counts:
            with st.popover("Rename", icon=":material/edit:"):
                new_name = st.text_input("New name", name, width=320)
                if st.button("Rename it", type="primary"):
                    _do(lambda: _rename(workspace, name, new_name))
            show.download(
                "Archive", lambda: _packed(workspace, name), f"{words.file_stem(name)}.zip", "application/zip"
            )
            with st.popover("Drop weights", disabled=not sizes[name][1]):
                st.write("Scores, predictions and geometry stay, and so do weights that another study needs.")
                if st.button("Drop them", type="primary"):
                    _do(
                        lambda: (
                            f"Dropped the weights of {words.count(housekeeping.drop_weights(workspace, name), 'run')}."
                        )
                    )
        with st.popover("Delete", icon=":material/delete:"):
            st.write("Its runs go for good, except those that another study has too.")
            if st.button("Delete it", type="primary"):
                _do(lambda: f"Deleted '{name}', with {words.count(housekeeping.delete(workspace, name), 'run')}.")


def _rename(workspace: Workspace, name: str, new_name: str) -> str:
    choices.choose("study", new_name := housekeeping.rename(workspace, name, new_name))
    return f"'{name}' is now '{new_name}'."


def _packed(workspace: Workspace, name: str) -> bytes:
    archive.pack(workspace, name, content := io.BytesIO())
    return content.getvalue()


def import_form(workspace: Workspace) -> None:
    with st.expander("Import an archive", icon=":material/unarchive:"):
        upload = st.file_uploader("An archive from any workspace", ["zip"])
        name = st.text_input("Import as", placeholder="The name that it had", width=340).strip()
        if st.button("Import it", type="primary", disabled=not upload) and upload:
            _do(lambda: f"Imported '{archive.unpack(workspace, upload, name or None)}'.")


def health(workspace: Workspace) -> None:
    with st.container(horizontal=True):
        check = st.button("Check devices, hub, data and runs", icon=":material/stethoscope:")
        repair = st.button("Train damaged runs again", icon=":material/healing:")
    if repair:
        with st.spinner("Reading every run …"):
            _do(lambda: f"Found {words.count(doctor.repair(workspace), 'damaged run')}.")
    if check:
        with st.spinner("Checking …"):
            for finding in doctor.examine(workspace, data_folder(None)):
                show.alert(f"{finding.topic}: {finding.text}", "info" if finding.level == "ok" else finding.level)
