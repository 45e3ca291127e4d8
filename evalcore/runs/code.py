"""A copy of a user's method or metric. Runs import the copy, so later edits to the source do not change them."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from evalcore.config.base import Spec
from evalcore.config.method_info import MethodInfo
from evalcore.errors import EvalcoreError
from evalcore.runs.checkpoint import file_digest

MAIN_MODULE = "_evalcore_main"
"""The name of the copied module that has the class or function."""


class CopiedCode(Spec):
    name: str
    """The name of the class or function."""
    fingerprint: str = Field(pattern="^[0-9a-f]{20}$")
    """A hash of the copied files, and the name of their folder."""
    file: str
    """The file that it was copied from."""
    folder: str
    """The folder that its imports were copied from."""
    lines: tuple[tuple[int, str, int], ...] = ()
    """For code from a script or notebook: each piece's first line in the copy, its file, and its first line there."""
    trusted: bool = False
    """False if it came in an archive, until the user says that they trust it."""
    takes_probabilities: bool = False
    """For a metric: whether it gets probabilities instead of predictions."""
    takes_states: bool = False
    """For a metric: whether it is a measure of hidden states."""

    @property
    def identity(self) -> str:
        return (
            f"{self.fingerprint}:{self.name}"
            + ":probabilities" * self.takes_probabilities
            + ":states" * self.takes_states
        )

    def require_trust(self) -> None:
        if not self.trusted:
            raise EvalcoreError(
                f"{self.name} came in an archive, so it does not run until you trust it. Read it on its study's Runs "
                "page, or with `evalcore trust STUDY`."
            )

    def place(self, path: Path, line: int) -> str:
        """Translate a line of the copy into the user's own file and line. `path` is relative to the copy."""
        if path.stem != MAIN_MODULE:
            return f"{Path(self.folder) / path}, line {line}"
        start, file, first = max((piece for piece in self.lines if piece[0] <= line), default=(1, self.file, 1))
        return f"{file}, line {line - start + first}"


class MethodCode(CopiedCode):
    info: MethodInfo


class SettingFile(Spec):
    fingerprint: str = Field(pattern="^[0-9a-f]{20}$")
    """A hash of its name and content, and the name of the folder that holds the copy."""
    name: str = Field(pattern=r"^[^/\\]*[^/\\.][^/\\]*$")
    content: str
    """A hash of its content alone. This is what enters a run's id."""

    @classmethod
    def of(cls, path: Path) -> "SettingFile":
        digests = {file.relative_to(path).as_posix(): file_digest(file).hex() for file in files_in(path)}
        content = hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()
        fingerprint = hashlib.sha256(f"named file {path.name} {content}".encode()).hexdigest()[:20]
        return cls(fingerprint=fingerprint, name=path.name, content=content)

    def copy_in(self, root: Path) -> Path:
        return root / self.fingerprint / self.name

    def is_intact(self, root: Path) -> bool:
        return self.copy_in(root).exists() and SettingFile.of(self.copy_in(root)) == self


class CopiedPath(str):
    """The path of a setting's copied file, which a method gets instead of the original. It differs between machines."""


def files_in(path: Path) -> list[Path]:
    return [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]


def replace_paths(settings: Mapping[str, Any], replacements: Mapping[str, str]) -> dict[str, Any]:
    """Return the settings with each path replaced."""

    def replaced(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(replaced, value))
        return replacements.get(value, value) if isinstance(value, str) else value

    return {name: replaced(value) for name, value in settings.items()}
