"""The runs of some stored studies, and access to their files."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from evalcore.analysis.columns import Column, ExtraColumns
from evalcore.analysis.runs import StudyRun, group_by
from evalcore.analysis.similarity import similarities
from evalcore.config.method_info import MethodInfo, built_in_methods
from evalcore.config.study import Study
from evalcore.data.dataset import Dataset
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.optional_metrics import confidence_of, logits_column, probabilities_of
from evalcore.data.task import SPLIT_NAMES, Task
from evalcore.errors import EvalcoreError
from evalcore.results.run_files import RunFiles
from evalcore.results.shared_rows import SharedRows
from evalcore.runs.kept_states import STATES_TABLE
from evalcore.store import files, studies
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.studies import StudyRecord
from evalcore.store.workspace import Workspace

_SCALARS = ("moment", "progress", "tokens", "layer", "points")


@dataclass(frozen=True)
class StoredRuns:
    workspace: Workspace
    records: list[StudyRecord]
    studies: list[Study]
    resolved: dict[str, ResolvedInputs]
    runs: list[StudyRun]
    extra_columns: dict[str, ExtraColumns]
    """By task."""
    helpers: list[StudyRun]
    """The runs that are in no cell: trials, and the sources that others start from."""
    shared: dict[tuple[str, str], SharedRows] = field(default_factory=dict)
    """By study and task, where the studies have different versions of a task."""
    damaged: dict[str, str] = field(default_factory=dict)
    """A message for each run whose predictions were requested and could not be read."""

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
        """Return each task as the first study that has it defines it, with the classes of any other version."""
        tasks: dict[str, Task] = {}
        for resolved in self.resolved.values():
            for name, task in resolved.tasks.items():
                tasks.setdefault(name, task)
        return tasks | {name: shared.task for (_, name), shared in self.shared.items()}

    @property
    def methods(self) -> dict[str, MethodInfo]:
        """Return each method as the first study that has it defines it."""
        return {
            name: info for resolved in reversed(self.resolved.values()) for name, info in resolved.method_infos.items()
        } | built_in_methods()

    def spellings(self, names: Iterable[str]) -> dict[str, str]:
        """Map other names of these recipes to the names given: with or without their study's name, or a former one."""
        found: dict[str, str] = {}
        renamed = studies.current_names(self.workspace)
        for name, study in itertools.product(names, self.studies):
            plain = name.removeprefix(f"{study.name}: ")
            found.setdefault(f"{study.name}: {name}" if plain == name else plain, name)
            for former in (former for former, current in renamed.items() if current == study.name):
                if plain != name or not name.startswith(tuple(f"{other.name}: " for other in self.studies)):
                    found.setdefault(f"{former}: {plain}", name)
        return found

    @cached_property
    def measured(self) -> list[StudyRun]:
        """Return the finished runs that have geometry."""
        return [run for run in self.done if run.final_result.has_geometry]

    @cached_property
    def files(self) -> dict[str, RunFiles]:
        splits_of_sets: dict[str, dict[str, str]] = {}
        for run in self.done:  # Two studies may share a run, and each have sets of its own.
            splits_of_sets.setdefault(run.run, {}).update(run.stored_splits)
        with_all_sets = [
            replace(run, stored_splits=splits_of_sets[run.run]) if splits_of_sets[run.run] else run for run in self.done
        ]
        return {
            run.run: RunFiles.of(self.workspace, run, self.shared.get((run.study, run.task))) for run in with_all_sets
        }

    def _find(self, run_id: str) -> StudyRun:
        return next(run for run in self.runs if run.run == run_id)

    def predictions(self, run_id: str, split: str) -> pd.DataFrame:
        with self._naming(run_id):
            return self.files[run_id].predictions(split)

    def answers(self, run_id: str, split: str, names: Sequence[str]) -> dict[str, np.ndarray]:
        if self.files[run_id].shared:
            predictions = self.predictions(run_id, split)
            return {name: predictions[name].to_numpy() for name in names}
        with self._naming(run_id):
            return files.read_answers(self.files[run_id].folder, self.files[run_id].stored_split(split), names)

    @contextmanager
    def _naming(self, run_id: str) -> Iterator[None]:
        try:
            yield
        except files.DamagedRunError as error:
            run = self._find(run_id)
            whose = f"the predictions of {run.recipe} on {run.task}, seed {run.seed}, are damaged"
            self.damaged[run_id] = f"T{whose[1:]}. {error} The Workspace page can train that run again."
            raise files.DamagedRunError(whose) from error

    def dataset(self, run_id: str, split: str = "") -> Dataset:
        """Return the data of a run's task, or of one of its evaluation sets."""
        having_it = (run for run in self.runs if run.run == run_id and split in run.stored_splits)
        run = next(having_it, None) or self._find(run_id)
        resolved = self.resolved[run.study]
        return resolved.evaluation_sets.get(run.task, {}).get(split) or resolved.data[run.task]

    def examples(self, run_id: str, split: str) -> pd.DataFrame:
        """Return the rows of a run's task, indexed by the `row` of its predictions. A user's have their origins."""
        data = self.dataset(run_id, split)
        split = split.partition(":")[0]
        rows = data.read(split).join(data.read_origins(split))
        shared = self.files[run_id].shared
        return shared.relabelled(rows) if shared and split in SPLIT_NAMES else rows

    def schema(self, run_id: str, split: str) -> Task:
        """Return what the labels in a run's `predictions` and `examples` mean."""
        shared = self.files[run_id].shared
        return shared.task if shared and split in SPLIT_NAMES else self.dataset(run_id, split).task

    def probabilities(self, run_id: str, split: str) -> np.ndarray | None:
        """Return a run's [examples, classes] probabilities, if it has any."""
        task = self.schema(run_id, split)
        predictions = self.predictions(run_id, split)
        has_them = logits_column(task) in predictions and self.files[run_id].has_class_probabilities
        return probabilities_of(predictions, task) if has_them else None

    def outcomes(self, run_id: str, column: Column) -> pd.DataFrame:
        """Return a run's predictions, with whether each is `right` and, if it has probabilities, its `confidence`."""
        with self._naming(run_id):
            return _outcomes(self.files[run_id], column.split, column.task.model_dump_json())

    def layer_probes(self, runs: Iterable[StudyRun]) -> pd.DataFrame:
        """Return the metrics of a probe of each `layer`, for runs that are probes."""
        return pd.concat(
            files.read_run_table(self.files[run.run].folder, "probe").assign(recipe=run.recipe) for run in runs
        )

    def states(self, run: StudyRun, tokens: str) -> pd.DataFrame:
        """Return the states that a run has kept of `all` or `pooled` tokens, in a row for each layer."""
        if run.final_result.has_outdated_geometry:
            raise EvalcoreError(
                f"An earlier evalcore ran {run.recipe}, and kept no states. Train it again to have them."
            )
        table = files.read_run_table(self.files[run.run].folder, STATES_TABLE)
        return table[table["tokens"] == tokens]

    def similarities(self, runs: Iterable[StudyRun], tokens: str) -> pd.DataFrame:
        recipes = group_by(runs, lambda run: run.recipe)
        return similarities(
            {name: {run.seed: self.states(run, tokens) for run in own} for name, own in recipes.items()}
        )

    def snapshots(self, runs: Iterable[StudyRun], columns: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
        """Return the geometry of these finished runs, and a message for each file that cannot be read."""
        frames = []
        problems = []
        for run in runs:
            try:
                frames.append((run, _geometry(self.files[run.run], (*_SCALARS, "mean_cosine", *columns))))
            except files.DamagedRunError as error:
                problems.append(f"{run.recipe}, seed {run.seed}: {error}")
        if not frames:
            return pd.DataFrame(columns=[*_SCALARS, *columns, "recipe", "seed", "run"]), problems
        sizes = [len(frame) for _, frame in frames]
        labels = {
            name: np.repeat([getattr(run, name) for run, _ in frames], sizes) for name in ("recipe", "seed", "run")
        }
        found = pd.concat([frame for _, frame in frames], ignore_index=True).assign(**labels)
        # The first token's embedding is the same for every text, so its measures are only noise.
        is_one_point = (found["layer"] == 0) & (found["tokens"] == "pooled") & (found["mean_cosine"] > 1 - 1e-5)
        return found[~is_one_point].reset_index(drop=True), problems


@lru_cache(maxsize=200)
def _outcomes(run: RunFiles, split: str, task: str) -> pd.DataFrame:
    frame = run.predictions(split)
    schema = Task.model_validate_json(task)
    frame["right"] = scorer_of(schema).is_right(frame)
    if "logits" in frame and run.has_class_probabilities:
        frame["confidence"] = confidence_of(frame, schema)
    return frame.drop(columns=["logits", "split"], errors="ignore")


@lru_cache(maxsize=4096)
def _geometry(run: RunFiles, columns: tuple[str, ...]) -> pd.DataFrame:
    names = list(dict.fromkeys(columns))
    return files.read_run_table(run.folder, "geometry", names).reindex(columns=names)  # An old run has no `cka`.
