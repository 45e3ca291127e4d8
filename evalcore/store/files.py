"""Reading the files of a run."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from evalcore.errors import EvalcoreError, one_line
from evalcore.store.workspace import Workspace


class DamagedRunError(EvalcoreError):
    """A finished run's file is missing or unreadable."""


def folder(workspace: Workspace, run_id: str, result: dict[str, Any]) -> Path:
    return workspace.run_folder(run_id, bool(result.get("has_weights")))


def read_table(run_folder: Path, name: str, columns: list[str] | None = None) -> pd.DataFrame:
    """`name` is `predictions`, `geometry` or `curve`."""
    path = run_folder / f"{name}.parquet"
    try:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(columns, use_threads=False).to_pandas(use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise DamagedRunError(f"Cannot read {path}: {one_line(error)}") from error


def log_tail(workspace: Workspace, name: str, size: int = 60_000) -> str:
    try:
        with workspace.log(name).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
