"""A stored copy of a task's rows. Runs read the copy, so later edits to the source do not change them."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, model_validator

from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, one_line
from evalcore.notes import Note
from evalcore.system.disk import atomic_folder
from evalcore.system.paths import safe_join

RESULTS_VERSION = 3
"""Raise this when a fix changes what some study reads or runs. `results/outdated.py` then finds the affected runs."""
ORIGIN_COLUMNS = {"origin:file": "file", "origin:line": "line", "origin:id": "id"}
"""The columns that say where a scored row came from, as they are stored and as they are read."""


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
    notes: tuple[Note, ...] = ()
    """They come from reading a user's files. Every launch shows them."""
    columns: dict[str, str | list[str]] = {}
    """The columns that were read from a user's file, by role."""
    other_columns: dict[str, list[str]] = {}
    """The remaining columns, by scored split. They affect no result, so they are stored apart, with the origins."""
    others_fingerprint: str = ""
    reader_version: int = 0
    """For a user's files: the `RESULTS_VERSION` that read them."""
    is_a_recipes_own: bool = False
    """Whether a recipe brought its training rows. Under cross-validation, they are then not the scored rows."""

    @model_validator(mode="before")
    @classmethod
    def _from_finished_texts(cls, fields: Any) -> Any:
        """Until workspace format 6, notes and warnings were two lists of sentences."""
        if not (isinstance(fields, dict) and "warnings" in fields):
            return fields
        notes = [Note.of("earlier_note", text=text) for text in fields.get("notes", ())]
        notes += [Note.of("earlier_warning", text=text) for text in fields.get("warnings", ())]
        return {name: value for name, value in fields.items() if name in cls.model_fields} | {"notes": notes}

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

    def read_other_columns(self, split: str) -> pd.DataFrame:
        """Return the columns of a user's file that no model sees. Other data has none."""
        return self._read_others(split)[self.other_columns.get(split, [])]

    def read_origins(self, split: str) -> pd.DataFrame:
        """Return each scored row's `file` and `line`, and its `id` if the file has one. Only a user's data has them."""
        return self._read_others(split).filter(list(ORIGIN_COLUMNS)).rename(columns=ORIGIN_COLUMNS)

    def _read_others(self, split: str) -> pd.DataFrame:
        return self.others.read(split) if split in self.other_columns else pd.DataFrame(index=range(self.rows[split]))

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
