"""Arrays that are slow to compute, kept on the disk between processes."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from evalcore.system.disk import atomic_file

CACHE_BYTES = 2 * 10**9
"""The limit of a folder. The cache also leaves this much of the disk free, so that it is never why a run must wait."""
Arrays = dict[str, np.ndarray]


def cached_arrays(folder: Path, key: Any, compute: Callable[[], Arrays]) -> Arrays:
    """Return the arrays that are kept under this JSON key, or compute and keep them. A damaged file counts as none."""
    file = folder / f"{hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(file) as stored:
        arrays = dict(stored)
        file.touch()
        return arrays
    arrays = compute()
    with suppress(OSError):  # Another process may be removing the same files.
        _keep(file, arrays)
    return arrays


def _keep(file: Path, arrays: dict[str, Any]) -> None:
    """Write the file, in place of the least recently used ones if the folder is full."""
    folder = file.parent
    folder.mkdir(parents=True, exist_ok=True)
    size = sum(array.nbytes for array in arrays.values())
    if size > min(CACHE_BYTES, shutil.disk_usage(folder).free - CACHE_BYTES):
        return
    for other in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns, reverse=True):
        size += other.stat().st_size
        if size > CACHE_BYTES:
            other.unlink()
    with atomic_file(file) as output:
        np.savez(output, **arrays)
