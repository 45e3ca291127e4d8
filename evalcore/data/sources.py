"""Load a task's rows from the package, a data folder or the hub."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from evalcore.data.catalogue import EVALUATION_SETS, CatalogueEntry, find_task
from evalcore.data.dataset import RESULTS_VERSION, Dataset, store_dataset
from evalcore.data.hub import download_task
from evalcore.data.kind_reader import reader_of
from evalcore.data.superglue import read_superglue_file
from evalcore.data.task import Task
from evalcore.data.user.columns import used_columns
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import LoadedData, load_user_data
from evalcore.data.user.origins import other_column_names
from evalcore.data.user.preparing import PreparedRows, prepare_rows
from evalcore.errors import EvalcoreError
from evalcore.system.paths import require_allowed
from evalcore.system.processes import in_subprocess

SAMPLE = Path(__file__).parent / "sample"


class HubUnavailableError(EvalcoreError):
    """A task has no folder, and the hub did not deliver it."""


def load_built_in_task(name: str, data_dir: Path | None, root: Path) -> Dataset:
    """Read a built-in task and store its rows under `root`. A data folder that has the task wins over the hub."""
    entry = EVALUATION_SETS.get(name) or find_task(name)
    if entry.hub is None and not entry.folder.origin:
        return store_dataset(entry.task, read_folder(entry, SAMPLE), "built-in sample", root)
    if data_dir is not None and has_task(entry, data_dir):
        return store_dataset(entry.task, read_folder(entry, data_dir), f"folder: {data_dir / entry.folder.name}", root)
    files = " and ".join(f"{entry.folder.name}/{file}" for file in list(entry.folder.files.values())[:2])
    if entry.hub is None:
        raise EvalcoreError(
            f"No data for {entry.task.title}, which is not on the hub. {entry.folder.origin} and put them in the data "
            f"folder, as {files}."
        )
    try:
        return in_subprocess(download_task)(entry, root)
    except EvalcoreError as error:
        folder = f"{data_dir} does not hold it" if data_dir else "no data folder is set"
        raise HubUnavailableError(
            f"No data for {entry.task.title}: {folder}, and the hub did not deliver {entry.hub.repository}. "
            f"Connect to the hub, or name a folder that holds {files} (the Data folder field, --data-dir or "
            f"EVALCORE_DATA_DIR). The Quick start preset needs neither. The hub's error was: {error}"
        ) from error


def empty_dataset(task: Task, root: Path) -> Dataset:
    """Return an empty data set, for a task that has only imported scores."""
    return Dataset(task=task, fingerprint="", source="imported scores", rows={}, mean_characters=0, root=root)


def has_task(entry: CatalogueEntry, data_dir: Path) -> bool:
    if not require_allowed(data_dir).is_dir():
        raise EvalcoreError(f"The data folder {data_dir} does not exist.")
    return any(_path(data_dir / entry.folder.name, file).exists() for file in entry.folder.files.values())


def load_and_store_user_data(
    name: str, source: DatasetConfig, root: Path, training_files: Sequence[str] = ()
) -> Dataset:
    return store_user_data(load_user_data(name, source, None, training_files), source, root)


def store_user_data(loaded: LoadedData, source: DatasetConfig, root: Path) -> Dataset:
    name = loaded.task.name
    for split, rows in loaded.splits.items():
        if len(rows) < 2:
            raise EvalcoreError(f"The {split} split of {name} has fewer than 2 rows. Add rows, or a file for it.")
    read = ", ".join(f"{role}: {name}" for role, name in used_columns(loaded.columns).items())
    data = store_dataset(loaded.task, loaded.splits, f"{source.train}, as {loaded.task.kind}; {read}", root)
    columns = used_columns(loaded.columns.changed(group=None))
    about = {"notes": tuple(loaded.notes), "columns": columns, "reader_version": RESULTS_VERSION}
    return with_others(data.model_copy(update=about), loaded.others)


def prepare_stored_rows(data: Dataset, source: DatasetConfig, root: Path) -> Dataset:
    """Put a user's stored rows through all that follows the reading of their files."""
    splits = {split: data.read(split) for split in data.rows}
    others = {split: data.others.read(split) for split in data.other_columns}
    rows = prepare_rows(PreparedRows(data.task, splits, others, []), source.copies)
    return with_others(read_like(store_dataset(rows.task, rows.splits, data.source, root), data), rows.others)


def read_like(data: Dataset, earlier: Dataset) -> Dataset:
    """Give some of a data set's rows, newly stored, what is known about how it was read."""
    about = {"notes": earlier.notes, "columns": earlier.columns, "reader_version": RESULTS_VERSION}
    return data.model_copy(update=about)


def with_others(data: Dataset, others: Mapping[str, pd.DataFrame]) -> Dataset:
    """Store the origins and the other columns of a data set's scored splits."""
    if not others:
        return data
    names = {split: other_column_names(frame) for split, frame in others.items()}
    stored = store_dataset(data.task, others, "", data.root)
    return data.model_copy(update={"other_columns": names, "others_fingerprint": stored.fingerprint})


def read_folder(entry: CatalogueEntry, data_dir: Path) -> dict[str, pd.DataFrame]:
    splits = {}
    for split, file in entry.folder.files.items():
        path = _path(data_dir / entry.folder.name, file)
        if split == "test" != entry.task.main_split and not path.exists():
            continue  # Tables then fall back to the validation split, and say so.
        if entry.is_superglue:
            splits[split] = read_superglue_file(path, entry.task)
        else:
            splits[split] = reader_of(entry.task).read_file(path, entry.folder)
    return splits


def _path(folder: Path, pattern: str) -> Path:
    """Return the one file that matches. If none does, return the pattern as a path that does not exist."""
    found = sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
    if len(found) > 1:
        raise EvalcoreError(f"{folder} has {len(found)} files that match {pattern}. Keep one of them there.")
    return found[0] if found else folder / pattern
