"""Ask whether the code that came in an archive may run."""

import streamlit as st

from evalcore.report.words import join_words
from evalcore.scheduler.editing import trust_study
from evalcore.store.resolved_inputs import parse_record
from evalcore.store.studies import StudyRecord
from evalcore.store.trust import untrusted_files
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, dialogs, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.server import access


def offer_to_trust(workspace: Workspace, seen: StudyRecord) -> None:
    codes = (code for part in ("methods", "metrics") for code in seen.resolved.get(part, {}).values())
    names = [code["name"] for code in codes if not code.get("trusted")]
    if not names:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        show.alert(
            f"The code of {join_words(names)} came in an archive. To train with it here, first trust it.", "info"
        )
        dialogs.button("Read the code", _read_code(workspace, seen), icon=":material/code:")


@dialogs.dialog("Code from an archive", width="large")
def _read_code(workspace: Workspace, seen: StudyRecord) -> None:
    for title, text in untrusted_files(workspace, parse_record(workspace, seen)[1]).items():
        show.notes(title)
        st.code(text, "python", wrap_lines=True)
    if access.is_shared():  # Any visitor can upload an archive, and must not run code that way.
        show.alert("This dashboard is shared, so only its owner can trust code, with evalcore trust.", "warning")
        return
    show.lead("This code will run on this machine, with your rights.")

    def trust() -> ActionResult:
        trust_study(workspace, seen)
        return ActionResult("Its code may now run.")

    actions.button("Trust it", (seen.id, seen.launched), trust, type="primary")
