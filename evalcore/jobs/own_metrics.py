"""Reading the user's own metrics of finished runs."""

import contextlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np

from evalcore.errors import EvalcoreError
from evalcore.processes import ask
from evalcore.spec.code import Code
from evalcore.store import files
from evalcore.store.workspace import Workspace
from evalcore.tasks.task import Task
from evalcore.training.own_metrics import table_name


def add_missing(workspace: Workspace, wanted: Iterable[tuple[Code, Task, Path]]) -> None:
    """For runs that finished before the metric was named, and for imported predictions. Never an archive's code."""
    questions = {
        (code.identity, folder): {"code": code.model_dump(), "task": task.model_dump(), "folder": str(folder)}
        for code, task, folder in wanted
        if code.trusted and not _file(code, folder).exists() and (folder / "predictions.parquet").exists()
    }
    if questions:
        with contextlib.suppress(EvalcoreError):  # then `read` says that they are missing
            root = {"root": str(workspace.data)}
            ask("evalcore.training.own_metrics", [question | root for question in questions.values()])


def read(code: Code, folder: Path) -> dict[str, np.ndarray]:
    """By split: the score, and then each draw's. An error's message says why there are none."""
    if not _file(code, folder).exists():
        raise EvalcoreError(
            "it could not be computed." if code.trusted else "its code came in an archive, and is not run."
        )
    return _read(folder, table_name(code), _file(code, folder).stat().st_mtime_ns)


def _file(code: Code, folder: Path) -> Path:
    return folder / f"{table_name(code)}.parquet"


@lru_cache(maxsize=8192)
def _read(folder: Path, name: str, _stamp: int) -> dict[str, np.ndarray]:
    table = files.read_table(folder, name)
    if "error" in table:
        raise EvalcoreError(table["error"][0])
    return {split: table[split].to_numpy() for split in table}
