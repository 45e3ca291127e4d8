"""Checks on the paths that users name. A shared server may read only some folders."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from evalcore.errors import EvalcoreError

HUB_NAME = r"\w[\w.-]*(?:/\w[\w.-]*)?"
_PART = re.compile(r"[^\\/:\0]+")
_folders: list[Path] | None = None
_code_folders: list[Path] = []


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Expand `~` to the home folder. As in a shell, `~books` stays a plain name if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser would raise


def restrict_to_folders(folders: Iterable[Path] | None, code_folders: Iterable[Path] = ()) -> None:
    """Restrict this process to users' files under `folders`, and to code under `code_folders`. None allows all."""
    global _folders, _code_folders
    _code_folders = [expand_home(folder).resolve() for folder in code_folders]
    _folders = None if folders is None else [expand_home(folder).resolve() for folder in folders]


def is_restricted() -> bool:
    return _folders is not None


def is_allowed(path: Path) -> bool:
    try:
        return _folders is None or any(map(Path(os.path.realpath(path)).is_relative_to, _folders))
    except (OSError, ValueError):
        return False


def require_allowed(path: Path) -> Path:
    """Return the path if it may be read. Call this first, so that an error does not reveal whether a file exists."""
    if not is_allowed(path):
        raise EvalcoreError(
            f"{path} is outside the folders that this server may read. Upload it, or ask whoever runs the server to "
            "allow its folder with --allow."
        )
    return path


def require_allowed_code(path: Path) -> Path:
    if _folders is not None and not any(map(Path(os.path.realpath(path)).is_relative_to, _code_folders)):
        raise EvalcoreError(f"this server takes code only from a folder that was given with --allow, and not {path}.")
    return path


def require_hub_name(name: str) -> str:
    """Check a name of the form REPOSITORY[:MORE]. `datasets` would also accept a local path or one of its loaders."""
    repository = name.partition(":")[0]
    if not re.fullmatch(HUB_NAME, repository, re.ASCII):
        raise EvalcoreError(f"'{repository}' is not the name of a hub data set, such as stanfordnlp/imdb.")
    if _folders is not None and (Path(repository).exists() or "/" not in repository):
        raise EvalcoreError(f"This server takes a hub data set only as OWNER/NAME, and no local folder: {repository}")
    return name


def safe_join(folder: Path, name: str) -> Path:
    """Join a folder and an untrusted name with / between its parts. Refuse a name that leads out of the folder."""
    if not all(_PART.fullmatch(part) and part.strip(". ") for part in name.split("/")):
        raise EvalcoreError(f"The name {name[:200]!r} would lead out of its folder.")
    return folder / name
