"""Which evalcore this is, more exactly than its version number says."""

import hashlib
import json
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_DECIDING = ("kinds", "methods", "models", "runners", "training")


@cache
def code_version() -> dict[str, str]:
    """Its `commit`, where that is known, and a digest of the `code` that trains and scores a run."""
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(_PACKAGE) for part in _DECIDING for path in (_PACKAGE / part).rglob("*.py")):
        digest.update(f"{name.as_posix()}\0{(_PACKAGE / name).read_text(encoding='utf-8')}".encode())
    return {"commit": _commit(), "code": digest.hexdigest()[:12]}


def _commit() -> str:
    """Of a checkout, or of what pip installed from git."""
    with suppress(OSError, subprocess.SubprocessError, metadata.PackageNotFoundError, KeyError):
        if (_PACKAGE.parent / ".git").exists():
            return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=_PACKAGE, text=True, timeout=10).strip()
        origin = json.loads(metadata.distribution("evalcore").read_text("direct_url.json") or "{}")
        return origin["vcs_info"]["commit_id"]
    return ""
