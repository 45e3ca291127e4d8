"""A user's method or metric, frozen. Runs import this copy, so editing the source later cannot change them."""

import hashlib
import importlib
import json
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from evalcore.errors import EvalcoreError, causes, one_line, without_secrets
from evalcore.spec.base import Spec
from evalcore.spec.method_info import MethodInfo

MAIN = "_evalcore_main"
"""The copy's module that has the class or function, whatever the user's file is called."""
_loaded: dict[Path, "Code"] = {}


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


def files_fingerprint(files: Mapping[str, bytes]) -> str:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:20]


def source_files(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.py")}


def load(code: Code, root: Path) -> Any:
    """Imports it anew, so that nothing is left of another version or of an earlier run."""
    code.require_trust(root)
    folder = root / code.fingerprint
    if files_fingerprint(source_files(folder)) != code.fingerprint:
        raise EvalcoreError(f"The copy of {code.name} in {folder} is damaged. Remove that folder, and launch again.")
    copies = tuple(map(str, _loaded))
    for name, module in list(sys.modules.items()):
        if copies and str(getattr(module, "__dict__", {}).get("__file__")).startswith(copies):
            del sys.modules[name]
    sys.path[:] = [str(folder), *(place for place in sys.path if place != str(folder))]
    _loaded[folder] = code
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(MAIN)
    except (Exception, SystemExit) as error:
        raise EvalcoreError(located(error)) from error
    if not hasattr(module, code.name):
        raise EvalcoreError(f"{code.file} has no '{code.name}'.")
    return getattr(module, code.name)


def located(error: BaseException) -> str:
    """An error in one line, after the last line of a user's code that it came through, if there is one."""
    if isinstance(error, EvalcoreError):
        return one_line(error)
    frames = [frame for cause in causes(error)[::-1] for frame in traceback.extract_tb(cause.__traceback__)]
    places, message = [(frame.filename, frame.lineno) for frame in frames], one_line(error)
    if isinstance(error, SyntaxError):
        places, message = [*places, (error.filename or "", error.lineno)], f"SyntaxError: {error.msg}"
    for file, line in reversed(places):
        for folder, code in _loaded.items():
            if Path(file).is_relative_to(folder):
                return without_secrets(f"{code.place(Path(file).relative_to(folder), line or 1)}: {message}")
    return message
