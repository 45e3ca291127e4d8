"""Export one run's model from a study."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from evalcore.analysis.arranging import arrange_table
from evalcore.analysis.columns import Column, leading_columns
from evalcore.analysis.runs import StudyRun
from evalcore.data.dataset import store_dataset
from evalcore.data.kind import kind_of
from evalcore.data.sampling import sample_rows
from evalcore.data.user.copies import find_copies
from evalcore.data.user.preparing import COPIED_FOLDS
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.report.model_card import model_card
from evalcore.report.model_usage import usage_section
from evalcore.report.sheet import Sheet
from evalcore.report.stock_folder import finish_for_stock
from evalcore.results.as_in_study import as_in_study
from evalcore.results.protocol_results import ProtocolResults
from evalcore.runs.checkpoint import is_adapter_folder, trained_checkpoint
from evalcore.runs.files import WEIGHTS_FOLDER
from evalcore.runs.input_format import INPUT_FORMAT_FILE, InputFormat
from evalcore.runs.spec import RunSpec
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.store import files, queue
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system.disk import copy_folder, output_folder
from evalcore.system.processes import NamedFunction, in_subprocess


@dataclass(frozen=True)
class ModelExport:
    protocol_results: ProtocolResults
    column: Column
    run: StudyRun
    is_median: bool
    all_rows: bool = False
    """Whether the recipe is trained again on every labelled row."""

    @property
    def workspace(self) -> Workspace:
        return self.protocol_results.results.workspace

    @cached_property
    def spec(self) -> RunSpec:
        spec = queue.spec_of(self.workspace, self.run.run)
        spec = spec.model_copy(update={"data": spec.data.model_copy(update={"root": self.workspace.data})})
        return _on_all_rows(spec) if self.all_rows else spec

    @property
    def weights_job_id(self) -> str:
        """Return the id of the job that has or will have the weights. A repeat has its own, and changes no table."""
        if self.run.final_result.has_weights and not self.all_rows:
            return self.run.run
        what = "weights on all rows" if self.all_rows else "weights"
        return hashlib.sha256(f"{what} of {self.run.run}".encode()).hexdigest()[:20]

    @property
    def weights(self) -> Path:
        return self.workspace.run_folder(self.weights_job_id, has_weights=True) / WEIGHTS_FOLDER

    def state(self) -> queue.JobState | None:
        """Return the state of the job that has the weights, or None if it has not been queued."""
        return queue.state_of(self.workspace, self.weights_job_id)

    @property
    def is_ready(self) -> bool:
        return queue.result_of(self.workspace, self.weights_job_id) is not None

    def train_again(self) -> None:
        spec = self.spec.with_settings(keep_weights=True).model_copy(update={"trained_as": None})
        cluster = self.protocol_results.results.resolved[self.run.study].cluster
        job = Job(self.weights_job_id, spec, self.run.final_result.seconds, cluster)
        queue.enqueue_standalone(self.workspace, job, made_for=self.run.run)
        ensure_scheduler(self.workspace)

    def differing(self) -> tuple[int, int]:
        """Return how many of the exported model's predictions differ from the stored run's, and the total."""
        if self.all_rows:
            return 0, 0
        folders = (self.protocol_results.results.files[self.run.run].folder, self.weights.parent)
        stored, again = (files.read_run_table(folder, "predictions", ["split", "prediction"]) for folder in folders)
        # Either may have evaluations that the other lacks.
        splits = set(stored["split"]) & set(again["split"])
        one, other = (
            table[table["split"].isin(splits)].sort_values("split", kind="stable")["prediction"].to_numpy()
            for table in (stored, again)
        )
        same = np.isclose(one, other, atol=1e-4) if one.dtype.kind == "f" else list(map(np.array_equal, one, other))
        return len(one) - int(np.sum(same)), len(one)

    @property
    def has_seen_scored_rows(self) -> bool:
        """Return whether the weights trained on the rows of the study's score. Kept weights under folds did."""
        return self.all_rows or bool(self.column.task.folds and not self.column.is_test)

    @cached_property
    def sets_trained_on(self) -> dict[str, int]:
        """Return how many rows of an evaluation set the weights have trained on, for each set that has some."""
        results = self.protocol_results.results
        counts = {}
        for name in self.run.stored_splits if self.all_rows else ():
            rows = results.dataset(self.run.run, name).read(name)
            copies = find_copies(self.spec.data.read("train"), rows, kind_of(self.column.task))
            counts[name] = int(copies.is_copied.sum())
        return {name: count for name, count in counts.items() if count}

    def sentences(self) -> list[str]:
        if self.has_seen_scored_rows:
            spec = self.spec
            held = " apart from the holdout" if self.spec.training.holdout else ""
            is_whole = not (spec.training.shots or spec.training.max_train_rows)
            rows = (
                f"all {spec.data.rows['train']:,} labelled rows{held}" if is_whole else "a draw from all labelled rows"
            )
            sentences = [
                f"These weights were trained on {rows}, including those that the study scored. So that score is not "
                "this model's own. It is that of other models of the same recipe."
            ]
            return sentences + [
                f"It has no score on {name}, because {count:,} of those rows are among its training rows, or nearly so."
                for name, count in self.sets_trained_on.items()
            ]
        seed = f"It is the run of seed {self.run.seed}" + (", whose score is the median." if self.is_median else ".")
        sentences = [seed] if self.run.final_result.is_seeded else []
        if self.run.outdated:
            sentences.append(f"It is outdated by a later fix, since {self.run.outdated.text}.")
        if self.weights_job_id != self.run.run:
            differing, total = self.differing()
            outcome = f"all {total:,} of its predictions equal the stored ones."
            if differing:
                outcome = (
                    f"{differing:,} of its {total:,} predictions differ from the stored ones, as on another device or "
                    "with other versions. The card's own scores are those of these weights, and the table is unchanged."
                )
            sentences.append(f"It was trained again for its weights, and {outcome}")
        return sentences

    @property
    def has_adapter(self) -> bool:
        return is_adapter_folder(self.weights)

    def require_adapter(self) -> None:
        """Refuse a run that has no adapter to export, if possible before it is trained again."""
        if "lora" not in self.spec.training.methods:
            raise EvalcoreError(f"'{self.run.recipe}' does not use LoRA, so it has no adapter.")
        if self.is_ready and not self.has_adapter:
            raise EvalcoreError(
                f"'{self.run.recipe}' kept a merged model. An adapter is kept only if its base is a checkpoint as it "
                "is, and not by an earlier evalcore."
            )

    def write(self, folder: Path, as_adapter: bool = False) -> None:
        """Write the model's folder atomically. An adapter is merged into its base model, unless it is asked for."""
        require_empty_folder(folder)
        if as_adapter:
            self.require_adapter()
        result = queue.result_of(self.workspace, self.weights_job_id)
        spec = self.spec
        assert result is not None
        damage = files.describe_damage(self.weights.parent, result)
        if damage:
            raise EvalcoreError(f"{damage} `evalcore doctor --repair` trains that run again.")
        usage = InputFormat.of_run(spec, result).model_copy(update={"task": self.column.task})
        result = as_in_study(result, spec.data, self.run.stored_splits)
        if self.all_rows or self.column.task.folds:  # Only rows that it never saw give a score.
            unseen = {*self.run.stored_splits, *([] if self.all_rows else ["test"])} - self.sets_trained_on.keys()
            splits = {split: scored for split, scored in result.splits.items() if split in unseen}
            result = result.model_copy(update={"splits": splits})
        table, _ = arrange_table(self.protocol_results.table, [], [self.run.recipe], [self.column.title], {})
        with output_folder(folder) as scratch:
            if self.has_adapter and not as_adapter:
                in_subprocess(NamedFunction("evalcore.models.merging:write_merged"))(
                    trained_checkpoint(self.weights, spec.model), scratch
                )
            else:
                copy_folder(self.weights, scratch)
            scratch.chmod(0o755)
            if spec.run_type.is_fine_tuned:
                usage = finish_for_stock(scratch, usage)
            how_to_use = usage_section(spec, usage, scratch)
            card = model_card(
                Sheet(table), self.protocol_results, self.column, spec, result, self.sentences(), how_to_use
            )
            (scratch / INPUT_FORMAT_FILE).write_text(usage.model_dump_json(indent=1), encoding="utf-8")
            (scratch / "README.md").write_text(card, encoding="utf-8")


def _on_all_rows(spec: RunSpec) -> RunSpec:
    """Add every labelled split to the training rows. A holdout stays only if something is picked on it."""
    data = spec.data
    settings = spec.training
    if settings.shots:
        raise EvalcoreError("A recipe with shots is about a few rows. Choose one without them to train on all.")
    splits = [split for split in data.rows if not (data.task.folds and split == "validation")]
    rows = pd.concat([data.read(split).drop(columns=COPIED_FOLDS, errors="ignore") for split in splits])
    rows = rows.reset_index(drop=True)
    # A run needs a main split, for its geometry and its timing. That score is never shown.
    main = data.task.main_split
    both = {"train": rows, main: sample_rows(data.read(main), 200).drop(columns="fold", errors="ignore")}
    task = data.task.model_copy(update={"folds": 0, "rows": {split: len(frame) for split, frame in both.items()}})
    whole = store_dataset(task, both, data.source, data.root).model_copy(update={"columns": data.columns})
    picks_epoch = settings.pick_epoch == "best" and bool(settings.holdout)
    spec = spec.with_settings(
        max_train_rows=None,
        predict_test=False,
        pick_epoch="best" if picks_epoch else "last",
        holdout=settings.holdout if picks_epoch or settings.pick_threshold else 0,
    )
    return spec.model_copy(update={"data": whole, "test_sets": None, "metrics": {}, "trained_as": None})


def require_empty_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EvalcoreError(f"{folder} already exists, and is not an empty folder. Name another.")


def choose_run(
    protocol_results: ProtocolResults, recipe: str | None, task: str | None, seed: int | None, all_rows: bool = False
) -> ModelExport:
    """Choose the run to export. Without a seed it is the median by the reported score, or the lower of two medians."""
    names = [row.name for row in protocol_results.table.measured]
    rows = protocol_results.rows_of(recipe) if recipe else names
    if len(rows) != 1:
        raise EvalcoreError(f"Name one row with --recipe. {suggest_name(recipe or '', rows or names)}")
    scores = [score for score in protocol_results.scores if score.recipe == rows[0]]
    titles = {score.column for score in scores}
    columns = {
        name: column for name, column in leading_columns(protocol_results.columns).items() if column.title in titles
    }
    if not columns:
        raise EvalcoreError(f"'{rows[0]}' has no finished run.")
    named = [c for c in columns.values() if task in (None, c.task.name, c.task.title)]
    if len(named) != 1:
        raise EvalcoreError(
            f"Name one of the tasks that '{rows[0]}' has finished with --task. {suggest_name(task or '', columns)}"
        )
    scores = sorted(
        (score for score in scores if score.column == named[0].title), key=lambda score: (score.value, score.seed)
    )
    by_seed = {score.seed: score for score in scores}
    if seed is not None and seed not in by_seed:
        raise EvalcoreError(f"Seed {seed} has no finished run. Those that have: {sorted(by_seed)}.")
    score = scores[(len(scores) - 1) // 2] if seed is None else by_seed[seed]
    run = next(run for run in protocol_results.runs if (run.run, run.recipe) == (score.run, score.recipe))
    if run.run_type.is_imported:
        raise EvalcoreError(f"'{rows[0]}' was imported, so its model is not here.")
    if not run.run_type.makes_a_model:
        raise EvalcoreError(f"'{rows[0]}' trains nothing. Its model is {run.model}, as it is.")
    return ModelExport(protocol_results, named[0], run, is_median=seed is None and len(scores) > 1, all_rows=all_rows)
