"""A workspace that has been moved or copied. What it has stored still names its own files by their old paths."""

import re
from typing import Any

from evalcore.store.workspace import Workspace

_OWN_FILE = re.compile(r".*[/\\]((?:runs[/\\][0-9a-f]{20}(?:-weights)?|uploads[/\\][0-9a-f]{12})[/\\].+)")


def relocated(workspace: Workspace, stored: Any) -> Any:
    """Pins or a job's spec, with each model and corpus that lies in a workspace found in this one, if it is here."""
    if isinstance(stored, list):
        return [relocated(workspace, item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    found = {key: relocated(workspace, item) for key, item in stored.items()}
    key = "source" if stored.get("local") is True else "path" if "digest" in stored else ""
    if key and (named := _OWN_FILE.fullmatch(str(stored.get(key)))):
        here = workspace.root / named[1].replace("\\", "/")
        if ".." not in here.parts and here.exists():
            found[key] = str(here)
    return found
