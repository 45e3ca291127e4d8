"""A file or folder that a setting of a user's method names. Runs read a frozen copy, which lies beside the code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from evalcore.spec.base import Spec
from evalcore.spec.checkpoint import file_digest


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
