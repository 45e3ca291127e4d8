"""Where a finished run's files are, and its predictions as one table reads them."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from evalcore.analysis.runs import StudyRun
from evalcore.data.task import SPLIT_NAMES
from evalcore.results.shared_rows import SharedRows
from evalcore.runs.result import SplitResult
from evalcore.runs.scoring import split_results
from evalcore.store import files
from evalcore.store.workspace import Workspace


@dataclass(frozen=True)
class RunFiles:
    """It is also the key of the caches of that run."""

    folder: Path
    finished: float | None
    """A run that is trained again has the same folder, but may have other scores."""
    has_class_probabilities: bool
    splits_of_sets: tuple[tuple[str, str], ...]
    """The name of each evaluation set, with that of its split in these files."""
    shared: SharedRows | None = None
    """If the table has other versions of its task: the rows that all of them score."""

    @classmethod
    def of(cls, workspace: Workspace, run: StudyRun, shared: SharedRows | None) -> "RunFiles":
        folder = files.run_folder_of(workspace, run.run, run.final_result)
        return cls(folder, run.finished, run.run_type.has_class_probabilities, tuple(run.stored_splits.items()), shared)

    def stored_split(self, name: str) -> str:
        return dict(self.splits_of_sets).get(name, name)

    def predictions(self, split: str) -> pd.DataFrame:
        frame = files.read_run_table(self.folder, "predictions")
        split, _, part = split.partition(":")
        frame = frame[frame["split"] == self.stored_split(split)].assign(split=split)
        frame = frame.dropna(axis=1, how="all")  # Other splits may have more columns.
        frame = (frame[frame["part"] == part] if part else frame).reset_index(drop=True)
        return self.shared.narrowed(frame, split) if self.shared and split in SPLIT_NAMES else frame


def on_shared_rows(run: StudyRun, run_files: RunFiles) -> StudyRun:
    """Score a run again, on the rows that it shares with the runs of other versions of its task."""
    result = run.final_result
    if not (run_files.shared and run.run_type.has_predictions):
        return run
    again = {
        split: _score(run_files, split, result.splits[split].rows)
        for split in run_files.shared.rows
        if split in result.splits
    }
    return replace(run, result=result.model_copy(update={"splits": result.splits | again}))


@lru_cache(maxsize=20_000)
def _score(run_files: RunFiles, split: str, stored_rows: int) -> SplitResult:
    shared = run_files.shared
    assert shared is not None
    predictions = run_files.predictions(split)
    count = len(predictions)
    subset = f"{count:,} rows that all versions have" if count < stored_rows else ""
    return split_results(shared.task, split, predictions, shared.fingerprints[split], subset)[split]
