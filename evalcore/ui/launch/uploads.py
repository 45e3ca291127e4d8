"""Store uploaded files in the workspace."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from evalcore.report.words import file_stem
from evalcore.store.workspace import Workspace
from evalcore.system.disk import flush_to_disk, temporary_name


def store_uploads(workspace: Workspace, files: Mapping[str, bytes]) -> Path:
    """Store files under their `safe_name`, and return the folder. The same files give the same folder."""
    digests = sorted(hashlib.sha256(name.encode() + b"\0" + content).digest() for name, content in files.items())
    folder = workspace.uploads / hashlib.sha256(b"".join(digests)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if not (path := folder / safe_name(name)).exists():
            (scratch := temporary_name(path)).write_bytes(content)
            flush_to_disk(scratch)
            scratch.replace(path)
    return folder


def store_upload(workspace: Workspace, name: str, content: bytes) -> str:
    return str(store_uploads(workspace, {name: content}) / safe_name(name))


def safe_name(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return f"{file_stem(stem)}.{file_stem(suffix)}"
