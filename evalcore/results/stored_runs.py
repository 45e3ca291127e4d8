"""The runs of some stored studies, and access to their files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from evalcore.analysis.columns import Column
from evalcore.analysis.examples import confidence
from evalcore.analysis.runs import StudyRun
from evalcore.config.code import Code
from evalcore.config.method_info import MethodInfo, built_in_methods
from evalcore.config.study import Study
from evalcore.data.dataset import Dataset
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.task import Task
from evalcore.store import files
from evalcore.store.pins import Pins
from evalcore.store.studies import Record
from evalcore.store.workspace import Workspace

_SCALARS = ("moment", "progress", "tokens", "layer", "points")


@dataclass(frozen=True)
class RunFiles:
    """Where a finished run is. It is the key of what is cached of it."""

    folder: Path
    finished: float | None
    """One that is deleted and trained again has the same folder, and perhaps other figures."""
    has_class_probabilities: bool


@dataclass(frozen=True)
class StoredRuns:
    workspace: Workspace
    records: list[Record]
    studies: list[Study]
    pins: dict[str, Pins]
    runs: list[StudyRun]
    own_metrics: dict[str, dict[str, Code]]
    """By task and name."""
    helpers: list[StudyRun]
    """The runs that are in no cell: trials, and those that others only start from."""
    damaged: dict[str, str] = field(default_factory=dict)
    """A message for each run whose predictions were asked for and could not be read."""

    @property
    def name(self) -> str:
        return " + ".join(study.name for study in self.studies)

    @property
    def recipes(self) -> list[str]:
        return list(dict.fromkeys(run.recipe for run in self.runs))

    @property
    def trials(self) -> list[StudyRun]:
        return [run for run in self.helpers if run.role == "trial"]

    @cached_property
    def done(self) -> list[StudyRun]:
        return [run for run in self.runs if run.result]

    @property
    def tasks(self) -> dict[str, Task]:
        """Each as the first study that has it defines it."""
        tasks: dict[str, Task] = {}
        for pins in self.pins.values():
            for name, task in pins.tasks.items():
                tasks.setdefault(name, task)
        return tasks

    @property
    def methods(self) -> dict[str, MethodInfo]:
        """Each as the first study that has it defines it."""
        return {
            name: info for pins in reversed(self.pins.values()) for name, info in pins.method_infos.items()
        } | built_in_methods()

    def spellings(self, names: Iterable[str]) -> dict[str, str]:
        """These recipes by the other names that they have when a study is added to the table, or taken out of it."""
        found: dict[str, str] = {}
        for name in names:
            for study in self.studies:
                prefix = f"{study.name}: "
                found.setdefault(name.removeprefix(prefix) if name.startswith(prefix) else prefix + name, name)
        return found

    @cached_property
    def measured(self) -> list[StudyRun]:
        """The finished runs that have geometry."""
        return [run for run in self.done if run.run_type.uses_transformer]

    @cached_property
    def files(self) -> dict[str, RunFiles]:
        return {
            run.run: RunFiles(
                files.folder(self.workspace, run.run, run.final_result),
                run.finished,
                run.run_type.has_class_probabilities,
            )
            for run in self.done
        }

    def _find(self, run_id: str) -> StudyRun:
        return next(run for run in self.runs if run.run == run_id)

    def predictions(self, run_id: str, split: str) -> pd.DataFrame:
        with self._naming(run_id):
            return _predictions(self.files[run_id].folder, split)

    def answers(self, run_id: str, split: str, names: Sequence[str]) -> dict[str, np.ndarray]:
        with self._naming(run_id):
            return files.read_answers(self.files[run_id].folder, split, names)

    @contextmanager
    def _naming(self, run_id: str) -> Iterator[None]:
        try:
            yield
        except files.DamagedRunError as error:
            run = self._find(run_id)
            whose = f"the predictions of {run.recipe} on {run.task}, seed {run.seed}, are damaged"
            self.damaged[run_id] = f"T{whose[1:]}. {error} The Workspace page can train that run again."
            raise files.DamagedRunError(whose) from error

    def dataset(self, run_id: str) -> Dataset:
        run = self._find(run_id)
        return self.pins[run.study].data[run.task]

    def examples(self, run_id: str, split: str) -> pd.DataFrame:
        """The rows of a run's task, indexed as the `row` of its predictions."""
        return self.dataset(run_id).read(split.partition(":")[0])

    def outcomes(self, run_id: str, column: Column) -> pd.DataFrame:
        """A run's predictions, with whether each is `right` and, where it has probabilities, its `confidence`."""
        with self._naming(run_id):
            return _outcomes(self.files[run_id], column.split, column.task.model_dump_json())

    def snapshots(self, runs: Iterable[StudyRun], columns: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
        """The geometry of these finished runs, and a message for each whose file cannot be read."""
        frames, problems = [], []
        for run in runs:
            try:
                frames.append((run, _geometry(self.files[run.run], (*_SCALARS, *columns))))
            except files.DamagedRunError as error:
                problems.append(f"{run.recipe}, seed {run.seed}: {error}")
        if not frames:
            return pd.DataFrame(columns=[*_SCALARS, *columns, "recipe", "seed", "run"]), problems
        sizes = [len(frame) for _, frame in frames]
        labels = {
            name: np.repeat([getattr(run, name) for run, _ in frames], sizes) for name in ("recipe", "seed", "run")
        }
        return pd.concat([frame for _, frame in frames], ignore_index=True).assign(**labels), problems


def _predictions(folder: Path, split: str) -> pd.DataFrame:
    frame = files.read_table(folder, "predictions")
    split, _, part = split.partition(":")
    frame = frame[frame["split"] == split]
    return (frame[frame["part"] == part] if part else frame).reset_index(drop=True)


@lru_cache(maxsize=200)
def _outcomes(run: RunFiles, split: str, task: str) -> pd.DataFrame:
    frame = _predictions(run.folder, split)
    frame["right"] = scorer_of(Task.model_validate_json(task)).is_right(frame)
    if "logits" in frame and run.has_class_probabilities:
        frame["confidence"] = confidence(np.concatenate(frame["logits"].to_numpy()).reshape(len(frame), -1))
    return frame.drop(columns=["logits", "split"], errors="ignore")


@lru_cache(maxsize=4096)
def _geometry(run: RunFiles, columns: tuple[str, ...]) -> pd.DataFrame:
    return files.read_table(run.folder, "geometry", list(columns))
