"""Import predictions and scores from other tools as finished runs."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from evalcore.config.model_names import SCORES
from evalcore.config.protocol import PROTOCOLS
from evalcore.config.study import Study
from evalcore.config.sweep import Cell
from evalcore.data.imported.scores_file import ScoredRun, WantedTask, read_scores
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError
from evalcore.notes import Note
from evalcore.planning.imported_runs import (
    ImportedRun,
    files_by_seed,
    has_wildcard,
    import_predictions,
    import_scores,
    predictions_path,
)
from evalcore.runs.scoring import write_result
from evalcore.store import queue
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.studies import Member
from evalcore.store.workspace import Workspace
from evalcore.system.disk import atomic_folder


class Importer:
    """Finds the runs of a study's imported cells. Runs that are already in `known` are not read again."""

    def __init__(self, study: Study, known: ResolvedInputs, found: ResolvedInputs) -> None:
        self._study = study
        self._known = known
        self._found = found
        self.runs: list[ImportedRun] = []
        """The runs that were newly read."""
        self.notes: list[Note] = []
        self._having_runs: set[str] = set()
        self._lacking: list[Cell] = []
        self._sharing: dict[tuple[str, str, frozenset[str]], list[str]] = {}
        self._scores = cache(self._read_scores)

    def members(self, cell: Cell) -> list[Member]:
        run_ids = self._prediction_runs(cell) if cell.run_type.has_predictions else self._score_runs(cell)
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
        lacking = [cell for cell in self._lacking if cell.recipe not in self._having_runs]
        if lacking:
            cell = lacking[0]
            example = predictions_path(cell, cell.seeds[0], self._found.data[cell.task].task.main_split)
            raise EvalcoreError(f"'{cell.recipe}' has no file of predictions. Looked for {example}, among others.")

    def _prediction_runs(self, cell: Cell) -> dict[int, str]:
        """Return the run of each seed that has a file. A seed without one shows as missing in the table."""
        if "{task}" not in cell.model and len(self._study.tasks) - len(self._study.score_tasks) > 1:
            raise EvalcoreError(
                f"The predictions of '{cell.recipe}' need {{task}} in their path: one file is one task."
            )
        data = self._found.data[cell.task]
        sets = self._found.evaluation_sets.get(cell.task, {})
        about = [cell.training.max_eval_rows, *sets]
        stored = [(json.loads(key), run) for key, run in self._known.imported.items()]
        run_ids = {key[2]: run for key, run in stored if key[:2] == [cell.model, cell.task] and key[3:] == about}
        if not has_wildcard(cell.model):
            run_ids = {seed: run_ids[seed] for seed in cell.seeds if seed in run_ids}
        if not (run_ids and has_wildcard(cell.model)):
            splits = [split for split in (*data.rows, *sets) if split != "train"]
            for seed, paths in files_by_seed(cell, splits).items():
                run = None if seed in run_ids else import_predictions(cell, seed, paths, data, sets)
                if run:
                    run_ids[seed] = run.id
                    self.runs.append(run)
                    self.notes += _notes_on(run, cell.recipe, data.task)
        self._require_one_run_if_deterministic(cell, len(run_ids))
        seeds = sorted(run_ids) if has_wildcard(cell.model) else [seed for seed in cell.seeds if seed in run_ids]
        self._found.imported |= {json.dumps([cell.model, cell.task, seed, *about]): run_ids[seed] for seed in seeds}
        return {seed: run_ids[seed] for seed in seeds}

    def _require_one_run_if_deterministic(self, cell: Cell, runs: int) -> None:
        if runs > 1 and any(recipe.deterministic for recipe in self._study.recipes if recipe.name == cell.sweep):
            raise EvalcoreError(f"'{cell.recipe}' is deterministic, and has {runs} runs on {cell.task}.")

    def _score_runs(self, cell: Cell) -> dict[int, str]:
        """Return every run that the file has, whatever the study's seeds are."""
        about = [cell.sweep, list(self._study.score_columns.get(cell.task, ()))]
        known = [(json.loads(key), run) for key, run in self._known.imported.items()]
        of_recipe = [(key, run) for key, run in known if (key[0], key[3:4]) == (cell.model, about[:1])]
        run_ids = {key[2]: run for key, run in of_recipe if key[1] == cell.task and key[3:] == about}
        if not run_ids:
            runs = []
            # If the file of a stored study is gone, its tasks without runs just stay empty.
            with suppress(*[EvalcoreError] if of_recipe else []):
                runs = [scored for scored in self._scores(cell.model, cell.sweep) if scored.task == cell.task]
            self._require_one_run_if_deterministic(cell, len(runs))
            for scored in runs:
                self.runs.append(import_scores(scored))
                run_ids[scored.seed] = self.runs[-1].id
            if not any(scored.is_named for scored in runs):
                self._sharing.setdefault((cell.model, cell.task, frozenset(run_ids.values())), []).append(cell.recipe)
        self._found.imported |= {
            json.dumps([cell.model, cell.task, seed, *about]): run for seed, run in run_ids.items()
        }
        return run_ids

    def _read_scores(self, model: str, recipe: str) -> list[ScoredRun]:
        study = self._study
        tasks = self._found.tasks
        wanted = [
            WantedTask(
                tasks[name], PROTOCOLS[study.protocol].metrics(tasks[name])[0], study.score_columns.get(name, ())
            )
            for name in study.tasks
        ]
        runs, notes = read_scores(model.removeprefix(SCORES), recipe, wanted)
        self.notes += notes
        return runs


def _notes_on(run: ImportedRun, recipe: str, task: Task) -> Iterator[Note]:
    about = {"recipe": recipe, "task": task.title}
    if run.joined_by:
        yield Note.of("joined_by_columns", **about, columns=[f"'{column}'" for column in run.joined_by])
    else:
        yield Note.of("joined_in_order", **about)
    if any(split.answers_without_label for split in run.result.splits.values()):
        yield Note.of("some_answers_without_label", recipe=recipe)
    if task.main_split not in run.result.splits:
        yield Note.of("only_test_predictions", **about)


def store_run(workspace: Workspace, run: ImportedRun) -> None:
    folder = workspace.run_folder(run.id, has_weights=False)
    if not folder.exists():
        with atomic_folder(folder) as scratch:
            write_result(scratch, run.result, run.output)
    queue.record_imported(workspace, run.id, run.result)
