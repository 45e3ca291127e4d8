"""Let a study use the rows, code and files that a stored study holds. That is how an imported study runs here."""

import json
import re
from collections.abc import Iterable
from typing import Any

from evalcore.config.references import ExtractedSource
from evalcore.config.study import Recipe, Study
from evalcore.config.training import TRAINING_FILES
from evalcore.data.dataset import Dataset
from evalcore.data.user.config import HUB
from evalcore.errors import EvalcoreError, Message
from evalcore.runs.code import replace_paths
from evalcore.store.resolved_inputs import ResolvedInputs, load_stored_study, own_rows_key
from evalcore.store.workspace import Workspace


def without_foreign_paths(study: Study, resolved: ResolvedInputs) -> Study:
    """Return an imported study with plain file names, which stand for the copies that it holds."""
    short = _short_names(resolved.files)
    of_recipes = _short_training_files(resolved)

    def code(reference: str | ExtractedSource) -> str | ExtractedSource:
        return _file_name(reference) if isinstance(reference, str) else reference

    def settings(layer: dict[str, Any]) -> dict[str, Any]:
        files = replace_paths({name: layer[name] for name in TRAINING_FILES if name in layer}, of_recipes)
        return layer | files | {name: replace_paths(layer[name], short) for name in study.methods if layer.get(name)}

    def layers(owner: Study | Recipe) -> dict[str, Any]:
        per_task = {task: settings(layer) for task, layer in owner.per_task.items()}
        return {"training": settings(owner.training), "tune": settings(owner.tune), "per_task": per_task}

    return study.changed(
        inputs_from=study.name,
        data={
            task: source.changed(**{split: _file_name(file) for split, file in source.files.items()})
            for task, source in study.data.items()
        },
        evaluate_on={
            task: {name: one.with_paths(_file_name, code) for name, one in sets.items()}
            for task, sets in study.evaluate_on.items()
        },
        methods={name: code(reference) for name, reference in study.methods.items()},
        metrics={name: one.model_dump() | {"function": code(one.function)} for name, one in study.metrics.items()},
        recipes=[recipe.model_dump() | layers(recipe) for recipe in study.recipes],
        **layers(study),
    )


def _file_name(path: str) -> str:
    return path if path.startswith(HUB) else re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def _short_names(paths: Iterable[str]) -> dict[str, str]:
    """Map each path to its file's name, unless two paths share that."""
    names = {path: _file_name(path) for path in paths}
    return {path: name for path, name in names.items() if list(names.values()).count(name) == 1}


def _short_training_files(resolved: ResolvedInputs) -> dict[str, str]:
    return _short_names(file for key in resolved.own_rows for file in json.loads(key)[1:] if file)


def with_stored_inputs(workspace: Workspace, study: Study, resolved: ResolvedInputs) -> ResolvedInputs:
    """Add the copies of every input that the study names just as its `inputs_from` does."""
    if resolved.is_imported:  # It is stored itself, and has them already.
        return resolved
    try:
        former, stored = load_stored_study(workspace, study.inputs_from or "")
    except EvalcoreError as error:
        raise EvalcoreError(Message("{inputs_from}: {} Import its archive first.", error)) from error
    former = without_foreign_paths(former, stored)
    short = _short_names(stored.files)
    tasks = [task for task in stored.data if study.data.get(task) == former.data.get(task)]
    methods = [name for name, reference in former.methods.items() if study.methods.get(name) == reference]
    metrics = [name for name, metric in former.metrics.items() if study.metrics.get(name) == metric]
    of_recipes = _short_training_files(stored)
    own_rows = {}
    for key, data in stored.own_rows_of(tasks).items():
        task, *files = json.loads(key)
        own_rows[own_rows_key(task, *(of_recipes.get(file, file) for file in files))] = data
    copies = {
        "own_rows": own_rows,
        "data": {task: stored.data[task] for task in tasks},
        "test_sets": {task: data for task, data in stored.test_sets.items() if task in tasks},
        "evaluation_sets": unchanged_evaluation_sets(study, former, stored, tasks),
        "imported": {key: run for key, run in stored.imported.items() if json.loads(key)[1] in tasks},
        "methods": {name: stored.methods[name] for name in methods},
        "metrics": {name: stored.metrics[name] for name in metrics},
        "files": {short.get(path, path): file for path, file in stored.files.items()},
    }
    return resolved.model_copy(update=copies)


def unchanged_evaluation_sets(
    study: Study, former: Study, stored: ResolvedInputs, tasks: Iterable[str]
) -> dict[str, dict[str, Dataset]]:
    """Return the stored sets of these tasks that the study defines just as the former one did."""
    return {
        task: {
            name: data
            for name, data in stored.evaluation_sets.get(task, {}).items()
            if study.evaluate_on.get(task, {}).get(name) == former.evaluate_on[task][name]
        }
        for task in tasks
    }
