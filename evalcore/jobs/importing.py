"""Predictions and scores made elsewhere, as finished runs."""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.disk import publish_folder, scratch_name
from evalcore.errors import EvalcoreError
from evalcore.paths import allowed, expanded
from evalcore.spec.protocol import PROTOCOLS
from evalcore.spec.run import RESULT_FILE, RunResult, SplitResult
from evalcore.spec.study import IMPORTED, SCORES, Study
from evalcore.spec.sweep import Cell
from evalcore.store import queue
from evalcore.store.pins import Pins
from evalcore.store.studies import Member
from evalcore.store.workspace import Workspace
from evalcore.tasks.dataset import READER_VERSION, Dataset, fingerprint
from evalcore.tasks.predictions_file import read_predictions, split_by_length
from evalcore.tasks.scores_file import ScoredRun, Wanted, read_scores
from evalcore.training.rows import sample, subset_note
from evalcore.training.scoring import split_results


@dataclass(frozen=True)
class Imported:
    id: str
    result: RunResult
    predictions: pd.DataFrame | None


class Importer:
    """Finds the runs of a study's imported cells. Those that the `known` pins have are not read again."""

    def __init__(self, study: Study, known: Pins, found: Pins) -> None:
        self._study, self._known, self._found = study, known, found
        self.runs: list[Imported] = []
        """Newly read."""
        self.notes: list[str] = []
        self._having_runs: set[str] = set()
        self._lacking: list[Cell] = []
        self._sharing: dict[tuple[str, str, frozenset[str]], list[str]] = {}
        self._scores = cache(self._read_scores)

    def members(self, cell: Cell) -> list[Member]:
        run_ids = self._score_runs(cell) if cell.model.startswith(SCORES) else self._prediction_runs(cell)
        if run_ids:
            self._having_runs.add(cell.recipe)
        else:
            self._lacking.append(cell)
        return [Member(cell.recipe, cell.sweep, cell.point, cell.model, cell.task, *run) for run in run_ids.items()]

    def check_all_found(self) -> None:
        for (model, _, run_ids), recipes in self._sharing.items():
            if run_ids and len(recipes) > 1:
                raise EvalcoreError(
                    f"'{recipes[0]}' and '{recipes[1]}' would get the same runs of {model.removeprefix(SCORES)}. Give "
                    "it a column `recipe` with their names."
                )
        if lacking := [cell for cell in self._lacking if cell.recipe not in self._having_runs]:
            cell = lacking[0]
            example = path_of(cell, cell.seeds[0], self._found.data[cell.task].task.main_split)
            raise EvalcoreError(f"'{cell.recipe}' has no file of predictions. Looked for {example}, among others.")

    def _prediction_runs(self, cell: Cell) -> dict[int, str]:
        """The run of each seed that has a file. A seed without one shows as missing in the table."""
        if "{task}" not in cell.model and len(self._study.tasks) - len(self._study.score_tasks) > 1:
            raise EvalcoreError(
                f"The predictions of '{cell.recipe}' need {{task}} in their path: one file is one task."
            )
        run_ids, data = {}, self._found.data[cell.task]
        for seed in cell.seeds:
            key = json.dumps([cell.model, cell.task, seed, cell.training.max_eval_rows])
            if key in self._known.imported:
                run_ids[seed] = self._found.imported[key] = self._known.imported[key]
            elif run := read_run(cell, seed, data):
                run_ids[seed] = self._found.imported[key] = run.id
                self.runs.append(run)
                if data.task.main_split not in run.result.splits:
                    self.notes.append(f"'{cell.recipe}' has only test predictions for {data.task.title}.")
        return run_ids

    def _score_runs(self, cell: Cell) -> dict[int, str]:
        """Every run that its file has, whatever the study's seeds."""
        about = [cell.sweep, list(self._study.score_columns.get(cell.task, ()))]
        known = [(json.loads(key), run) for key, run in self._known.imported.items()]
        of_recipe = [(key, run) for key, run in known if (key[0], key[3:4]) == (cell.model, about[:1])]
        run_ids = {key[2]: run for key, run in of_recipe if key[1] == cell.task and key[3:] == about}
        if not run_ids:
            runs = []
            # A file that is gone leaves the other tasks of a stored study as empty as they were.
            with suppress(*[EvalcoreError] if of_recipe else []):
                runs = [scored for scored in self._scores(cell.model, cell.sweep) if scored.task == cell.task]
            if runs[1:] and any(recipe.deterministic for recipe in self._study.recipes if recipe.name == cell.sweep):
                raise EvalcoreError(f"'{cell.recipe}' is deterministic, and has {len(runs)} runs on {cell.task}.")
            for scored in runs:
                self.runs.append(_score_run(scored))
                run_ids[scored.seed] = self.runs[-1].id
            if not any(scored.is_named for scored in runs):
                self._sharing.setdefault((cell.model, cell.task, frozenset(run_ids.values())), []).append(cell.recipe)
        self._found.imported |= {
            json.dumps([cell.model, cell.task, seed, *about]): run for seed, run in run_ids.items()
        }
        return run_ids

    def _read_scores(self, model: str, recipe: str) -> list[ScoredRun]:
        study, tasks = self._study, self._found.tasks
        wanted = [
            Wanted(tasks[name], PROTOCOLS[study.protocol].metrics(tasks[name])[0], study.score_columns.get(name, ()))
            for name in study.tasks
        ]
        runs, notes = read_scores(model.removeprefix(SCORES), recipe, wanted)
        self.notes += notes
        return runs


def _score_run(scored: ScoredRun) -> Imported:
    splits = {
        split: SplitResult(metrics=metrics, collapsed=False, rows=0, fingerprint="")
        for split, metrics in scored.scores.items()
    }
    provenance = {"files": [scored.file], "seed_is_known": scored.seed_is_known}
    picked_on = "validation" if scored.is_best_epoch else None
    result = _result(splits, provenance).model_copy(update={"scores_only": True, "epoch_picked_on": picked_on})
    decisive = ["scores", scored.task, scored.scores, scored.seed, scored.seed_is_known]
    return Imported(_id([*decisive, "best epoch"] if picked_on else decisive), result, None)


def _result(splits: dict[str, SplitResult], provenance: dict[str, Any]) -> RunResult:
    provenance = provenance | {"reader_version": READER_VERSION}
    return RunResult(splits=splits, trained=True, imported=True, epoch=0, geometry={}, seconds=0, provenance=provenance)


def _id(decisive: list[object]) -> str:
    return hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:20]


def path_of(cell: Cell, seed: int, split: str) -> Path:
    pattern = cell.model.removeprefix(IMPORTED)
    for name, value in {"task": cell.task, "seed": seed, "split": split}.items():
        pattern = pattern.replace(f"{{{name}}}", str(value))
    return allowed(expanded(pattern))


def read_run(cell: Cell, seed: int, data: Dataset) -> Imported | None:
    """None if this seed has no file. The study's row limit applies, so that it pairs with the runs trained here."""
    task, frames = data.task, []
    paths = {split: path for split in data.rows if split != "train" and (path := path_of(cell, seed, split)).is_file()}
    if paths and "{split}" not in cell.model:
        paths = {split_by_length(paths[task.main_split], data): paths[task.main_split]}
    if not paths.keys() & {task.main_split, "test"}:
        return None
    splits: dict[str, SplitResult] = {}
    for split, path in paths.items():
        whole = data.read(split)
        rows = sample(whole, cell.training.max_eval_rows)
        others = data.others.read(split) if split in data.other_columns else None
        predictions = read_predictions(path, task, whole, others).loc[rows.index]
        subset = subset_note(data, cell.training, split, len(rows))
        splits |= split_results(task, split, predictions, fingerprint(rows), subset)
        frames.append(predictions.assign(split=split))
    provenance = {"files": list(map(str, paths.values())), "data": data.source, "fingerprint": data.fingerprint}
    predictions = pd.concat(frames, ignore_index=True)
    decisive = [data.fingerprint, task.name, task.kind, task.metrics[0], fingerprint(predictions), seed]
    if task.by_characters:
        decisive.append("by_characters")
    if task.positive == 0:
        decisive.append("positive")
    return Imported(_id(decisive), _result(splits, provenance), predictions)


def store_run(workspace: Workspace, run: Imported) -> None:
    if not (folder := workspace.run_folder(run.id, has_weights=False)).exists():
        scratch = scratch_name(folder)
        scratch.mkdir(parents=True)
        try:
            if run.predictions is not None:
                run.predictions.to_parquet(scratch / "predictions.parquet", index=False, write_page_checksum=True)
            (scratch / RESULT_FILE).write_text(run.result.model_dump_json(indent=1), encoding="utf-8")
            publish_folder(scratch, folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    queue.record_imported(workspace, run.id, run.result.model_dump(mode="json"))
