"""Writing so that a crash leaves a file or folder whole, or absent."""

import os
import uuid
from pathlib import Path


def scratch_name(path: Path) -> Path:
    """An unused name beside `path`, from which a rename is atomic."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")


def flush(path: Path) -> None:
    """Force a file's content, or a folder's list of names, to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish_folder(scratch: Path, final: Path) -> None:
    """Give a finished folder its final name, once everything in it is on the disk."""
    for path in [*scratch.rglob("*"), scratch]:
        flush(path)
    scratch.rename(final)
    flush(final.parent)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_name(path)
    scratch.write_text(text, encoding="utf-8")
    flush(scratch)
    scratch.replace(path)
