"""Read the files of a run."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from evalcore.errors import EvalcoreError, one_line
from evalcore.runs.files import RESULT_FILE, WEIGHTS_FOLDER
from evalcore.runs.kept_states import STATES_TABLE
from evalcore.runs.result import RunResult
from evalcore.store.workspace import Workspace


class DamagedRunError(EvalcoreError):
    """A finished run's file is missing or unreadable."""


def run_folder_of(workspace: Workspace, run_id: str, result: RunResult) -> Path:
    return workspace.run_folder(run_id, result.has_weights)


def _read(run_folder: Path, name: str, columns: list[str] | None = None) -> pa.Table:
    path = run_folder / f"{name}.parquet"
    try:
        content = pa.BufferReader(path.read_bytes())
        with parquet.ParquetFile(content, page_checksum_verification=True, pre_buffer=False) as file:
            return file.read(columns, use_threads=False)
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise DamagedRunError(f"Cannot read {path}: {one_line(error).rstrip('.')}.") from error


def read_run_table(run_folder: Path, name: str, columns: list[str] | None = None) -> pd.DataFrame:
    """Read a run's `predictions`, `geometry` or `curve`."""
    table = _read(run_folder, name, columns)
    try:
        return table.to_pandas(use_threads=False)
    except (ValueError, KeyError, pa.ArrowException) as error:  # pandas' own metadata in the file has no checksum.
        raise DamagedRunError(f"Cannot read {run_folder / name}.parquet: {one_line(error).rstrip('.')}.") from error


def read_answers(run_folder: Path, split: str, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Read some columns of the predictions on `split` or `split:part`.

    This is several times faster than `read_run_table`.
    """
    table = _read(run_folder, "predictions")
    (split, _, part) = split.partition(":")
    try:
        chosen = compute.equal(table.column("split"), _scalar(split))
        if part:
            chosen = compute.and_(chosen, compute.equal(table.column("part"), _scalar(part)))
        return {name: table.column(name).filter(chosen).to_numpy() for name in names}
    except KeyError as error:
        raise DamagedRunError(f"Cannot read {run_folder / 'predictions.parquet'}: it lacks a column.") from error


@cache
def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def describe_damage(run_folder: Path, result: RunResult) -> str:
    """Describe what is wrong with a finished run's files. Return '' if they are intact."""
    tables = {path.stem for path in run_folder.glob("*.parquet")}
    if result.splits and result.run_type.has_predictions:
        tables.add("predictions")
    if result.run_type.uses_transformer:
        tables |= {"geometry", "curve"}
    if result.has_geometry and not result.has_outdated_geometry:
        tables.add(STATES_TABLE)
    try:
        for name in sorted(tables):
            read_run_table(run_folder, name)
        if RunResult.model_validate_json((run_folder / RESULT_FILE).read_bytes()) != result:
            return f"{run_folder / RESULT_FILE} is not the result that was recorded."
    except DamagedRunError as error:
        return str(error)
    except (OSError, ValueError) as error:
        return f"Cannot read {run_folder / RESULT_FILE}: {type(error).__name__}."
    if result.has_weights and not any((run_folder / WEIGHTS_FOLDER).glob("*.safetensors")):
        return f"The weights in {run_folder} are gone."
    return ""


def log_tail(workspace: Workspace, name: str, size: int = 60_000) -> str:
    try:
        with workspace.log(name).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
