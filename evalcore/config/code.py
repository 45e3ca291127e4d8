"""A user's method or metric, frozen. Runs import this copy, so editing the source later cannot change them."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from evalcore.config.base import Spec
from evalcore.config.checkpoint import file_digest
from evalcore.config.method_info import MethodInfo
from evalcore.errors import EvalcoreError

MAIN = "_evalcore_main"
"""The copy's module that has the class or function, whatever the user's file is called."""


class Code(Spec):
    name: str
    """Of the class or function."""
    fingerprint: str = Field(pattern="^[0-9a-f]{20}$")
    """Of the copy's files. They are in a folder of this name, beside the frozen rows of tasks."""
    file: str
    """Where it came from."""
    folder: str
    """Where the modules that it imports came from."""
    lines: tuple[tuple[int, str, int], ...] = ()
    """For code from a script or notebook: each piece's first line in the copy, its file, and its first line there."""
    trusted: bool = False
    """False once it has come in an archive."""

    @property
    def identity(self) -> str:
        return f"{self.fingerprint}:{self.name}"

    def require_trust(self, root: Path) -> None:
        if not self.trusted:
            raise EvalcoreError(
                f"{self.name} came in an archive, whose code is never run. Read it in {root / self.fingerprint}. "
                "To run it, name a copy of it in a study file."
            )

    def place(self, path: Path, line: int) -> str:
        """A line of the copy, as the user knows it. `path` is within the copy."""
        if path.stem != MAIN:
            return f"{Path(self.folder) / path}, line {line}"
        start, file, first = max((piece for piece in self.lines if piece[0] <= line), default=(1, self.file, 1))
        return f"{file}, line {line - start + first}"


class MethodCode(Code):
    info: MethodInfo


class NamedFile(Spec):
    fingerprint: str = Field(pattern="^[0-9a-f]{20}$")
    """Of its name and content. The copy is in a folder of this name."""
    name: str = Field(pattern=r"^[^/\\]*[^/\\.][^/\\]*$")
    content: str
    """A hash of its content alone, which is what decides a run."""

    @classmethod
    def of(cls, path: Path) -> "NamedFile":
        digests = {file.relative_to(path).as_posix(): file_digest(file).hex() for file in files_in(path)}
        content = hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()
        fingerprint = hashlib.sha256(f"named file {path.name} {content}".encode()).hexdigest()[:20]
        return cls(fingerprint=fingerprint, name=path.name, content=content)

    def copy_in(self, root: Path) -> Path:
        return root / self.fingerprint / self.name

    def is_intact(self, root: Path) -> bool:
        return self.copy_in(root).exists() and NamedFile.of(self.copy_in(root)) == self


class CopiedPath(str):
    """What a method gets in the place of the path that the user wrote. It differs from one machine to the next."""


def files_in(path: Path) -> list[Path]:
    return [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]


def with_files(settings: Mapping[str, Any], replacements: Mapping[str, str]) -> dict[str, Any]:
    """These settings, with each path replaced."""

    def replaced(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(replaced, value))
        return replacements.get(value, value) if isinstance(value, str) else value

    return {name: replaced(value) for name, value in settings.items()}
