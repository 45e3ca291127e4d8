"""Import the copy of a user's code. This is the only place where that code is loaded."""

import hashlib
import importlib.util
import json
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalcore.errors import EvalcoreError, cause_chain, one_line, without_secrets
from evalcore.runs.code import MAIN_MODULE, CopiedCode

_loaded: dict[Path, CopiedCode] = {}


def files_fingerprint(files: Mapping[str, bytes]) -> str:
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:20]


def source_files(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.py")}


def load_user_code(code: CopiedCode, root: Path) -> Any:
    """Import the code afresh, so that nothing is left from another version or an earlier run."""
    code.require_trust()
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
        module = importlib.import_module(MAIN_MODULE)
    except (Exception, SystemExit) as error:
        raise EvalcoreError(describe_with_location(error)) from error
    if not hasattr(module, code.name):
        raise EvalcoreError(f"{code.file} has no '{code.name}'.")
    return getattr(module, code.name)


def describe_with_location(error: BaseException) -> str:
    """Describe an error in one line, starting with the last line of a user's code that it passed through."""
    if isinstance(error, EvalcoreError):
        return one_line(error)
    frames = [frame for cause in cause_chain(error)[::-1] for frame in traceback.extract_tb(cause.__traceback__)]
    places = [(frame.filename, frame.lineno) for frame in frames]
    message = one_line(error)
    if isinstance(error, SyntaxError):
        places = [*places, (error.filename or "", error.lineno)]
        message = f"SyntaxError: {error.msg}"
    for file, line in reversed(places):
        for folder, code in _loaded.items():
            if Path(file).is_relative_to(folder):
                return without_secrets(f"{code.place(Path(file).relative_to(folder), line or 1)}: {message}")
    return message
