"""Turn the predictions or scores that another tool made into finished runs."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evalcore.config.model_names import IMPORTED
from evalcore.config.recipe_types import ImportedScores
from evalcore.config.sweep import Cell
from evalcore.data.dataset import READER_VERSION, Dataset, fingerprint_rows
from evalcore.data.imported.predictions_file import read_predictions, split_by_length
from evalcore.data.imported.scores_file import ScoredRun
from evalcore.data.sampling import sample_rows
from evalcore.runs.context import RunOutput
from evalcore.runs.evaluation import Evaluation
from evalcore.runs.result import Provenance, RunResult, SplitResult
from evalcore.runs.scoring import predictions_table, score_output
from evalcore.system.paths import expand_home, require_allowed


@dataclass(frozen=True)
class ImportedRun:
    id: str
    result: RunResult
    output: RunOutput
    id_without_probabilities: str = ""
    """The id that it had in the releases that did not read them."""


def predictions_path(cell: Cell, seed: int, split: str) -> Path:
    pattern = cell.model.removeprefix(IMPORTED)
    for name, value in {"task": cell.task, "seed": seed, "split": split}.items():
        pattern = pattern.replace(f"{{{name}}}", str(value))
    return require_allowed(expand_home(pattern))


def import_predictions(cell: Cell, seed: int, data: Dataset, sets: Mapping[str, Dataset]) -> ImportedRun | None:
    """Read and score one seed's files. Return None if it has none."""
    task = data.task
    candidates = {split: predictions_path(cell, seed, split) for split in (*data.rows, *sets) if split != "train"}
    paths = {split: path for split, path in candidates.items() if path.is_file()}
    if paths and "{split}" not in cell.model:
        paths = {split_by_length(paths[task.main_split], data): paths[task.main_split]}
    if not paths.keys() & {task.main_split, "test"}:
        return None

    rows = {}
    predictions = {}
    for split, path in paths.items():
        source = sets.get(split, data)
        all_rows = source.read(split)
        # The study's row limit applies, so that this run can be paired with runs that are trained here.
        rows[split] = sample_rows(all_rows, cell.training.max_eval_rows)
        other_columns = source.others.read(split) if split in source.other_columns else None
        predictions[split] = read_predictions(path, source.task, all_rows, other_columns).loc[rows[split].index]
    files = list(map(str, paths.values()))
    provenance = Provenance(files=files, data=data.source, fingerprint=data.fingerprint, reader_version=READER_VERSION)
    output = RunOutput(rows, predictions, provenance)

    table = predictions_table(output)
    answers = fingerprint_rows(table.drop(columns="logits", errors="ignore"))
    identity = [data.fingerprint, task.name, task.kind, task.metrics[0], answers, seed]
    if task.by_characters:
        identity.append("by_characters")
    if task.positive == 0:
        identity.append("positive")
    identity += [sets[split].fingerprint for split in paths if split in sets]
    probabilities = [fingerprint_rows(table[["logits"]])] if "logits" in table else []
    result = score_output(
        cell.run_type, data, cell.training, output, {name: Evaluation(data=rows) for name, rows in sets.items()}
    )
    return ImportedRun(_run_id([*identity, *probabilities]), result, output, _run_id(identity))


def import_scores(scored: ScoredRun) -> ImportedRun:
    """Turn one run of a file of scores into a finished run. Its splits have no rows and no fingerprint."""
    splits = {
        split: SplitResult(metrics=metrics, collapsed=False, rows=0, fingerprint="")
        for split, metrics in scored.scores.items()
    }
    provenance = Provenance(files=[scored.file], seed_is_known=scored.seed_is_known, reader_version=READER_VERSION)
    picked_on = "validation" if scored.is_best_epoch else None
    result = RunResult(type=ImportedScores().tag, splits=splits, epoch_picked_on=picked_on, provenance=provenance)
    identity = ["scores", scored.task, scored.scores, scored.seed, scored.seed_is_known]
    if picked_on:
        identity.append("best epoch")
    return ImportedRun(_run_id(identity), result, RunOutput({}, {}, provenance))


def _run_id(identity: list[object]) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:20]
