"""Stored studies, loaded for reading. This is where the store meets the analysis."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalcore.analysis.columns import Column
from evalcore.analysis.environments import mixed_cells
from evalcore.analysis.examples import confidence
from evalcore.analysis.marks import Mark
from evalcore.analysis.scores import frame_of
from evalcore.errors import EvalcoreError, suggest
from evalcore.jobs import own_metrics
from evalcore.outdated import outdated_runs
from evalcore.reading import Reading
from evalcore.spec.code import Code
from evalcore.spec.method_info import MethodInfo, built_in_methods
from evalcore.spec.protocol import find_protocol
from evalcore.spec.study import SCORES, Study
from evalcore.store import files, studies
from evalcore.store.pins import Pins, parsed
from evalcore.store.studies import Key, Record
from evalcore.store.workspace import Workspace
from evalcore.tasks.dataset import Dataset
from evalcore.tasks.kind import kind_of
from evalcore.tasks.task import Task

_SCALARS = ("moment", "progress", "tokens", "layer", "points")
_OF_EVERY_RUN = [
    "study",
    "recipe",
    "sweep",
    "point",
    "model",
    "task",
    "seed",
    "run",
    "role",
    "status",
    "result",
    "error",
]
_OF_EVERY_RUN += [
    "phase",
    "fraction",
    "device",
    "started",
    "finished",
    "cell",
    "settings",
    "planned",
    "reduced",
    "metric",
]
_OF_EVERY_RUN += ["metric_errors", "marks", "looks", "deterministic", "source_title", "outdated"]


@dataclass(frozen=True)
class RunFiles:
    """Where a finished run is. It is the key of what is cached of it."""

    folder: Path
    finished: float
    """One that is deleted and trained again has the same folder, and perhaps other figures."""
    is_zero_shot: bool


@dataclass(frozen=True)
class Results:
    workspace: Workspace
    records: list[Record]
    studies: list[Study]
    pins: dict[str, Pins]
    runs: pd.DataFrame
    own_metrics: dict[str, dict[str, Code]]
    """By task and name."""
    helpers: pd.DataFrame
    """The runs that are in no cell: trials, and those that others only start from."""
    whole: "Results | None" = None
    """If some recipes are hidden. Picks and verdicts are still those of the whole."""
    damaged: dict[str, str] = field(default_factory=dict)
    """A message for each run whose predictions were asked for and could not be read."""

    @classmethod
    def load(cls, workspace: Workspace, keys: Sequence[Key]) -> "Results":
        """The runs of these studies. A recipe whose name is in several of them is prefixed with its study's."""
        records = [studies.record(workspace, key) for key in dict.fromkeys(keys)]
        loaded = [parsed(workspace, record) for record in records]
        uses = Counter(recipe.name for study, _ in loaded for recipe in study.recipes)
        runs: list[dict[str, Any]] = []
        helpers: list[dict[str, Any]] = []
        tasks: dict[str, Task] = {}
        for record, (study, pins) in zip(records, loaded, strict=True):
            for task in pins.tasks.values():
                first = tasks.setdefault(task.name, task)
                if (first.kind, first.labels, first.positive == 0) != (task.kind, task.labels, task.positive == 0):
                    raise EvalcoreError(
                        f"'{task.name}' is different data in '{study.name}', so the studies cannot share a table."
                    )
            described = list(_described(studies.members(workspace, record.id), study, pins))
            outdated = outdated_runs(workspace, study, pins, described)
            for run in described:
                if fault := outdated.get(run["run"]):
                    run["marks"] += (Mark("outdated", fault.reason),)
                run["outdated"] = fault
                prefix = f"{study.name}: " if uses[run["sweep"]] > 1 else ""
                run |= {"recipe": prefix + run["recipe"], "sweep": prefix + run["sweep"]}
                (helpers if run["role"] else runs).append(run)
        metrics: dict[str, dict[str, Code]] = {task: {} for task in tasks}
        for study, pins in loaded:
            for task_name in study.tasks:
                for name in study.metrics_of(task_name):
                    if metrics[task_name].setdefault(name, pins.metrics[name]).identity != pins.metrics[name].identity:
                        raise EvalcoreError(
                            f"The metric '{name}' is other code in '{study.name}', so the studies cannot share a table."
                        )
        _add_own_metrics(workspace, runs, tasks, metrics)
        by_name = {study.name: pins for study, pins in loaded}
        frame = frame_of(runs, _OF_EVERY_RUN)
        mixed = {place: (Mark("mixed", detail),) for place, detail in mixed_cells(frame).items()}
        frame["marks"] = pd.Series(
            [run["marks"] + mixed.get((run["recipe"], run["task"]), ()) for run in runs], dtype=object
        )
        return cls(
            workspace,
            records,
            [study for study, _ in loaded],
            by_name,
            frame,
            metrics,
            frame_of(helpers, _OF_EVERY_RUN),
        )

    @classmethod
    def current(cls, workspace: Workspace, names: Sequence[str], recipes: Sequence[str] = ()) -> "Results":
        """As `load` and `only`, but the same object for as long as nothing has changed, with all it has worked out."""
        return _kept(workspace, tuple(names), tuple(recipes), tuple(studies.stamp(workspace, name) for name in names))

    @property
    def name(self) -> str:
        return " + ".join(study.name for study in self.studies)

    @property
    def recipes(self) -> list[str]:
        return list(self.runs["recipe"].unique())

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Those of `tune`, each with its `value` on the holdout by the metric that picks."""
        trials = self.helpers[self.helpers["role"] == "trial"]
        protocols, tasks = {study.name: find_protocol(study.protocol) for study in self.studies}, self.tasks
        values = [
            run.result["splits"]["holdout"]["metrics"][protocols[run.study].metrics(tasks[run.task])[0]]
            if run.result
            else np.nan
            for run in trials.itertuples()
        ]
        return trials.assign(value=values)

    @cached_property
    def done(self) -> pd.DataFrame:
        return self.runs[self.runs["result"].notna()]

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
    def measured(self) -> pd.DataFrame:
        """The finished runs of transformers that were run here, and so have geometry."""
        return self.done.loc[[not (result.get("imported") or result.get("linear")) for result in self.done["result"]]]

    def only(self, recipes: Sequence[str]) -> "Results":
        if unknown := sorted(set(recipes) - set(self.recipes)):
            raise EvalcoreError(f"There is no recipe '{unknown[0]}'. {suggest(unknown[0], self.recipes)}")
        return replace(self, runs=self.runs[self.runs["recipe"].isin(recipes)], whole=self.whole or self, damaged={})

    def only_task(self, task: str) -> "Results":
        return replace(self, runs=self.runs[self.runs["task"] == task], whole=None)

    def read(self, protocol: str | None = None, best: bool = False, published: bool = False) -> Reading:
        key = (protocol or self.studies[0].protocol, best, published)
        if key not in self._readings:
            rules, split = find_protocol(key[0]), self.studies[0].split
            rules = replace(rules, prefers_test=split == "test") if split else rules
            self._readings[key] = Reading(self, rules, best, published)
        return self._readings[key]

    @cached_property
    def _readings(self) -> dict[tuple[str, bool, bool], Reading]:
        return {}

    @cached_property
    def files(self) -> dict[str, RunFiles]:
        return {
            run: RunFiles(files.folder(self.workspace, run, result), finished, bool(result.get("zero_shot")))
            for run, result, finished in zip(self.done["run"], self.done["result"], self.done["finished"], strict=True)
        }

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
            run = self.runs[self.runs["run"] == run_id].iloc[0]
            whose = f"the predictions of {run['recipe']} on {run['task']}, seed {run['seed']}, are damaged"
            self.damaged[run_id] = f"T{whose[1:]}. {error} The Workspace page can train that run again."
            raise files.DamagedRunError(whose) from error

    def dataset(self, run_id: str) -> Dataset:
        run = self.runs[self.runs["run"] == run_id].iloc[0]
        return self.pins[run["study"]].data[run["task"]]

    def examples(self, run_id: str, split: str) -> pd.DataFrame:
        """The rows of a run's task, indexed as the `row` of its predictions."""
        return self.dataset(run_id).read(split.partition(":")[0])

    def outcomes(self, run_id: str, column: Column) -> pd.DataFrame:
        """A run's predictions, with whether each is `right` and, where it has probabilities, its `confidence`."""
        with self._naming(run_id):
            return _outcomes(self.files[run_id], column.split, column.task.model_dump_json())

    def snapshots(self, runs: pd.DataFrame, columns: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
        """The geometry of these finished runs, and a message for each whose file cannot be read."""
        frames, problems = [], []
        for run in runs.itertuples():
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


def _described(members: list[dict[str, Any]], study: Study, pins: Pins) -> Iterator[dict[str, Any]]:
    """Each with what its study says of it."""
    cells, tasks = pins.cells(study), pins.tasks
    planned = {(cell.recipe, cell.task): cell for cell in cells}
    # Format 3 named the rows of a recipe that mixes imported and real models by other settings.
    by_model = {(cell.sweep, cell.model, cell.task): cell for cell in cells}
    deterministic = {recipe.name for recipe in study.recipes if recipe.deterministic}
    looks, settled = study.settle.looks(len(study.seeds)) if study.settle else (), study.primary_tasks(tasks)
    for run in members:
        cell = planned.get((run["recipe"], run["task"])) or by_model.get((run["sweep"], run["model"], run["task"]))
        if cell is None:  # it is being launched anew right now
            continue
        if run["result"] and tasks[cell.task].positive is None:  # it is kept for when a class is named
            for split in run["result"]["splits"].values():
                split["metrics"].pop("f1", None)
        grows = cell.task in settled and cell.is_fine_tuned
        is_deterministic = cell.sweep in deterministic
        yield run | {
            "study": study.name,
            "cell": cell,
            "settings": cell.training,
            "planned": 1 if cell.model.startswith(SCORES) else len(cell.seeds),
            "reduced": study.reduced,
            "metric": tasks[cell.task].metrics[0],
            "metric_errors": {},
            "marks": (Mark("imported", "said not to depend on a seed"),) if is_deterministic else (),
            "looks": looks if grows else (),
            "deterministic": is_deterministic,
            "source_title": cell.source and f"{cell.source[0]} on {tasks[cell.source[1]].title}",
        }


def _add_own_metrics(
    workspace: Workspace, runs: list[dict[str, Any]], tasks: dict[str, Task], metrics: dict[str, dict[str, Code]]
) -> None:
    """To each run's result, or else the cause to its `metric_errors`."""
    wanted = [
        (run, name, code, files.folder(workspace, run["run"], run["result"]))
        for run in runs
        for name, code in metrics[run["task"]].items()
        if run["result"] and run["result"]["splits"] and not run["result"].get("scores_only")
    ]
    own_metrics.add_missing(workspace, [(code, tasks[run["task"]], folder) for run, _, code, folder in wanted])
    for run, name, code, folder in wanted:
        try:
            for split, scores in own_metrics.read(code, folder).items():
                run["result"]["splits"][split]["metrics"][name] = float(scores[0])
        except EvalcoreError as error:
            run["metric_errors"][name] = str(error)


@lru_cache(maxsize=6)
def _kept(workspace: Workspace, names: tuple[str, ...], recipes: tuple[str, ...], stamps: tuple) -> Results:
    return _kept(workspace, names, (), stamps).only(recipes) if recipes else Results.load(workspace, names)


def _predictions(folder: Path, split: str) -> pd.DataFrame:
    frame = files.read_table(folder, "predictions")
    split, _, part = split.partition(":")
    frame = frame[frame["split"] == split]
    return (frame[frame["part"] == part] if part else frame).reset_index(drop=True)


@lru_cache(maxsize=200)
def _outcomes(run: RunFiles, split: str, task: str) -> pd.DataFrame:
    frame = _predictions(run.folder, split)
    frame["right"] = kind_of(Task.model_validate_json(task)).is_right(frame)
    if "logits" in frame and not run.is_zero_shot:
        frame["confidence"] = confidence(np.concatenate(frame["logits"].to_numpy()).reshape(len(frame), -1))
    return frame.drop(columns=["logits", "split"], errors="ignore")


@lru_cache(maxsize=4096)
def _geometry(run: RunFiles, columns: tuple[str, ...]) -> pd.DataFrame:
    return files.read_table(run.folder, "geometry", list(columns))
