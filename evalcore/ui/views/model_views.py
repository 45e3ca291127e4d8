"""The Export page's view for taking a model away."""

import io
import shlex
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.report import model_export, words
from evalcore.results.protocol_results import ProtocolResults
from evalcore.store import queue
from evalcore.ui import actions, choices, shell, show


def _zipped(chosen: model_export.ModelExport, as_adapter: bool) -> bytes:
    content = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(content, "w") as archive:
        folder = Path(scratch, "model")
        chosen.write(folder, as_adapter)
        for path in folder.iterdir():
            archive.write(path, path.name)
    return content.getvalue()


def model(protocol_results: ProtocolResults, row: DeltaGenerator) -> None:
    scored = {score.run for score in protocol_results.scores}
    runs = [run for run in protocol_results.runs if run.run in scored and run.run_type.makes_a_model]
    if not runs:
        shell.end("No run here has trained a model.")
    with row:
        recipe = choices.select_one("model", "Recipe", list(dict.fromkeys(run.recipe for run in runs)), width=320)
        runs = [run for run in runs if run.recipe == recipe]
        task = choices.select_one(
            "task", "Task", {run.task: protocol_results.results.tasks[run.task].title for run in runs}, width=220
        )
        seeds = {str(run.seed): str(run.seed) for run in runs if run.task == task}
        seed = choices.select_one(
            "seed", "Seed", {"median": "The median"} | (seeds if len(seeds) > 1 else {}), width=160
        )
        about = "Train the recipe once more, also on the rows that were scored. That model has no score of its own."
        all_rows = not runs[0].settings.shots and choices.toggle("all_rows", "On all rows", help=about)
        chosen = model_export.choose_run(
            protocol_results, recipe, task, None if seed == "median" else int(seed), all_rows
        )
        state = chosen.state()
        is_active = state is not None and state.is_active
        about = "The adapter and the head for peft, which take a few MB, in place of the whole model."
        has_adapter = chosen.is_ready and chosen.has_adapter
        as_adapter = has_adapter and choices.toggle("adapter", "Only the adapter", help=about)
        if chosen.is_ready:
            parts = [
                words.file_stem(recipe),
                words.file_stem(task),
                "all-rows" if all_rows else f"seed-{chosen.run.seed}",
            ]
            name = "-".join([*parts, "adapter"] if as_adapter else parts)
            show.download("Download", partial(_zipped, chosen, as_adapter), f"{name}.zip", "application/zip", True)
        elif is_active:
            actions.button(
                "Cancel",
                chosen.weights_job_id,
                partial(queue.cancel_standalone, chosen.workspace, chosen.weights_job_id),
            )
        else:
            label = "Train it on all rows" if all_rows else "Train it again for its weights"
            actions.button(label, chosen.weights_job_id, chosen.train_again, type="primary")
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
        why = "" if all_rows else "Its weights were not kept. "
        show.notes(f"{why}The run took {words.format_duration(chosen.run.final_result.seconds)}.")
    command = ["evalcore", "export-model", chosen.run.study, "--recipe", chosen.run.cell.recipe, "--task", task]
    command += ["--all-rows"] if all_rows else []
    command += ["--adapter"] if as_adapter else []
    st.code(shlex.join([*command, "--seed", str(chosen.run.seed), "--output", "model"]), "sh", wrap_lines=True)


def _progress(chosen: model_export.ModelExport) -> None:
    state = chosen.state()
    if state is None or not state.is_active:
        st.rerun()
    show.progress(state.phase or "waiting", state.fraction, f"{state.fraction:.0%}")
