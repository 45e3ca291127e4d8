"""A stored copy of a task's rows. Runs read the copy, so later edits to the source do not change them."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ConfigDict

from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, one_line
from evalcore.system.disk import atomic_folder
from evalcore.system.paths import safe_join

READER_VERSION = 1
"""Raise this when a fix changes what is read from some files. `results/outdated.py` then finds the affected studies."""


class Dataset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    task: Task
    fingerprint: str
    source: str
    rows: dict[str, int]
    mean_characters: float
    """The mean length of a training row, for the time estimate."""
    root: Path
    """The folder that holds the copies, each under its fingerprint."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """Notes and warnings come from reading a user's files. Every launch shows them."""
    columns: dict[str, str | list[str]] = {}
    """The columns that were read from a user's file, by role."""
    other_columns: dict[str, list[str]] = {}
    """The remaining columns, by scored split. They do not affect a result, so they are stored separately."""
    others_fingerprint: str = ""
    reader_version: int = 0
    """For a user's files: the `READER_VERSION` that read them."""

    @property
    def others(self) -> "Dataset":
        rows = {split: self.rows.get(split, 0) for split in self.other_columns}
        return self.model_copy(update={"fingerprint": self.others_fingerprint, "rows": rows})

    def read(self, split: str) -> pd.DataFrame:
        path = safe_join(self.root, f"{self.fingerprint}/{split}.parquet")
        try:
            return pd.read_parquet(path, page_checksum_verification=True)
        except (OSError, ValueError) as error:
            raise EvalcoreError(
                f"The stored rows in {path} are damaged. Remove that folder, and launch the study again to restore "
                f"it. {one_line(error)}"
            ) from error

    def is_intact(self) -> bool:
        try:
            return joint_fingerprint({split: self.read(split) for split in self.rows}) == self.fingerprint
        except (EvalcoreError, TypeError):
            return False


def fingerprint_rows(frame: pd.DataFrame) -> str:
    """Hash the content and order of the rows. The hash does not depend on any library's file format."""
    digest = hashlib.sha256()
    for name in sorted(frame.columns):
        digest.update(json.dumps([name, frame[name].tolist()], default=list).encode())
    return digest.hexdigest()[:20]


def joint_fingerprint(splits: Mapping[str, pd.DataFrame]) -> str:
    parts = json.dumps({split: fingerprint_rows(frame) for split, frame in splits.items()}, sort_keys=True)
    return hashlib.sha256(parts.encode()).hexdigest()[:20]


def store_dataset(task: Task, splits: Mapping[str, pd.DataFrame], source: str, root: Path) -> Dataset:
    folder = root / joint_fingerprint(splits)
    if folder.exists():
        os.utime(folder)  # Otherwise a clean-up could remove it before the study is stored.
    else:
        with atomic_folder(folder) as scratch:
            for split, frame in splits.items():
                frame.to_parquet(scratch / f"{split}.parquet", index=False, write_page_checksum=True)
    train = splits["train"] if "train" in splits else next(iter(splits.values()))
    return Dataset(
        task=task,
        fingerprint=folder.name,
        source=source,
        rows={split: len(frame) for split, frame in splits.items()},
        mean_characters=sum(float(train[name].str.len().mean()) for name in ("text", "text2") if name in train),
        root=root,
    )
