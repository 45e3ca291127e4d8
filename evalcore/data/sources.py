"""Choosing where a task's rows come from: the package, a folder or the hub."""

from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.data.catalogue import Entry, find
from evalcore.data.dataset import READER_VERSION, Dataset, freeze
from evalcore.data.hub import download_task
from evalcore.data.kind_reader import reader_of
from evalcore.data.task import Task
from evalcore.data.user.columns import used_columns
from evalcore.data.user.config import OwnData
from evalcore.data.user.load import Loaded, load_own
from evalcore.errors import EvalcoreError
from evalcore.system.paths import allowed
from evalcore.system.processes import in_subprocess

SAMPLE = Path(__file__).parent / "sample"


class HubUnavailableError(EvalcoreError):
    """A task has no folder, and the hub did not deliver it."""


def load(name: str, data_dir: Path | None, root: Path) -> Dataset:
    """Read a task and freeze its rows under `root`. A data folder that has the task wins over the hub."""
    entry = find(name)
    if entry.hub is None and not entry.folder.origin:
        return freeze(entry.task, read_folder(entry, SAMPLE), "built-in sample", root)
    if data_dir is not None and has_task(entry, data_dir):
        return freeze(entry.task, read_folder(entry, data_dir), f"folder: {data_dir / entry.folder.name}", root)
    files = " and ".join(f"{entry.folder.name}/{file}" for file in list(entry.folder.files.values())[:2])
    if entry.hub is None:
        raise EvalcoreError(
            f"No data for {entry.task.title}, which is not on the hub. {entry.folder.origin} and put them in the data "
            f"folder, as {files}."
        )
    try:
        return in_subprocess(download_task)(entry.task, entry.hub, root)
    except EvalcoreError as error:
        folder = f"{data_dir} does not hold it" if data_dir else "no data folder is set"
        raise HubUnavailableError(
            f"No data for {entry.task.title}: {folder}, and the hub did not deliver {entry.hub.repository}. "
            f"Connect to the hub, or name a folder that holds {files} (the Data folder field, --data-dir or "
            f"EVALCORE_DATA_DIR). The Quick start preset needs neither. The hub's error was: {error}"
        ) from error


def without_rows(task: Task, root: Path) -> Dataset:
    """For a task of which only scores are imported."""
    return Dataset(task=task, fingerprint="", source="imported scores", rows={}, mean_characters=0, root=root)


def has_task(entry: Entry, data_dir: Path) -> bool:
    if not allowed(data_dir).is_dir():
        raise EvalcoreError(f"The data folder {data_dir} does not exist.")
    return any(_path(data_dir / entry.folder.name, file).exists() for file in entry.folder.files.values())


def load_own_data(name: str, source: OwnData, root: Path) -> Dataset:
    return freeze_own(load_own(name, source), source, root)


def freeze_own(loaded: Loaded, source: OwnData, root: Path) -> Dataset:
    name = loaded.task.name
    for split, rows in loaded.splits.items():
        if len(rows) < 2:
            raise EvalcoreError(f"The {split} split of {name} has fewer than 2 rows. Add rows, or a file for it.")
    read = ", ".join(f"{role}: {name}" for role, name in used_columns(loaded.columns).items())
    data = freeze(loaded.task, loaded.splits, f"{source.train}, as {loaded.task.kind}; {read}", root)
    named = used_columns(loaded.columns.changed(group=None))
    columns = {role: name if isinstance(name, str) else list(name) for role, name in named.items()}
    about: dict[str, Any] = {"notes": tuple(loaded.notes), "warnings": tuple(loaded.warnings), "columns": columns}
    about["reader_version"] = READER_VERSION
    if loaded.others:
        about["other_columns"] = {split: list(frame) for split, frame in loaded.others.items()}
        about["others_fingerprint"] = freeze(loaded.task, loaded.others, "", root).fingerprint
    return data.model_copy(update=about)


def read_folder(entry: Entry, data_dir: Path) -> dict[str, pd.DataFrame]:
    splits = {}
    for split, file in entry.folder.files.items():
        path = _path(data_dir / entry.folder.name, file)
        if split == "test" != entry.task.main_split and not path.exists():
            continue  # tables then fall back to the validation split, and say so
        splits[split] = reader_of(entry.task).read_file(path, entry.folder)
    return splits


def _path(folder: Path, pattern: str) -> Path:
    """The one file that fits, or else the pattern as a path that does not exist."""
    found = sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
    if len(found) > 1:
        raise EvalcoreError(f"{folder} has {len(found)} files that fit {pattern}. Keep one of them there.")
    return found[0] if found else folder / pattern
