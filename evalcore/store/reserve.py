"""A little disk space that the workspace holds back, so that the commands which free space work on a full disk.

Even a deletion writes to the database, and opening that writes too.
"""

import os
import shutil
from contextlib import suppress

from evalcore.store.workspace import Workspace

_BYTES = 4 * 2**20


def hold_reserve(workspace: Workspace) -> None:
    """Write the reserve, if it is missing and there is plenty of room."""
    with suppress(OSError):
        if not workspace.reserve.exists() and shutil.disk_usage(workspace.root).free > 2 * _BYTES:
            workspace.reserve.write_bytes(os.urandom(_BYTES))  # A file system may compress zeros to nothing.


def release_reserve_if_full(workspace: Workspace) -> None:
    with suppress(OSError):
        if shutil.disk_usage(workspace.root).free < _BYTES:
            workspace.reserve.unlink()
