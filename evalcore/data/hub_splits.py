"""Download a data set's splits from the Hugging Face hub. Call this in a subprocess: `datasets` imports torch."""

from pathlib import Path
from typing import Any

from evalcore.errors import EvalcoreError, suggest_name

_PARQUET_BRANCH = "refs/convert/parquet"
"""The hub's own Parquet copy of a data set. Its files are named CONFIG/SPLIT/0000.parquet."""
_PARTIAL = "partial-"
"""The start of a split's folder there, if the hub has copied only its first 5 GB."""


def load_splits(repository: str, config: str | None) -> dict[str, Any]:
    """Return every split of a data set, as a `datasets.Dataset` by its name."""
    import datasets
    import huggingface_hub as hub

    try:
        return dict(datasets.load_dataset(repository, config))
    except RuntimeError as error:
        if "scripts are no longer supported" not in str(error):  # It has no class of its own.
            raise
        files = _files_of_parquet_copy(repository)
    except ConnectionError as error:
        # Without a network, an earlier download of the Parquet copy serves.
        try:
            folder = _download(repository, f"{config or '*'}/*", _PARQUET_BRANCH, local_files_only=True)
        except hub.errors.LocalEntryNotFoundError:
            raise error from None
        files = [path.relative_to(folder).as_posix() for path in folder.glob("*/*/*.parquet")]
    return _load_parquet_copy(repository, _choose_config(files, config))


def load_one_split(repository: str, config: str, split: str) -> Any:
    """Download only this split of a data set whose files are named CONFIG/SPLIT-*.parquet."""
    pattern = f"{config}/{split}-*.parquet"
    return _read(_download(repository, pattern), pattern)


def _files_of_parquet_copy(repository: str) -> list[str]:
    import huggingface_hub as hub

    try:
        files = hub.list_repo_files(repository, repo_type="dataset", revision=_PARQUET_BRANCH)
    except hub.errors.RevisionNotFoundError:
        files = []
    parquet_files = [file for file in files if file.endswith(".parquet")]
    if not parquet_files:
        raise EvalcoreError(
            "It has a loading script, which is never run, and the hub has no Parquet copy of it. "
            "Download its files, and name those."
        )
    return parquet_files


def _choose_config(files: list[str], config: str | None) -> str:
    """`datasets` would read all the configs of a Parquet copy as one, so one of them is chosen here."""
    configs = sorted({file.partition("/")[0] for file in files})
    if config is None and len(configs) == 1:
        return configs[0]
    if config is None:
        raise EvalcoreError(f"It has several configs. Name one after a colon: {', '.join(configs)}.")
    if config not in configs:
        raise EvalcoreError(f"It has no config '{config}'. {suggest_name(config, configs)}")
    return config


def _load_parquet_copy(repository: str, config: str) -> dict[str, Any]:
    folder = _download(repository, f"{config}/*", _PARQUET_BRANCH) / config
    splits = sorted(path.name for path in folder.iterdir())
    if any(split.startswith(_PARTIAL) for split in splits):
        raise EvalcoreError(
            "It has a loading script, which is never run, and the hub's Parquet copy has only some of its rows. "
            "Download its files, and name those."
        )
    return {split: _read(folder / split, "*.parquet") for split in splits}


def _download(repository: str, pattern: str, revision: str | None = None, local_files_only: bool = False) -> Path:
    import huggingface_hub as hub

    folder = hub.snapshot_download(
        repository, repo_type="dataset", revision=revision, allow_patterns=pattern, local_files_only=local_files_only
    )
    return Path(folder)


def _read(folder: Path, pattern: str) -> Any:
    import datasets

    files = sorted(map(str, folder.glob(pattern)))
    if not files:
        raise FileNotFoundError(f"It has no file {pattern}.")
    return datasets.Dataset.from_parquet(files)
