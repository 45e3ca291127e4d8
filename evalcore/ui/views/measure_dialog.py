"""The dialog that measures one model's geometry, on a built-in task's texts or on the user's own."""

from pathlib import Path

import numpy as np
import pandas as pd
import streamlit as st

from evalcore.config.study import geometry_study
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.readers.files import read_table
from evalcore.data.readers.text import read_text
from evalcore.data.readers.values import read_strings
from evalcore.data.user.columns import KNOWN_NAMES
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import make_plan
from evalcore.scheduler.launching import launch_with_free_name
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.system.paths import require_allowed
from evalcore.ui import actions
from evalcore.ui.actions import ActionResult
from evalcore.ui.dialogs import dialog
from evalcore.ui.launch import data_folder, uploads
from evalcore.ui.launch.settings_form import known_models

_FEWEST_TEXTS = 4


@dialog("Measure a model, with no training")
def measure_a_model(workspace: Workspace) -> None:
    model = st.selectbox(
        "Model", known_models(workspace), accept_new_options=True, help="Pick one, or type any hub id or folder."
    )
    file = uploads.file_field(workspace, "Your own texts", "A table, or a .txt file with one text on each line")
    texts = _ask_for_texts(Path(file)) if file else []
    task = st.selectbox(
        "Or the texts of",
        list(CATALOGUE)[::-1],
        format_func=lambda name: CATALOGUE[name].task.title,
        disabled=bool(file),
    )
    folder = None if file else data_folder.ask_if_needed(workspace, [task])

    def measure() -> ActionResult:
        study = geometry_study(model, task)
        if file:
            study = geometry_study(model, f"texts of {Path(file).name[:30]}", _as_data(workspace, texts))
        plan = make_plan(workspace, study, ResolvedInputs(data_dir=folder))
        # The other views need scores or training.
        return ActionResult(chosen={"study": launch_with_free_name(workspace, plan), "view": "layers"})

    actions.button("Measure", (), measure, type="primary")


def _ask_for_texts(path: Path) -> list[str]:
    if require_allowed(path).suffix.lower() == ".txt":
        texts = read_text(path).splitlines()
    else:
        table = read_table(path, KNOWN_NAMES)
        longest_first = sorted(table.columns, key=lambda name: -sum(len(str(cell)) for cell in table.columns[name]))
        texts = read_strings(table, st.selectbox("The column with the texts", longest_first))
    texts = [text for text in texts if text.strip()]
    if len(texts) < _FEWEST_TEXTS:
        raise EvalcoreError(f"{path.name} has {len(texts)} texts, and a measure takes at least {_FEWEST_TEXTS}.")
    return texts


def _as_data(workspace: Workspace, texts: list[str]) -> DatasetConfig:
    """A task needs labels. These say which half a text is in by its length, and only colour the projection."""
    rows = pd.DataFrame({"text": texts})
    is_longer = rows["text"].str.len().rank(method="first") > len(rows) / 2
    rows["label"] = np.where(is_longer, "longer", "shorter")
    file = uploads.store_upload(workspace, "texts.parquet", rows.to_parquet(index=False))
    return DatasetConfig(train=file, validation=file, text="text", label="label")
