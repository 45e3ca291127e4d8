"""What a study's names stood for when it was launched."""

import json
from dataclasses import replace

from pydantic import BaseModel

from evalcore.config.checkpoint import Checkpoint
from evalcore.config.cluster import Slurm
from evalcore.config.code import Code, MethodCode, NamedFile
from evalcore.config.method_info import MethodInfo
from evalcore.config.search import continued
from evalcore.config.study import Study
from evalcore.config.sweep import Cell, cells
from evalcore.data.dataset import Dataset
from evalcore.data.task import Task
from evalcore.store import studies
from evalcore.store.workspace import Workspace, relocated

PLANNER_VERSION = 1
"""Goes up when a fix gives some runs new ids. `outdated.py` then finds them in the studies that are stored."""


def cell_key(recipe: str, task: str) -> str:
    return json.dumps([recipe, task])


class Pins(BaseModel):
    models: dict[str, Checkpoint] = {}
    """By the name that the recipes use."""
    tokenizers: dict[str, Checkpoint] = {}
    data: dict[str, Dataset] = {}
    """By task."""
    test_sets: dict[str, Dataset] = {}
    methods: dict[str, MethodCode] = {}
    metrics: dict[str, Code] = {}
    files: dict[str, NamedFile] = {}
    """By the value of the setting that names each."""
    imported: dict[str, str] = {}
    """The run that each imported file became."""
    data_dir: str | None = None
    ray: str = ""
    """The address of the Ray cluster that its runs go to, if any."""
    slurm: Slurm | None = None
    picks: dict[str, int] = {}
    """By `cell_key`: the candidate that `tune` has picked."""
    lost_trials: list[str] = []
    """Those that failed or were cancelled, and that `tune` has stopped waiting for."""
    seed_counts: dict[str, int] = {}
    """By `cell_key`: how many seeds `settle` has come to."""
    planner_version: int = 0
    """The `PLANNER_VERSION` that made its runs."""

    @property
    def cluster(self) -> str:
        return self.slurm.cluster if self.slurm else self.ray

    def cells(self, study: Study) -> list[Cell]:
        """As far as tuning and settling have taken them."""
        found = []
        for cell in cells(study, self.tasks):
            if (key := cell_key(cell.recipe, cell.task)) in self.picks:
                cell = cell.at(self.picks[key])
            if key in self.seed_counts and study.settle and len(cell.seeds) > 1:
                cell = replace(cell, seeds=continued(cell.seeds, min(self.seed_counts[key], study.settle.max_seeds)))
            found.append(cell)
        return found

    def checkpoint(self, cell: Cell) -> Checkpoint:
        model, tokenizer = self.models[cell.model], cell.written.tokenizer
        return model.model_copy(update={"tokenizer": self.tokenizers[tokenizer]}) if tokenizer else model

    @property
    def sources(self) -> list[Checkpoint]:
        """Every folder and hub repository that a run may read."""
        return [part for model in (*self.models.values(), *self.tokenizers.values()) for part in model.parts]

    @property
    def code(self) -> list[Code]:
        return [*self.methods.values(), *self.metrics.values()]

    @property
    def method_infos(self) -> dict[str, MethodInfo]:
        return {name: code.info for name, code in self.methods.items()}

    @property
    def tasks(self) -> dict[str, Task]:
        return {name: data.task for name, data in self.data.items()}


def stored(workspace: Workspace, key: studies.Key) -> tuple[Study, Pins]:
    return parsed(workspace, studies.record(workspace, key))


def parsed(workspace: Workspace, record: studies.Record) -> tuple[Study, Pins]:
    # The workspace may have been moved since.
    here = {
        part: {task: dataset | {"root": workspace.data} for task, dataset in record.pins.get(part, {}).items()}
        for part in ("data", "test_sets")
    }
    return Study(**record.spec), Pins.model_validate(relocated(workspace, record.pins) | here)
