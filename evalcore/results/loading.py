"""Load stored studies. This contacts no hub, and runs no user's method."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from evalcore.analysis.environments import mixed_cells
from evalcore.analysis.runs import StudyRun
from evalcore.config.protocol import find_protocol
from evalcore.config.study import Study
from evalcore.config.sweep import Cell
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.notes import Note
from evalcore.results.as_in_study import as_in_study, stored_splits
from evalcore.results.extra_columns import extra_columns, with_extra_scores
from evalcore.results.outdated import outdated_runs
from evalcore.results.protocol_results import ProtocolResults
from evalcore.results.run_files import RunFiles, on_shared_rows
from evalcore.results.shared_rows import shared_rows
from evalcore.results.stored_runs import StoredRuns
from evalcore.store import studies
from evalcore.store.resolved_inputs import ResolvedInputs, parse_record
from evalcore.store.workspace import Workspace


@dataclass(frozen=True)
class Results(StoredRuns):
    """Stored runs that can be read under any protocol."""

    unfiltered: "Results | None" = None
    """The same results with every recipe, if some are hidden. Picks and verdicts never depend on what is hidden."""

    @classmethod
    def load(cls, workspace: Workspace, keys: Sequence[studies.StudyKey]) -> "Results":
        """Load these studies. A recipe whose name is in several of them gets its study's name in front."""
        records = [studies.load_record(workspace, key) for key in dict.fromkeys(keys)]
        loaded = [parse_record(workspace, record) for record in records]
        shared = shared_rows(loaded)
        _check_same_tasks(loaded, shared)
        extras = extra_columns(loaded)

        # Every run of every study, with its result under that study's names.
        name_counts = Counter(recipe.name for study, _ in loaded for recipe in study.recipes)
        runs = []
        for record, (study, resolved) in zip(records, loaded, strict=True):
            for run in _study_runs(workspace, record, study, resolved):
                prefix = f"{study.name}: " if name_counts[run.sweep] > 1 else ""
                runs.append(replace(run, recipe=prefix + run.recipe, sweep=prefix + run.sweep) if prefix else run)

        # Trials and the sources of other runs are helpers. Only the rest get extra columns and marks.
        in_table = [run for run in runs if not run.role]
        tasks = {study.name: resolved.tasks for study, resolved in loaded}
        for index, run in enumerate(in_table):
            versions = shared.get((run.study, run.task))
            if run.result and (versions or extras[run.task].has_any):
                run_files = RunFiles.of(workspace, run, versions)
                task = versions.task if versions else tasks[run.study][run.task]
                in_table[index] = with_extra_scores(on_shared_rows(run, run_files), run_files, task, extras[run.task])
        mixed = mixed_cells(in_table)
        for index, run in enumerate(in_table):
            note = mixed.get((run.recipe, run.task))
            if note:
                in_table[index] = replace(run, marks=(*run.marks, note))
        return cls(
            workspace=workspace,
            records=records,
            studies=[study for study, _ in loaded],
            resolved={study.name: resolved for study, resolved in loaded},
            runs=in_table,
            extra_columns=extras,
            shared=shared,
            helpers=[run for run in runs if run.role],
        )

    @classmethod
    def current(cls, workspace: Workspace, names: Sequence[str], recipes: Sequence[str] = ()) -> "Results":
        """Like `load` and `only`, but cached until one of the studies changes."""
        stamps = tuple(studies.change_stamp(workspace, name) for name in names)
        return _cached_results(workspace, tuple(names), tuple(recipes), stamps)

    def only(self, recipes: Sequence[str]) -> "Results":
        unknown = sorted(set(recipes) - set(self.recipes))
        if unknown:
            raise EvalcoreError(f"There is no recipe '{unknown[0]}'. {suggest_name(unknown[0], self.recipes)}")
        runs = [run for run in self.runs if run.recipe in recipes]
        return replace(self, runs=runs, unfiltered=self.unfiltered or self, damaged={})

    def only_task(self, task: str) -> "Results":
        return replace(self, runs=[run for run in self.runs if run.task == task], unfiltered=None)

    def read(self, protocol: str | None = None, best: bool = False, published: bool = False) -> ProtocolResults:
        """Read the runs under a protocol, by default the first study's."""
        key = (protocol or self.studies[0].protocol, best, published)
        if key not in self._by_protocol:
            rules = find_protocol(key[0]).reporting(self.studies[0].split)
            unfiltered = self.unfiltered.read(*key) if self.unfiltered else None
            self._by_protocol[key] = ProtocolResults(self, rules, best, published, unfiltered)
        return self._by_protocol[key]

    @cached_property
    def _by_protocol(self) -> dict[tuple[str, bool, bool], ProtocolResults]:
        return {}


@lru_cache(maxsize=6)
def _cached_results(workspace: Workspace, names: tuple[str, ...], recipes: tuple[str, ...], stamps: tuple) -> Results:
    return _cached_results(workspace, names, (), stamps).only(recipes) if recipes else Results.load(workspace, names)


def _check_same_tasks(loaded: list[tuple[Study, ResolvedInputs]], shared: Container[tuple[str, str]]) -> None:
    tasks: dict[str, Task] = {}
    fingerprints: dict[tuple[str, str], str] = {}
    for study, resolved in loaded:
        for task_name, sets in resolved.evaluation_sets.items():
            for name, data in sets.items():
                if fingerprints.setdefault((task_name, name), data.fingerprint) != data.fingerprint:
                    raise EvalcoreError(
                        f"'{name}' is different data in '{study.name}', so the studies cannot share a table."
                    )
        for task in resolved.tasks.values():
            first = tasks.setdefault(task.name, task)
            differs = (first.kind, first.labels, first.positive == 0) != (task.kind, task.labels, task.positive == 0)
            if differs and (study.name, task.name) not in shared:
                raise EvalcoreError(
                    f"'{task.name}' is different data in '{study.name}', so the studies cannot share a table."
                )


def _cell_of_earlier_row(cells: list[Cell], member: studies.Member) -> Cell | None:
    """An earlier evalcore also named a row after the swept settings that its type of run lacks."""
    fitting = [
        cell for cell in cells if (cell.sweep, cell.model, cell.task) == (member.sweep, member.model, member.task)
    ]
    at_its_point = [
        cell for cell in fitting if all(member.point.get(path) == value for path, value in cell.point.items())
    ]
    return next(reversed(at_its_point or fitting), None)


def _study_runs(
    workspace: Workspace, record: studies.StudyRecord, study: Study, resolved: ResolvedInputs
) -> list[StudyRun]:
    cells = resolved.cells(study)
    tasks = resolved.tasks
    protocol = find_protocol(study.protocol)
    cells_by_key = {(cell.recipe, cell.task): cell for cell in cells}
    deterministic = {recipe.name for recipe in study.recipes if recipe.deterministic}
    looks = study.settle.looks(len(study.seeds)) if study.settle else ()
    settled_tasks = study.primary_tasks(tasks)
    tuning_metrics = {name: protocol.metrics(task)[0] for name, task in tasks.items()}

    # The database knows each run's state and result. The study knows what the run is for.
    runs = []
    for state in studies.members(workspace, record.id):
        cell = cells_by_key.get((state.recipe, state.task)) or _cell_of_earlier_row(cells, state)
        if cell is None:  # The study is being launched again right now.
            continue
        splits_of_sets = {}
        if state.result:
            splits_of_sets = stored_splits(state.result, resolved, cell.recipe, cell.task)
            state = replace(state, result=as_in_study(state.result, resolved.data[cell.task], splits_of_sets))
        runs.append(
            StudyRun(
                **vars(state),
                study=study.name,
                cell=cell,
                stored_splits=splits_of_sets,
                reduced=study.reduced,
                metric=tasks[cell.task].metrics[0],
                tuning_metric=tuning_metrics[cell.task],
                looks=looks if cell.task in settled_tasks and cell.is_seeded else (),
                earlier_looks=resolved.earlier_looks if cell.is_seeded else (),
                deterministic=cell.sweep in deterministic,
                source_title=f"{cell.source[0]} on {tasks[cell.source[1]].title}" if cell.source else "",
                data_notes=tuple(note for note in resolved.data_of(cell).notes if note.place == "recipe"),
                marks=(Note.of("deterministic"),) if cell.sweep in deterministic else (),
            )
        )

    outdated = outdated_runs(workspace, record, study, resolved, runs)
    for index, run in enumerate(runs):
        note = outdated.get(run.run)
        if note:
            runs[index] = replace(run, outdated=note, marks=(*run.marks, note))
    return runs
