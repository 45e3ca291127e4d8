"""The Export page's view for taking a model away."""

import io
import shlex
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import streamlit as st

from evalcore.report import model_export, words
from evalcore.results.protocol_results import ProtocolResults
from evalcore.store import queue
from evalcore.ui import actions, choices, shell, show


def _zipped(chosen: model_export.ModelExport) -> bytes:
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        chosen.write(folder := Path(scratch, "model"))
        for path in folder.iterdir():
            archive.write(path, path.name)
    return content.getvalue()


def model(protocol_results: ProtocolResults) -> None:
    scored = {score.run for score in protocol_results.scores}
    runs = [
        run
        for run in protocol_results.runs
        if run.run in scored and run.settings.trains and not run.run_type.is_imported
    ]
    if not runs:
        show.notes("No run here has trained a model.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        recipe = choices.select_one("model", "Recipe", list(dict.fromkeys(run.recipe for run in runs)), width=320)
        runs = [run for run in runs if run.recipe == recipe]
        task = choices.select_one(
            "task", "Task", {run.task: protocol_results.results.tasks[run.task].title for run in runs}, width=220
        )
        seeds = {str(run.seed): str(run.seed) for run in runs if run.task == task}
        seed = choices.select_one(
            "seed", "Seed", {"median": "The median"} | (seeds if len(seeds) > 1 else {}), width=160
        )
        chosen = model_export.choose_run(protocol_results, recipe, task, None if seed == "median" else int(seed))
        is_active = (state := chosen.state()) is not None and state.is_active
        if chosen.is_ready:
            show.download("Model", partial(_zipped, chosen), f"{words.file_stem(recipe)}.zip", "application/zip", True)
        elif is_active:
            actions.button(
                "Cancel",
                chosen.weights_job_id,
                partial(queue.cancel_standalone, chosen.workspace, chosen.weights_job_id),
            )
        else:
            actions.button("Train it again for its weights", chosen.weights_job_id, chosen.train_again, type="primary")
    if chosen.is_ready:
        show.alert(
            " ".join(["The folder has a model card.", *chosen.sentences()]),
            "warning" if chosen.differing()[0] else "info",
        )
    elif is_active:
        shell.live(partial(_progress, chosen), 1)
    elif state and state.error:
        show.alert(f"Training it again has failed. {state.error}")
    else:
        show.notes(f"Its weights were not kept. The run took {words.format_duration(chosen.run.final_result.seconds)}.")
    command = ["evalcore", "export-model", chosen.run.study, "--recipe", chosen.run.cell.recipe, "--task", task]
    st.code(shlex.join([*command, "--seed", str(chosen.run.seed), "--output", "model"]), "sh", wrap_lines=True)


def _progress(chosen: model_export.ModelExport) -> None:
    if (state := chosen.state()) is None or not state.is_active:
        st.rerun()
    show.progress(state.phase or "waiting", state.fraction, f"{state.fraction:.0%}")
