"""Predictions made elsewhere, as finished runs."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evalcore.disk import publish_folder, scratch_name
from evalcore.paths import allowed, expanded
from evalcore.spec.run import RESULT_FILE, RunResult, SplitResult
from evalcore.spec.study import IMPORTED
from evalcore.spec.sweep import Cell
from evalcore.store import queue
from evalcore.store.workspace import Workspace
from evalcore.tasks.dataset import Dataset, fingerprint
from evalcore.tasks.predictions_file import read_predictions
from evalcore.training.rows import sample, subset_note
from evalcore.training.scoring import split_results


@dataclass(frozen=True)
class Imported:
    id: str
    result: RunResult
    predictions: pd.DataFrame


def path_of(cell: Cell, seed: int, split: str) -> Path:
    pattern = cell.model.removeprefix(IMPORTED)
    for name, value in {"task": cell.task, "seed": seed, "split": split}.items():
        pattern = pattern.replace(f"{{{name}}}", str(value))
    return allowed(expanded(pattern))


def read_run(cell: Cell, seed: int, data: Dataset) -> Imported | None:
    """None if this seed has no file. The study's row limit applies, so that it pairs with the runs trained here."""
    task, frames, files = data.task, [], []
    splits: dict[str, SplitResult] = {}
    for split in [name for name in data.rows if name != "train"] if "{split}" in cell.model else [task.main_split]:
        if (path := path_of(cell, seed, split)).is_file():
            whole = data.read(split)
            rows = sample(whole, cell.training.max_eval_rows)
            predictions = read_predictions(path, task, whole).loc[rows.index]
            subset = subset_note(data, cell.training, split, len(rows))
            splits |= split_results(task, split, predictions, fingerprint(rows), subset)
            frames.append(predictions.assign(split=split))
            files.append(str(path))
    if task.main_split not in splits:
        return None
    provenance = {"files": files, "data": data.source, "fingerprint": data.fingerprint}
    result = RunResult(
        splits=splits, trained=True, imported=True, epoch=0, geometry={}, seconds=0, provenance=provenance
    )
    predictions = pd.concat(frames, ignore_index=True)
    decisive = [data.fingerprint, task.name, task.kind, task.metrics[0], fingerprint(predictions), seed]
    if task.by_characters:
        decisive.append("by_characters")
    return Imported(hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:20], result, predictions)


def store_run(workspace: Workspace, run: Imported) -> None:
    if not (folder := workspace.run_folder(run.id, has_weights=False)).exists():
        scratch = scratch_name(folder)
        scratch.mkdir(parents=True)
        try:
            run.predictions.to_parquet(scratch / "predictions.parquet", index=False, write_page_checksum=True)
            (scratch / RESULT_FILE).write_text(run.result.model_dump_json(indent=1), encoding="utf-8")
            publish_folder(scratch, folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    queue.record_imported(workspace, run.id, run.result.model_dump(mode="json"))
