"""A frozen copy of a task's rows. Runs read this copy, so editing the source later cannot change them."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ConfigDict

from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, one_line
from evalcore.system.disk import publish_folder, scratch_name
from evalcore.system.paths import inside

READER_VERSION = 1
"""Goes up when a fix changes what is read from some files. `outdated.py` then finds the studies that it touches."""


class Dataset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    task: Task
    fingerprint: str
    source: str
    rows: dict[str, int]
    mean_characters: float
    """Of a training row, for the time estimate."""
    root: Path
    """The folder that holds the frozen copies, each under its fingerprint."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """From reading a user's files. Each launch says both."""
    columns: dict[str, str | list[str]] = {}
    """By role: those of a user's file that were read."""
    other_columns: dict[str, list[str]] = {}
    """By scored split: those that were not. They decide no result, so they are frozen apart."""
    others_fingerprint: str = ""
    reader_version: int = 0
    """For a user's files: the `READER_VERSION` that read them."""

    @property
    def others(self) -> "Dataset":
        rows = {split: self.rows.get(split, 0) for split in self.other_columns}
        return self.model_copy(update={"fingerprint": self.others_fingerprint, "rows": rows})

    def read(self, split: str) -> pd.DataFrame:
        path = inside(self.root, f"{self.fingerprint}/{split}.parquet")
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


def fingerprint(frame: pd.DataFrame) -> str:
    """A hash of the rows' content and order, which does not depend on any library's file format."""
    digest = hashlib.sha256()
    for name in sorted(frame.columns):
        digest.update(json.dumps([name, frame[name].tolist()], default=list).encode())
    return digest.hexdigest()[:20]


def joint_fingerprint(splits: Mapping[str, pd.DataFrame]) -> str:
    parts = json.dumps({split: fingerprint(frame) for split, frame in splits.items()}, sort_keys=True)
    return hashlib.sha256(parts.encode()).hexdigest()[:20]


def freeze(task: Task, splits: Mapping[str, pd.DataFrame], source: str, root: Path) -> Dataset:
    folder = root / joint_fingerprint(splits)
    if folder.exists():
        os.utime(folder)  # so that it is not cleaned away as a leftover before the study is stored
    else:
        scratch = scratch_name(folder)
        scratch.mkdir(parents=True)
        try:
            for split, frame in splits.items():
                frame.to_parquet(scratch / f"{split}.parquet", index=False, write_page_checksum=True)
            publish_folder(scratch, folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    train = splits["train"] if "train" in splits else next(iter(splits.values()))
    return Dataset(
        task=task,
        fingerprint=folder.name,
        source=source,
        rows={split: len(frame) for split, frame in splits.items()},
        mean_characters=sum(float(train[name].str.len().mean()) for name in ("text", "text2") if name in train),
        root=root,
    )
