"""A study's resolved inputs: the exact models, rows and code that its names stood for at the launch."""

import json
from collections.abc import Container
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from evalcore.config.cluster import Slurm
from evalcore.config.method_info import MethodInfo
from evalcore.config.search import extend_seeds
from evalcore.config.study import Study
from evalcore.config.sweep import Cell, expand_study
from evalcore.data.dataset import Dataset
from evalcore.data.task import Task
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.code import CopiedCode, MethodCode, SettingFile
from evalcore.store import studies
from evalcore.store.workspace import Workspace, relocate_paths


def cell_key(recipe: str, task: str) -> str:
    return json.dumps([recipe, task])


def own_rows_key(task: str, train: str | None, extra_train: str | None) -> str:
    return json.dumps([task, train, extra_train])


class ResolvedInputs(BaseModel):
    models: dict[str, Checkpoint] = {}
    """By the name that the recipes use."""
    tokenizers: dict[str, Checkpoint] = {}
    data: dict[str, Dataset] = {}
    """By task."""
    own_rows: dict[str, Dataset] = {}
    """By `own_rows_key`: a task with the training rows of some recipes in place of its own."""
    test_sets: dict[str, Dataset] = {}
    evaluation_sets: dict[str, dict[str, Dataset]] = {}
    """By task and name. An average has no entry."""
    evaluation_keys: dict[str, dict[str, str]] = {}
    """By `cell_key` and the set's name: the split under which the cell's runs store it."""
    methods: dict[str, MethodCode] = {}
    metrics: dict[str, CopiedCode] = {}
    files: dict[str, SettingFile] = {}
    """By the setting's value, as it was written."""
    imported: dict[str, str] = {}
    """The id of the run that each imported file became."""
    is_imported: bool = False
    """Whether its inputs came in an archive. Its paths are then those of another machine."""
    data_dir: str | None = None
    ray: str = ""
    """The address of the Ray cluster that its runs go to, if any."""
    slurm: Slurm | None = None
    picks: dict[str, int] = {}
    """The index of the candidate that `tune` picked, by `cell_key`."""
    lost_trials: list[str] = []
    """Trials that failed or were cancelled, and that `tune` no longer waits for."""
    seed_counts: dict[str, int] = {}
    """The number of seeds that `settle` has reached, by `cell_key`."""
    earlier_looks: tuple[int, ...] = ()
    """The numbers of seeds that the study had before more were added by hand. Verdicts count each as a look."""
    planner_version: int = 0
    """The `RESULTS_VERSION` that planned its runs."""

    @property
    def cluster(self) -> str:
        return self.slurm.cluster if self.slurm else self.ray

    def cells(self, study: Study) -> list[Cell]:
        """Return the study's cells, with the picks of `tune` and the seeds of `settle` so far."""
        found = []
        primary_tasks = study.primary_tasks(self.tasks) if study.settle else []
        for cell in expand_study(study, self.tasks):
            key = cell_key(cell.recipe, cell.task)
            if key in self.picks:
                cell = cell.at(self.picks[key])
            if study.settle and cell.task in primary_tasks and cell.is_seeded:
                count = max(self.seed_counts.get(key, 0), study.settle.min_seeds)
                cell = replace(cell, seeds=extend_seeds(cell.seeds, min(count, study.settle.max_seeds)))
            found.append(cell)
        return found

    def data_of(self, cell: Cell) -> Dataset:
        """Return the rows that a cell's runs train on and score."""
        files = cell.training_files
        return self.own_rows[own_rows_key(cell.task, *files)] if any(files) else self.data[cell.task]

    def own_rows_of(self, tasks: Container[str]) -> dict[str, Dataset]:
        return {key: data for key, data in self.own_rows.items() if data.task.name in tasks}

    def checkpoint(self, cell: Cell) -> Checkpoint:
        model = self.models[cell.model]
        tokenizer = cell.written.tokenizer
        return model.model_copy(update={"tokenizer": self.tokenizers[tokenizer]}) if tokenizer else model

    @property
    def sources(self) -> list[Checkpoint]:
        """Return every folder and hub repository that a run may read."""
        return [part for model in (*self.models.values(), *self.tokenizers.values()) for part in model.parts]

    @property
    def datasets(self) -> list[Dataset]:
        sets = (data for of_task in self.evaluation_sets.values() for data in of_task.values())
        return [*self.data.values(), *sets, *self.own_rows.values()]

    @property
    def code(self) -> list[CopiedCode]:
        return [*self.methods.values(), *self.metrics.values()]

    @property
    def method_infos(self) -> dict[str, MethodInfo]:
        return {name: code.info for name, code in self.methods.items()}

    @property
    def tasks(self) -> dict[str, Task]:
        return {name: data.task for name, data in self.data.items()}


def load_stored_study(workspace: Workspace, key: studies.StudyKey) -> tuple[Study, ResolvedInputs]:
    return parse_record(workspace, studies.load_record(workspace, key))


def parse_record(workspace: Workspace, record: studies.StudyRecord) -> tuple[Study, ResolvedInputs]:
    def here(datasets: dict[str, Any]) -> dict[str, Any]:
        """The workspace may have been moved since the launch."""
        return {name: dataset | {"root": workspace.data} for name, dataset in datasets.items()}

    resolved = dict(relocate_paths(workspace, record.resolved))
    resolved |= {part: here(resolved.get(part, {})) for part in ("data", "own_rows", "test_sets")}
    resolved["evaluation_sets"] = {task: here(sets) for task, sets in resolved.get("evaluation_sets", {}).items()}
    return Study(**record.spec), ResolvedInputs.model_validate(resolved)
