"""Identify evalcore's own code more exactly than its version number does."""

import hashlib
import json
import platform
import runpy
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import evalcore

_PACKAGE = Path(__file__).resolve().parents[1]
_PACKAGES_THAT_DECIDE_RESULTS = ("kinds", "methods", "models", "runners", "runs", "training")


@cache
def code_version() -> dict[str, str]:
    """Return the git `commit`, if it is known, and a hash of the `code` that trains and scores a run."""
    digest = hashlib.sha256()
    for name in sorted(
        path.relative_to(_PACKAGE) for part in _PACKAGES_THAT_DECIDE_RESULTS for path in (_PACKAGE / part).rglob("*.py")
    ):
        digest.update(f"{name.as_posix()}\0{(_PACKAGE / name).read_text(encoding='utf-8')}".encode())
    return {"commit": _commit(), "code": digest.hexdigest()[:12]}


@cache
def library_versions() -> dict[str, str]:
    """Return the versions that a run records. This imports none of those libraries."""
    # torch's metadata may lack its build, such as the +cu130 in 2.11.0+cu130.
    torch = find_spec("torch")
    assert torch is not None and torch.origin is not None
    return {
        "python": platform.python_version(),
        "evalcore": evalcore.__version__,
        "torch": runpy.run_path(str(Path(torch.origin).with_name("version.py")))["__version__"],
        "transformers": metadata.version("transformers"),
        "tokenizers": metadata.version("tokenizers"),
    }


def _commit() -> str:
    """Return the commit of a checkout, or of a package that pip installed from git."""
    with suppress(OSError, subprocess.SubprocessError, metadata.PackageNotFoundError, KeyError):
        if (_PACKAGE.parent / ".git").exists():
            return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=_PACKAGE, text=True, timeout=10).strip()
        origin = json.loads(metadata.distribution("evalcore").read_text("direct_url.json") or "{}")
        return origin["vcs_info"]["commit_id"]
    return ""
