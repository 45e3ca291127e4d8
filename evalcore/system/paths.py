"""Which paths a name may lead to."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from evalcore.errors import EvalcoreError

HUB_NAME = r"\w[\w.-]*(?:/\w[\w.-]*)?"
_PART = re.compile(r"[^\\/:\0]+")
_folders: list[Path] | None = None
_code_folders: list[Path] = []


def expanded(path: str | os.PathLike[str]) -> Path:
    """With ~ as the home folder. As in a shell, `~books` stays a plain name if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser would raise


def confine(folders: Iterable[Path] | None, code_folders: Iterable[Path] = ()) -> None:
    """From now on this process reads users' files only under `folders`, and takes code only from `code_folders`.

    None lifts that.
    """
    global _folders, _code_folders
    _code_folders = [expanded(folder).resolve() for folder in code_folders]
    _folders = None if folders is None else [expanded(folder).resolve() for folder in folders]


def is_confined() -> bool:
    return _folders is not None


def is_allowed(path: Path) -> bool:
    try:
        return _folders is None or any(map(Path(os.path.realpath(path)).is_relative_to, _folders))
    except (OSError, ValueError):
        return False


def allowed(path: Path) -> Path:
    """Call this before anything else, so that not even a file's existence shows."""
    if not is_allowed(path):
        raise EvalcoreError(
            f"{path} is outside the folders that this server may read. Upload it, or ask whoever runs the server to "
            "allow its folder with --allow."
        )
    return path


def allowed_code(path: Path) -> Path:
    if _folders is not None and not any(map(Path(os.path.realpath(path)).is_relative_to, _code_folders)):
        raise EvalcoreError(f"this server takes code only from a folder that was given with --allow, and not {path}.")
    return path


def hub_name(name: str) -> str:
    """REPOSITORY[:MORE]. `datasets` would also take a local path or the name of one of its loaders."""
    repository = name.partition(":")[0]
    if not re.fullmatch(HUB_NAME, repository, re.ASCII):
        raise EvalcoreError(f"'{repository}' is not the name of a hub data set, such as stanfordnlp/imdb.")
    if _folders is not None and (Path(repository).exists() or "/" not in repository):
        raise EvalcoreError(f"This server takes a hub data set only as OWNER/NAME, and no local folder: {repository}")
    return name


def inside(folder: Path, name: str) -> Path:
    """The place of a name that came from elsewhere, with / between its parts."""
    if not all(_PART.fullmatch(part) and part.strip(". ") for part in name.split("/")):
        raise EvalcoreError(f"The name {name[:200]!r} would lead out of its folder.")
    return folder / name
