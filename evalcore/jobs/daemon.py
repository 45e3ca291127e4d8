"""Starting the workspace's one scheduler, detached from whoever asks for it."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from filelock import FileLock, Timeout

from evalcore.processes import child_environment, module_command
from evalcore.store import queue
from evalcore.store.workspace import Workspace

_START_SECONDS = 3
_last_start: dict[Workspace, float] = {}


def scheduler_is_alive(workspace: Workspace) -> bool:
    try:
        with FileLock(workspace.scheduler_lock, timeout=0):
            return False
    except Timeout:
        return True


def ensure_scheduler(workspace: Workspace, patient: bool = False) -> None:
    """Start it if there is work and none is alive. A `patient` caller, which polls, gives the last start its time."""
    if patient and time.monotonic() - _last_start.get(workspace, -_START_SECONDS) < _START_SECONDS:
        return
    if not queue.count(workspace, "queued", "running") or scheduler_is_alive(workspace):
        return
    _last_start[workspace] = time.monotonic()
    log = workspace.log("scheduler")
    try:
        log.parent.mkdir(exist_ok=True)
        log.touch()
    except OSError:
        log = Path(os.devnull)
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    with log.open("ab") as output:
        child = subprocess.Popen(
            module_command("evalcore.jobs.scheduler", str(workspace.root)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=child_environment(),
            cwd=workspace.root,
            start_new_session=True,  # Ctrl-C and a closed terminal do not reach it
            creationflags=flags,
        )
    threading.Thread(target=child.wait, daemon=True).start()
