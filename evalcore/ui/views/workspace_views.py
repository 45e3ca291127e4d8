"""The parts of the Workspace page."""

import io
from functools import partial

import pandas as pd
import streamlit as st

from evalcore.report import words
from evalcore.scheduler.doctor import checks
from evalcore.store import archive, housekeeping, queue, studies, trash
from evalcore.store.housekeeping import LEFTOVERS, UNUSED, DiskUsage
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, choices, dialogs, selection, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.dialogs import dialog
from evalcore.ui.launch import data_folder

_USAGE_SECONDS = 60


@st.cache_data(ttl=_USAGE_SECONDS, show_spinner=False)
def _usage(workspace: Workspace, *_state: object) -> DiskUsage:
    return housekeeping.disk_usage(workspace)


def _changed(message: str, **chosen: str | None) -> ActionResult:
    _usage.clear()
    return ActionResult(message, chosen=chosen)


def space(workspace: Workspace) -> DiskUsage:
    usage = _usage(workspace, trash.items(workspace), queue.count_runs(workspace, "done"))
    total = sum(usage.kinds.values())
    show.lead(
        f"This workspace takes {words.format_size(total)}, and its disk has {words.format_size(usage.free)} free."
    )
    with st.container(width=640, gap="xsmall"):
        for kind, size in sorted(usage.kinds.items(), key=lambda pair: -pair[1]):
            if size:
                show.progress(kind, size / total, words.format_size(size))

    def remove_leftovers() -> ActionResult:
        housekeeping.remove_leftovers(workspace)
        return _changed("Removed the leftovers.")

    with st.container(horizontal=True):
        none = not usage.kinds[LEFTOVERS]
        actions.button("Remove leftovers", (), remove_leftovers, icon=":material/mop:", disabled=none)
        remove_unused = _remove_unused(workspace, housekeeping.runs_in_no_study(workspace))
        dialogs.button("Remove runs in no study", remove_unused, disabled=not usage.kinds[UNUSED])
    show.notes("Downloaded models are in the hub's own cache, and are not counted.")
    return usage


@dialog("Remove runs in no study")
def _remove_unused(workspace: Workspace, run_ids: set[str]) -> None:
    show.lead(f"Remove {words.pluralise(len(run_ids), 'run')} for good?")
    show.notes("An edit took them out of their studies. A study that wants one later trains it again.")
    actions.button("Remove them", (), partial(_purge, workspace, [], run_ids), type="primary")


def _purge(workspace: Workspace, items: list[trash.TrashItem], run_ids: set[str]) -> ActionResult:
    return _changed(f"Removed {words.pluralise(housekeeping.purge(workspace, items, run_ids), 'run')}.")


def study_actions(workspace: Workspace, usage: DiskUsage) -> None:
    counts = studies.status_counts(workspace)
    items: dict[str, trash.TrashItem] = {}
    for item in trash.items(workspace):
        items.setdefault(item.name, item)
    if not items:
        show.notes("There is no study yet. Launch one, or import an archive.")
        return
    sizes = {name: usage.studies.get(name, (0, 0)) for name in counts}
    rows = [
        (name, tally["done"], sum(tally.values()), *(size / 1e6 for size in sizes[name]))
        for name, tally in counts.items()
    ]
    show.frame(pd.DataFrame(rows, columns=["Study", "Done", "Runs", "MB", "Of that, weights"]), decimals=1)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = choices.select_exact(
            "study", "Study or pre-training", list(items), studies.current_names(workspace), width=340
        )
        if name is None:
            show.alert(selection.why_missing(workspace, choices.chosen("study") or ""), "warning")
            return
        item = items[name]
        if name in counts:
            dialogs.button("Rename", _rename(workspace, item), icon=":material/edit:", key=f"rename{item.id}")
            content = partial(_packed, workspace, item.id)
            show.download("Archive", content, f"{words.file_stem(name)}.zip", "application/zip", key=item.id)
            heavy = housekeeping.runs_with_removable_weights(workspace, item.id) if sizes[name][1] else set()
            dialogs.button("Drop weights", _drop_weights(workspace, item, heavy), disabled=not sizes[name][1])
        delete = _delete(workspace, item, counts.get(name))
        dialogs.button("Delete", delete, icon=":material/delete:", key=f"{item.table}{item.id}")


@dialog("Rename a study")
def _rename(workspace: Workspace, item: trash.TrashItem) -> None:
    new_name = st.text_input("New name", item.name)

    def rename() -> ActionResult:
        _usage.clear()
        name = housekeeping.rename_study(workspace, item.id, new_name)
        return ActionResult("" if name == item.name else f"'{item.name}' is now '{name}'.")

    actions.button("Rename it", item, rename, type="primary")


@dialog("Drop weights")
def _drop_weights(workspace: Workspace, item: trash.TrashItem, run_ids: set[str]) -> None:
    show.lead(f"Drop the weights of {words.pluralise(len(run_ids), 'run')} of '{item.name}', for good?")
    show.notes("Scores, predictions and geometry stay, and so do weights that another study needs.")

    def drop() -> ActionResult:
        dropped = housekeeping.drop_weights(workspace, item.id, run_ids)
        return _changed(f"Dropped the weights of {words.pluralise(dropped, 'run')}.")

    actions.button("Drop them", item, drop, type="primary")


@dialog("Delete")
def _delete(workspace: Workspace, item: trash.TrashItem, tally: dict[str, int] | None) -> None:
    runs = f", with its {words.pluralise(sum(tally.values()), 'run')}" if tally else ""
    show.lead(f"Delete the {item.noun} '{item.name}'{runs}?")
    show.notes("Its unfinished runs are cancelled. You can undo the deletion until the next clean-up.")

    def delete() -> ActionResult:
        trash.move_to_trash(workspace, item)
        return _changed(f"Deleted '{item.name}'. Undo is below, under Deleted.", study=None, pretraining=None)

    actions.button("Delete it", item, delete, type="primary")


def deleted(workspace: Workspace) -> None:
    items = trash.items(workspace, deleted=True)
    if not items:
        return
    st.header("Deleted", anchor=False)
    for item in items:
        with st.container(horizontal=True, vertical_alignment="center"):
            actions.button("Undo", item, partial(_restore, workspace, item), icon=":material/undo:")
            show.lead(f"The {item.noun} '{item.name}'")
    dialogs.button("Clean up", _clean_up(workspace, items), icon=":material/delete_forever:")


def _restore(workspace: Workspace, item: trash.TrashItem) -> ActionResult:
    name = trash.restore(workspace, item)
    return _changed(f"Restored '{item.name}'{'' if name == item.name else f' as {name!r}'}.", study=name)


@dialog("Clean up")
def _clean_up(workspace: Workspace, items: list[trash.TrashItem]) -> None:
    show.lead(f"Remove {words.join_words(repr(item.name) for item in items)} for good?")
    show.notes("Their runs go too, except those that another study has.")
    actions.button("Remove for good", items, partial(_purge, workspace, items, set()), type="primary")


def _packed(workspace: Workspace, study: int) -> bytes:
    content = io.BytesIO()
    archive.write_archive(workspace, study, content)
    return content.getvalue()


def import_form(workspace: Workspace) -> None:
    with st.expander("Import an archive", icon=":material/unarchive:"):
        upload = st.file_uploader("An archive from any workspace", ["zip"])
        name = st.text_input("Import as", placeholder="The name that it had", width=340).strip()

        def unpack() -> ActionResult:
            assert upload is not None
            imported = archive.import_archive(workspace, upload, name or None)
            return _changed(f"Imported '{imported}'.", study=imported)

        actions.button("Import it", upload and upload.file_id, unpack, type="primary", disabled=not upload)


def health(workspace: Workspace) -> None:
    def repair() -> ActionResult:
        return _changed(f"Found {words.pluralise(checks.repair_runs(workspace), 'damaged run')}.")

    with st.container(horizontal=True):
        check = st.button("Check devices, hub, data and runs", icon=":material/stethoscope:")
        actions.button("Train damaged runs again", (), repair, icon=":material/healing:")
    if check:
        with st.spinner("Checking …"):
            for finding in checks.run_checks(workspace, data_folder.remembered(workspace)):
                show.alert(f"{finding.topic}: {finding.text}", "info" if finding.level == "ok" else finding.level)
