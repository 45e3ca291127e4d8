"""Keeping uploaded files in the workspace."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from evalcore.report.words import file_stem
from evalcore.store.workspace import Workspace
from evalcore.system.disk import flush, scratch_name


def keep(workspace: Workspace, files: Mapping[str, bytes]) -> Path:
    """The folder that holds these files, each under `safe_name`. The same files give the same folder."""
    digests = sorted(hashlib.sha256(name.encode() + b"\0" + content).digest() for name, content in files.items())
    folder = workspace.uploads / hashlib.sha256(b"".join(digests)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if not (path := folder / safe_name(name)).exists():
            (scratch := scratch_name(path)).write_bytes(content)
            flush(scratch)
            scratch.replace(path)
    return folder


def keep_one(workspace: Workspace, name: str, content: bytes) -> str:
    return str(keep(workspace, {name: content}) / safe_name(name))


def safe_name(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return f"{file_stem(stem)}.{file_stem(suffix)}"
