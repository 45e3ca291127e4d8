"""Plan the runs of a study's cells, as far as they are known. A tuned cell's runs depend on its trials."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from evalcore.config.model_facts import ModelFacts, TextFacts
from evalcore.config.protocol import PROTOCOLS
from evalcore.config.run_settings import RunSettings
from evalcore.config.study import Study
from evalcore.config.sweep import Cell
from evalcore.config.training import Training
from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.data.sampling import has_copies, has_copies_across_groups
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note
from evalcore.planning.estimate import run_seconds
from evalcore.planning.memory import check_memory, memory_need
from evalcore.plugins import setting_files
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.code import MethodCode, SettingFile
from evalcore.runs.evaluation import Evaluation
from evalcore.runs.machine import Machine
from evalcore.runs.rows import training_rows
from evalcore.runs.spec import RunSpec
from evalcore.search import halving
from evalcore.store import queue, studies
from evalcore.store.job import Job
from evalcore.store.resolved_inputs import ResolvedInputs, cell_key
from evalcore.store.studies import Member, Role
from evalcore.store.workspace import Workspace

CellKey = tuple[str, str]
"""A cell's row and task."""
_MOST_JOINT_CLASSES = 80


def refusal_prefix(cell: Cell) -> str:
    return f"Cannot use the model '{cell.model}' in '{cell.recipe}'"


def _require_quantizable(recipe: str, spec: RunSpec) -> None:
    if not find_spec("bitsandbytes"):
        raise EvalcoreError(Message("{quantize} needs bitsandbytes. Install it with: pip install bitsandbytes"))
    if spec.editing_methods:
        raise EvalcoreError(
            Message("'{}' cannot have {quantize}, because {} edits the model.", recipe, spec.editing_methods[0])
        )


def _has_many_classes(data: Dataset) -> bool:
    """A joint fit keeps 25 copies of the weights: about 40 MB for each class, and three times that for pairs."""
    is_pair = "text2" in data.columns
    return kind_of(data.task).has_one_class and len(data.task.labels) * (3 if is_pair else 1) > _MOST_JOINT_CLASSES


def _with_earlier_id(spec: RunSpec, earlier: RunSpec) -> RunSpec:
    """Give a spec the id of an earlier run, which stored its sets by name. That needs each name to mean the same."""
    sets = {}
    for key, evaluation in spec.evaluation_sets.items():
        if evaluation.name not in earlier.sets_in_id:
            sets[key] = evaluation
        elif earlier.sets_in_id[evaluation.name] != evaluation.rows_identity:
            return spec
        else:
            sets[key if evaluation.max_length else evaluation.name] = evaluation
    return spec.model_copy(update={"sets_in_id": earlier.sets_in_id, "evaluation_sets": sets})


@dataclass
class CellRuns:
    workspace: Workspace
    study: Study
    resolved: ResolvedInputs
    """The picks of `tune` are written into it."""
    cells: Mapping[CellKey, Cell]
    facts: Mapping[Checkpoint, ModelFacts]
    texts: Mapping[tuple[CellKey, int | None], TextFacts]
    """By cell, and by the `max_length` that the cell sets."""
    machine: Machine
    known_files: Mapping[str, SettingFile]
    specs: list[tuple[str, RunSpec, RunSpec | None]] = field(default_factory=list)
    """One spec for each distinct setting, with its recipe, and with that of the run which a method names."""
    later: list[Job] = field(default_factory=list)
    """A placeholder for each run that waits for a pick."""
    _members: dict[CellKey, list[Member]] = field(default_factory=dict)
    _first_specs: dict[CellKey, RunSpec] = field(default_factory=dict)
    _trained_before: dict[str, bool] = field(default_factory=dict)
    """For each finished run that lacks an evaluation: whether it kept its weights."""
    _memory_notes: dict[str, Note] = field(default_factory=dict)
    """By recipe."""
    _model_notes: dict[str, Note] = field(default_factory=dict)
    _ranked: list[tuple[tuple[int, ...], Job]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._children: dict[CellKey | None, list[Cell]] = defaultdict(list)
        for cell in self.cells.values():
            self._children[cell.source].append(cell)

    @property
    def jobs(self) -> list[Job]:
        """Return each run once, in the order in which they should start."""
        jobs: dict[str, Job] = {}
        for _, job in sorted(self._ranked, key=lambda pair: pair[0]):
            first = jobs.setdefault(job.id, job)
            assert isinstance(job.spec, RunSpec) and isinstance(first.spec, RunSpec)
            # These two are not in the id. A run that several recipes share gets them if any recipe asks.
            asked = job.spec.training.model_dump(include={"keep_weights", "gradient_checkpointing"})
            merged = first.spec.with_settings(**{name: True for name, is_on in asked.items() if is_on})
            jobs[job.id] = replace(first, spec=merged)
        return list(jobs.values())

    def training_of(self, key: CellKey) -> RunSettings:
        """Return the settings of a planned cell's runs. For a tuned cell, they are those of its first candidate."""
        return self._first_specs[key].training

    def members(self, key: CellKey) -> list[Member]:
        if key not in self._members:
            self._members[key] = []
            self._plan(self.cells[key])
        return self._members[key]

    def _plan(self, cell: Cell) -> None:
        sources = self.members(cell.source) if cell.source else []
        parents = {member.seed: member.run for member in sources if member.role != "trial"}
        start = parents.get(cell.seeds[0])
        as_parent = self._seeds_needed_as_parent(cell)
        seeds = list(dict.fromkeys([*cell.seeds, *as_parent]))
        specs = [self._spec(point, start) for point in map(cell.at, range(len(cell.candidates)))]
        specs = specs or [self._spec(cell, start)]
        named = self._first_specs[cell.source] if cell.source and cell.training.run_references else None
        if named:
            specs = [spec.model_copy(update={"source_model": named.model}) for spec in specs]
        self._first_specs[cell.recipe, cell.task] = specs[0]
        self.specs += [(cell.recipe, spec, named) for spec in specs]
        if cell.training.shots:  # This refuses a class with too few rows.
            for fold in range(specs[0].data.task.folds) or [None]:
                training_rows(specs[0].model_copy(update={"fold": fold}))
        picked: int | None = 0
        if cell.source and not start:
            picked = None
        elif cell.candidates:
            picked = self._tune(cell, specs)
        if picked is None:
            trials = sum(halving.round_sizes(len(specs), cell.budget)) - len(self._members[cell.recipe, cell.task])
            self.later += [self._job(specs[0])] * (trials + len(seeds))
            return
        keys = {evaluation.name: key for key, evaluation in specs[picked].evaluation_sets.items()}
        if keys:
            self.resolved.evaluation_keys[cell_key(cell.recipe, cell.task)] = keys
        for turn, seed in enumerate(seeds):
            parent = start if cell.written.share_start else parents.get(seed)
            spec = specs[picked].model_copy(update={"seed": seed, "start_from": parent})
            if spec.training.prompt:
                spec = spec.with_settings(prompt=spec.training.prompt.in_turn(turn))
            if seed in as_parent:
                spec = spec.with_settings(keep_weights=True)
                turn = turn - 1
            spec = self._as_stored(cell, spec)
            self._add(cell, cell.point, "" if cell.in_table and seed in cell.seeds else "source", spec, turn)

    def _as_stored(self, cell: Cell, spec: RunSpec) -> RunSpec:
        """Return the spec as that of a finished run, if there is one. Such a run needs at most more evaluations."""
        former = self._former_runs.get((cell.recipe, cell.task, spec.seed))
        same_runs = self._runs_with_sets_in_id.get(spec.id, {})
        if same_runs and (former in same_runs or not queue.result_of(self.workspace, spec.id)):
            spec = _with_earlier_id(spec, same_runs.get(former or "") or next(iter(same_runs.values())))
        result = queue.result_of(self.workspace, spec.id) if spec.evaluation_sets else None
        if result and result.run_type.is_fine_tuned and not spec.evaluation_sets.keys() <= result.splits.keys():
            # The kept weights have seen the rows of all folds.
            is_enough = result.has_weights and set(spec.out_of_fold_sets) <= result.splits.keys()
            self._trained_before[spec.id] = is_enough
            spec = spec.model_copy(update={"trained_as": spec.id if is_enough else None})
        return spec

    @cached_property
    def _runs_with_sets_in_id(self) -> dict[str, dict[str, RunSpec]]:
        """Return the runs from before workspace format 6 whose id holds their sets, by today's id and their own."""
        runs: dict[str, dict[str, RunSpec]] = defaultdict(dict)
        for spec in queue.specs_with_sets_in_id(self.workspace):
            runs[spec.model_copy(update={"sets_in_id": {}}).id][spec.id] = spec
        return runs

    @cached_property
    def _former_runs(self) -> dict[tuple[str, str, int], str]:
        with suppress(studies.MissingStudyError):
            former = studies.members(self.workspace, self.study.name, results=False)
            return {(run.recipe, run.task, run.seed): run.run for run in former if run.role != "trial"}
        return {}

    @property
    def notes(self) -> list[Note]:
        kept = sum(self._trained_before.values())
        notes = [*self._memory_notes.values(), *self._model_notes.values()]
        if kept:
            notes.append(Note.of("sets_from_kept_weights", count=kept))
        lost = len(self._trained_before) - kept
        if lost:
            notes.append(Note.of("sets_need_training", count=lost))
        return notes

    def _seeds_needed_as_parent(self, cell: Cell) -> list[int]:
        """Return the seeds of a cell that other runs start from. `settle` may have given those runs more seeds."""
        seeds: list[int] = []
        for child in self._children[cell.recipe, cell.task]:
            seeds += (
                child.seeds[:1] if child.written.share_start else [*child.seeds, *self._seeds_needed_as_parent(child)]
            )
        return seeds

    def _tune(self, cell: Cell, specs: list[RunSpec]) -> int | None:
        metric = PROTOCOLS[self.study.protocol].metrics(specs[0].data.task)[0]

        def trial(index: int, turn: int) -> float | None:
            holdout = specs[index].training.holdout or halving.HOLDOUT
            seed = halving.FIRST_TRIAL_SEED + turn
            spec = specs[index].with_settings(holdout=holdout, keep_weights=False, predict_test=False)
            spec = spec.model_copy(update={"seed": seed, "test_sets": None, "metrics": {}, "evaluation_sets": {}})
            self._add(cell, cell.candidates[index].point, "trial", spec, -1)
            result = queue.result_of(self.workspace, spec.id)
            if result:
                return result.splits["holdout"].metrics[metric]
            return math.nan if spec.id in self.resolved.lost_trials else None

        picked = halving.pick_best_point(len(specs), cell.budget, trial)
        if picked is not None:
            self.resolved.picks[cell_key(cell.recipe, cell.task)] = picked
        return picked

    def _add(self, cell: Cell, point: dict[str, Any], role: Role, spec: RunSpec, turn: int) -> None:
        member = Member(cell.recipe, cell.sweep, point, cell.model, cell.task, spec.seed, spec.id, role)
        self._members[cell.recipe, cell.task].append(member)
        # Order by seed, so that the table fills evenly. Within a seed, order by model, so that weights are loaded once.
        rank = (turn, list(self.resolved.models).index(cell.model), list(self.resolved.data).index(cell.task))
        self._ranked.append((rank, self._job(spec)))

    def _job(self, spec: RunSpec) -> Job:
        if spec.run_type.uses_transformer:
            seconds = run_seconds(spec, self.facts[spec.model], self.machine)
        else:
            seconds = spec.run_type.estimate_seconds(spec)
        return Job(spec.id, spec, seconds, self.resolved.cluster)

    def _spec(self, cell: Cell, start: str | None) -> RunSpec:
        """Return the spec of a cell's first seed."""
        resolved = self.resolved
        written = cell.written
        data = resolved.data_of(cell)
        model = resolved.checkpoint(cell)
        metrics = {name: resolved.metrics[name] for name in self.study.metrics_of(cell.task)}
        test_sets = resolved.test_sets[cell.task] if cell.training.predict_test else None
        spec = RunSpec(
            model=model, data=data, training=cell.training, seed=cell.seeds[0], test_sets=test_sets, metrics=metrics
        )
        if cell.run_type.has_scores:
            spec = spec.model_copy(update={"evaluation_sets": self._evaluations(cell)})
        if written.holdout or cell.candidates:
            copies = {"has_copies": has_copies(data), "has_copies_across_groups": has_copies_across_groups(data)}
            spec = spec.model_copy(update=copies)
        if not cell.run_type.uses_transformer:
            return spec.model_copy(update={"small": True, "memory": 1, "is_one_vs_rest": _has_many_classes(data)})
        facts = self.facts[model]
        texts = self.texts[(cell.recipe, cell.task), written.max_length]
        written = written.model_copy(update={"max_length": texts.max_length})
        if cell.source and written.start_from:  # The source run has already drawn the new weights.
            written = written.model_copy(update={"from_scratch": False, "lstm": False, "transfer_layers": None})
        try:
            training = facts.fit(data.task, written)
        except EvalcoreError as error:
            raise EvalcoreError(Message("{}: {}", refusal_prefix(cell), error)) from error
        methods = {name: resolved.methods[name] for name in training.methods if name in resolved.methods}
        for name, code in methods.items():
            given = training.methods[name]
            lacking = [key for key, item in code.info.settings.items() if item.is_required and key not in given]
            if lacking:
                raise EvalcoreError(f"'{cell.recipe}' needs a value for {name}.{lacking[0]}, which has no default.")
            training = training.model_copy(update={name: code.info.checked(name, given)})
        spec = spec.model_copy(
            update={
                "training": training,
                "small": facts.is_small_run(data.task, training),
                "methods": methods,
                "replaces_stock_class": facts.replaces_stock_class,
                "keeps_special_tokens": bool(texts.special_tokens),
                "prompt_fixes": tuple(texts.prompt_fixes),
                "calibrates_labels": texts.has_uneven_labels,
                "files": self._files(methods, training),
                "start_from": start,
            }
        )
        if training.prefix and written.prefix is None:
            self._model_notes[cell.model] = Note.of("default_prefix", model=cell.model, prefix=repr(training.prefix))
        if training.quantize:
            _require_quantizable(cell.recipe, spec)
        note = check_memory(cell.recipe, spec, facts, self.machine)
        if note:
            self._memory_notes.setdefault(cell.recipe, note)
        return spec.model_copy(update={"memory": memory_need(spec, facts).total})

    def _evaluations(self, cell: Cell) -> dict[str, Evaluation]:
        texts = self.texts.get(((cell.recipe, cell.task), cell.written.max_length))
        # Edited rows are cut where the task's are, so that the drop is that of the edits alone.
        evaluations = [
            Evaluation(
                data=data, max_length=texts.set_lengths.get(name) if texts and not data.task.edited_split else None
            )
            for name, data in self.resolved.evaluation_sets.get(cell.task, {}).items()
        ]
        return {evaluation.key: evaluation for evaluation in evaluations}

    def _files(self, methods: Mapping[str, MethodCode], training: Training) -> dict[str, SettingFile]:
        files = {}
        for name, code in methods.items():
            for value in setting_files.possible_paths(code, training.methods[name]):
                known = self.resolved.files.get(value) or self.known_files.get(value)
                if known:
                    files[value] = known
                elif path := setting_files.find_setting_file(value, code):
                    files[value] = setting_files.copy_setting_file(path, self.workspace.data)
        self.resolved.files |= files
        return files
