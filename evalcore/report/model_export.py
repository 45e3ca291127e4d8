"""Export one run's model from a study."""

import hashlib
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from evalcore.analysis.arranging import arrange_table
from evalcore.analysis.columns import Column, leading_columns
from evalcore.analysis.runs import StudyRun
from evalcore.config.input_format import INPUT_FORMAT_FILE, InputFormat
from evalcore.config.run import WEIGHTS_FOLDER, RunSpec
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.report.model_card import model_card
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.store import files, queue
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system.disk import output_folder


@dataclass(frozen=True)
class ModelExport:
    protocol_results: ProtocolResults
    column: Column
    run: StudyRun
    is_median: bool

    @property
    def workspace(self) -> Workspace:
        return self.protocol_results.results.workspace

    @cached_property
    def spec(self) -> RunSpec:
        return queue.spec_of(self.workspace, self.run.run)

    @property
    def weights_job_id(self) -> str:
        """Return the id of the job that has or will have the weights. A repeat has its own id, so that it changes no
        table.
        """
        if self.run.final_result.has_weights:
            return self.run.run
        return hashlib.sha256(f"weights of {self.run.run}".encode()).hexdigest()[:20]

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
        spec = self.spec.model_copy(update={"training": self.spec.training.model_copy(update={"keep_weights": True})})
        cluster = self.protocol_results.results.resolved[self.run.study].cluster
        job = Job(self.weights_job_id, spec, self.run.final_result.seconds, cluster)
        queue.enqueue_standalone(self.workspace, job)
        ensure_scheduler(self.workspace)

    def differing(self) -> tuple[int, int]:
        """Return how many of the exported model's predictions differ from the stored run's, and the total."""
        stored = files.read_run_table(
            self.protocol_results.results.files[self.run.run].folder, "predictions", ["prediction"]
        )
        again = files.read_run_table(self.weights.parent, "predictions", ["prediction"])
        one, other = stored["prediction"].to_numpy(), again["prediction"].to_numpy()
        same = np.isclose(one, other, atol=1e-4) if one.dtype.kind == "f" else list(map(np.array_equal, one, other))
        return len(one) - int(np.sum(same)), len(one)

    def sentences(self) -> list[str]:
        seed = f"It is the run of seed {self.run.seed}" + (", whose score is the median." if self.is_median else ".")
        sentences = [seed] if self.run.final_result.trained else []
        if self.run.outdated:
            sentences.append(f"It is outdated by a later fix, since {self.run.outdated.reason}.")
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

    def write(self, folder: Path) -> None:
        """Write the model's folder atomically."""
        require_empty_folder(folder)
        result, spec, results = (
            queue.result_of(self.workspace, self.weights_job_id),
            self.spec,
            self.protocol_results.results,
        )
        assert result is not None
        if damage := files.describe_damage(self.weights.parent, result):
            raise EvalcoreError(f"{damage} `evalcore doctor --repair` trains that run again.")
        data = results.dataset(self.run.run)
        usage = InputFormat(
            task=self.column.task,
            is_pair="text2" in (rows := data.read(self.column.split)) and bool(rows["text2"].any()),
            columns=data.columns,
            max_length=spec.training.max_length,
            stride=spec.training.stride,
            threshold=result.provenance.threshold,
            keeps_special_tokens=spec.keeps_special_tokens,
        )
        table, _ = arrange_table(self.protocol_results.table, [], [self.run.recipe], [self.column.title], {})
        card = model_card(Sheet(table), self.protocol_results, self.column, spec, result, self.sentences())
        with output_folder(folder) as scratch:
            shutil.copytree(self.weights, scratch, copy_function=shutil.copyfile)
            scratch.chmod(0o755)
            (scratch / INPUT_FORMAT_FILE).write_text(usage.model_dump_json(indent=1), encoding="utf-8")
            (scratch / "README.md").write_text(card, encoding="utf-8")


def require_empty_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EvalcoreError(f"{folder} already exists, and is not an empty folder. Name another.")


def choose_run(
    protocol_results: ProtocolResults, recipe: str | None, task: str | None, seed: int | None
) -> ModelExport:
    """Choose the run to export. Without a seed it is the median by the reported score, or the lower of two medians."""
    names = [row.name for row in protocol_results.table.measured]
    if len(rows := protocol_results.rows_of(recipe) if recipe else names) != 1:
        raise EvalcoreError(f"Name one row with --recipe. {suggest_name(recipe or '', rows or names)}")
    scores = [score for score in protocol_results.scores if score.recipe == rows[0]]
    titles = {score.column for score in scores}
    columns = {
        name: column for name, column in leading_columns(protocol_results.columns).items() if column.title in titles
    }
    if not columns:
        raise EvalcoreError(f"'{rows[0]}' has no finished run.")
    if len(named := [c for c in columns.values() if task in (None, c.task.name, c.task.title)]) != 1:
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
    if not run.settings.trains:
        raise EvalcoreError(f"'{rows[0]}' trains nothing. Its model is {run.model}, as it is.")
    return ModelExport(protocol_results, named[0], run, is_median=seed is None and len(scores) > 1)
