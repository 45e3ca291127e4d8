"""Turn the predictions or scores that another tool made into finished runs."""

import glob
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from evalcore.config.model_names import IMPORTED
from evalcore.config.recipe_types import ImportedScores
from evalcore.config.run_details import ImportDetails, ImportedScoresDetails
from evalcore.config.sweep import Cell
from evalcore.data.dataset import RESULTS_VERSION, Dataset, fingerprint_rows
from evalcore.data.imported.joining import RowCountError, ScoredRows
from evalcore.data.imported.predictions_file import JoinedPredictions, read_predictions
from evalcore.data.imported.scores_file import ScoredRun
from evalcore.data.imported.seed_names import seeds_in_names
from evalcore.data.sampling import sample_rows
from evalcore.errors import EvalcoreError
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
    joined_by: tuple[str, ...] = ()
    """The columns by which its predictions were joined to the rows."""


def predictions_path(cell: Cell, seed: int, split: str) -> Path:
    pattern = cell.model.removeprefix(IMPORTED)
    for name, value in {"task": cell.task, "seed": seed, "split": split}.items():
        pattern = pattern.replace(f"{{{name}}}", str(value))
    return require_allowed(expand_home(pattern))


def files_by_seed(cell: Cell, splits: Iterable[str]) -> dict[int, dict[str, Path]]:
    """Find each seed's file for each split. A `*` takes every file that it matches, whatever the study's seeds are."""
    files: dict[int, dict[str, Path]] = defaultdict(dict)
    for split in splits:
        if has_wildcard(cell.model):
            pattern = predictions_path(cell, 0, split)
            matches = glob.glob(glob.escape(str(pattern)).replace("[*]", "*"))  # noqa: PTH207
            paths = dict(zip(seeds_in_names(matches), map(Path, matches), strict=True))
        else:
            paths = {seed: predictions_path(cell, seed, split) for seed in cell.seeds}
        for seed, path in paths.items():
            if require_allowed(path).is_file():
                files[seed][split] = path
    return dict(sorted(files.items())) if has_wildcard(cell.model) else files


def has_wildcard(model: str) -> bool:
    return "*" in model and "{seed}" not in model


def _read_split(path: Path, data: Dataset, split: str) -> JoinedPredictions:
    scored = ScoredRows(data.read(split), data.read_other_columns(split), data.columns)
    return read_predictions(path, data.task, scored)


def _read_unnamed_splits(path: Path, data: Dataset) -> dict[str, JoinedPredictions]:
    """Read a file whose path names no split, for each split that it fits. Only a join can show that it has both."""
    main = data.task.main_split
    found: dict[str, JoinedPredictions] = {}
    errors = []
    for split in dict.fromkeys([main, *(["test"] if "test" in data.rows else [])]):
        try:
            joined = _read_split(path, data, split)
        except EvalcoreError as error:
            errors.append(error)
            continue
        if not found or joined.has_further_rows:
            found[split] = joined
    if not found:
        # The split whose size fits has the more telling error.
        raise next((error for error in errors if not isinstance(error, RowCountError)), errors[0])
    return found


def import_predictions(
    cell: Cell, seed: int, paths: Mapping[str, Path], data: Dataset, sets: Mapping[str, Dataset]
) -> ImportedRun | None:
    """Read and score one seed's files. Return None if it has none for the task itself."""
    task = data.task
    if not paths.keys() & {task.main_split, "test"}:
        return None
    if "{split}" in cell.model:
        joined = {split: _read_split(path, sets.get(split, data), split) for split, path in paths.items()}
    else:
        joined = _read_unnamed_splits(paths[task.main_split], data)

    # The study's row limit applies, so that this run can be paired with runs that are trained here.
    rows = {split: sample_rows(sets.get(split, data).read(split), cell.training.max_eval_rows) for split in joined}
    predictions = {split: joined[split].frame.loc[rows[split].index] for split in joined}
    files = list(dict.fromkeys(str(paths[split]) for split in joined))
    provenance = Provenance(data=data.source, fingerprint=data.fingerprint)
    output = RunOutput(rows, predictions, provenance, ImportDetails(files=files, reader_version=RESULTS_VERSION))

    table = predictions_table(output)
    answers = fingerprint_rows(table.drop(columns="logits", errors="ignore"))
    identity = [data.fingerprint, task.name, task.kind, task.metrics[0], answers, seed]
    if task.by_characters:
        identity.append("by_characters")
    if task.positive == 0:
        identity.append("positive")
    identity += [sets[split].fingerprint for split in joined if split in sets]
    probabilities = [fingerprint_rows(table[["logits"]])] if "logits" in table else []
    result = score_output(
        cell.run_type, data, cell.training, output, {name: Evaluation(data=rows) for name, rows in sets.items()}
    )
    return ImportedRun(_run_id([*identity, *probabilities]), result, output, tuple(next(iter(joined.values())).by))


def import_scores(scored: ScoredRun) -> ImportedRun:
    """Turn one run of a file of scores into a finished run. Its splits have no rows and no fingerprint."""
    splits = {
        split: SplitResult(metrics=metrics, collapsed=False, rows=0, fingerprint="")
        for split, metrics in scored.scores.items()
    }
    details = ImportedScoresDetails(
        files=[scored.file],
        reader_version=RESULTS_VERSION,
        seed_is_known=scored.seed_is_known,
        epoch_picked_on="validation" if scored.is_best_epoch else None,
    )
    result = RunResult(type=ImportedScores().tag, splits=splits, details=details, provenance=Provenance())
    identity = ["scores", scored.task, scored.scores, scored.seed, scored.seed_is_known]
    if scored.is_best_epoch:
        identity.append("best epoch")
    return ImportedRun(_run_id(identity), result, RunOutput({}, {}, result.provenance, details))


def _run_id(identity: list[object]) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:20]
