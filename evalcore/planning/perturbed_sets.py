"""Make the sets of `evaluate_on` that are a task's own scored rows, with edits."""

import inspect
import random
from collections.abc import Callable

import numpy as np
import pandas as pd

from evalcore.config.evaluation_sets import EvaluationSet
from evalcore.config.protocol import Protocol
from evalcore.data import sources
from evalcore.data.dataset import RESULTS_VERSION, Dataset, store_dataset
from evalcore.data.kind import kind_of
from evalcore.data.perturbations import DESCRIPTIONS, PERTURBATIONS, perturbed_rows
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note
from evalcore.planning.user_code import copied_code
from evalcore.plugins.loading import describe_with_location, load_user_code
from evalcore.runs.code import CopiedCode
from evalcore.store.workspace import Workspace
from evalcore.system.processes import in_subprocess


def make_perturbed_set(
    workspace: Workspace, name: str, settings: EvaluationSet, data: Dataset, rules: Protocol, is_imported: bool
) -> Dataset:
    """Edit the rows of the split that is reported, and store them. A user's function runs only here."""
    task = data.task
    split = "test" if "test" in data.rows and rules.reports_test(task) else task.main_split
    try:
        if not data.rows:
            raise EvalcoreError("its task has only imported scores.")
        if settings.runs_code and is_imported:
            raise EvalcoreError("its function was named by an archive, which may not choose what runs here.")
        rows = data.read(split)
        edited, how = _edited(workspace, settings, data, split)
        texts = edited.filter(["text", "text2"])
        is_changed = (texts != rows[texts.columns]).any(axis=1)
        if not is_changed.any():
            raise EvalcoreError(f"none of its {len(rows):,} rows would change.")
    except EvalcoreError as error:
        raise EvalcoreError(Message("Cannot score {} on '{}': {}", task.title, name, error)) from error

    note = Note.of("perturbed", name=name, split=split, task=task.title, how=how, part=is_changed.mean())
    about: dict[str, object] = {
        "title": name,
        "rows": {name: task.rows.get(split, len(rows))},
        "notes": (note,),
        "parts": (),
    }
    about |= {"parts": (), "edited_split": split, "folds": task.folds if split == "validation" else 0}
    stored = store_dataset(task.model_copy(update=about), {name: edited}, f"{task.title}, {how}", data.root)
    others = {name: data.others.read(split)} if split in data.other_columns else {}
    return sources.with_others(stored.model_copy(update={"reader_version": RESULTS_VERSION}), others)


def _edited(workspace: Workspace, settings: EvaluationSet, data: Dataset, split: str) -> tuple[pd.DataFrame, str]:
    """Return the edited rows, and how they were edited."""
    assert settings.perturb is not None
    if settings.runs_code:
        code = copied_code(workspace, "its function", settings.perturb, None)
        return in_subprocess(_edit_with_function)(code, data, split), f"edited by {code.name}"
    name = str(settings.perturb)
    return perturbed_rows(data.read(split), kind_of(data.task), PERTURBATIONS[name]), DESCRIPTIONS[name]


def _edit_with_function(code: CopiedCode, data: Dataset, split: str) -> pd.DataFrame:
    function: Callable[..., object] = load_user_code(code, data.root)
    takes_random = "random" in inspect.signature(function).parameters

    def edit(text: str, seeded: random.Random) -> str:
        seed = int(seeded.random() * 2**32)
        random.seed(seed)
        np.random.seed(seed)
        edited = function(text, random=seeded) if takes_random else function(text)
        if not isinstance(edited, str):
            raise EvalcoreError(f"{code.name} must return a text, and not {repr(edited)[:60]}.")
        return edited

    try:
        return perturbed_rows(data.read(split), kind_of(data.task), edit)
    except (Exception, SystemExit) as error:
        raise EvalcoreError(describe_with_location(error)) from error
