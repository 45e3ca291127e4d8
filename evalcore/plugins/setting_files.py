"""Find and copy the files that the settings of a user's method name."""

import os
import shutil
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from evalcore.errors import EvalcoreError
from evalcore.runs.code import MethodCode, SettingFile, files_in
from evalcore.system.disk import atomic_folder
from evalcore.system.paths import require_allowed

MAX_FILES = 10_000
MAX_BYTES = 20 * 10**9


def possible_paths(code: MethodCode, settings: Mapping[str, Any]) -> list[str]:
    """Return the setting values that could be paths."""
    free = (value for name, value in settings.items() if not code.info.settings[name].choices)
    values = (item for value in free for item in (value if isinstance(value, list) else [value]))
    return [value for value in values if isinstance(value, str) and value.strip("./\\~ ")]


def find_setting_file(value: str, code: MethodCode) -> Path | None:
    """Look for a path in the working folder, then beside the method.

    A bare word matches only a file or a model folder.
    """
    for folder in (Path.cwd(), Path(code.file).parent):
        path = folder / os.path.expanduser(value)  # noqa: PTH111 - it leaves an unknown ~name as it is
        is_folder = os.path.isdir(path) and ("/" in value or (path / "config.json").exists())  # noqa: PTH112
        if is_folder or os.path.isfile(path):  # noqa: PTH113 - a long text is no error here
            return Path(os.path.normpath(path))
    return None


def copy_setting_file(path: Path, root: Path) -> SettingFile:
    too_many = path.is_dir() and next(islice(require_allowed(path).rglob("*"), MAX_FILES, None), None)
    if (
        too_many
        or root.is_relative_to(path)
        or sum(require_allowed(f).stat().st_size for f in files_in(path)) > MAX_BYTES
    ):
        raise EvalcoreError(
            f"A setting names {path}, which would be copied to the workspace. It may hold at most {MAX_FILES:,} "
            f"files and {MAX_BYTES / 1e9:g} GB, and may not contain the workspace."
        )
    named = SettingFile.of(path)
    folder = root / named.fingerprint
    if folder.exists():
        os.utime(folder)  # Otherwise a clean-up could remove it before the study is stored.
        return named
    with atomic_folder(folder) as scratch:
        if path.is_dir():
            (scratch / path.name).mkdir()
        for file in files_in(path):
            copy = scratch / file.relative_to(path.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return named
