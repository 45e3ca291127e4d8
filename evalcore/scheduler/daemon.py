"""Start the workspace's scheduler, detached from whoever asks for it."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from evalcore.errors import EvalcoreError
from evalcore.store import hosts, queue
from evalcore.store.workspace import Workspace
from evalcore.system.processes import child_environment, module_command

_START_SECONDS = 3
_WATCH_SECONDS = 30
_last_start: dict[Workspace, float] = {}
_last_child: dict[Workspace, subprocess.Popen[bytes]] = {}
_started_early: dict[Workspace, subprocess.Popen[bytes]] = {}
"""A scheduler that was started for a launch does not exit before that ends, even if it has not taken its lock yet."""


def _is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True


def scheduler_is_alive(workspace: Workspace) -> bool:
    return _is_held(workspace.scheduler_lock)


def is_launch_under_way(workspace: Workspace, needs_torch: bool) -> bool:
    lock = workspace.launch_lock(needs_torch)
    return lock.exists() and _is_held(lock)


@contextmanager
def starting_early(workspace: Workspace, needs_torch: bool) -> Iterator[None]:
    """Have the scheduler and a worker start while a study is checked. Both take seconds to import their libraries."""
    with ExitStack() as stack:
        with suppress(Timeout, EvalcoreError, OSError):  # The launch itself reports a workspace that it cannot use.
            workspace.require_writable()
            stack.enter_context(FileLock(workspace.launch_lock(needs_torch), timeout=0.2))
            if ensure_scheduler(workspace, patient=True):
                _started_early[workspace] = _last_child[workspace]
                stack.callback(_started_early.pop, workspace)
        yield


@cache
def keep_alive(workspace: Workspace) -> None:
    """Restart the scheduler if it is killed, for as long as this process lives, even if nobody opens a page."""

    def watch() -> None:
        while workspace.root.exists():
            time.sleep(_WATCH_SECONDS)
            with suppress(EvalcoreError, OSError):
                ensure_scheduler(workspace, patient=True)

    threading.Thread(target=watch, daemon=True).start()


def has_work(workspace: Workspace) -> bool:
    """Return whether a scheduler is needed.

    A Slurm job whose runs were all cancelled must still be cancelled itself.
    """
    has_jobs = queue.has_work(workspace) or any(workspace.slurm.glob("evalcore-*/runs.json"))
    return has_jobs or any(is_launch_under_way(workspace, needs_torch) for needs_torch in (True, False))


def ensure_scheduler(workspace: Workspace, patient: bool = False) -> bool:
    """Start the scheduler if there is work and none is alive. Return whether it was started.

    `patient` is for callers that only watch. It gives the last start time to come up, and never takes over the queue
    from another machine.
    """
    if patient and time.monotonic() - _last_start.get(workspace, -_START_SECONDS) < _START_SECONDS:
        return False
    if workspace.is_read_only or (patient and hosts.other_scheduler_host(workspace)):
        return False
    early = _started_early.get(workspace)
    if not has_work(workspace) or scheduler_is_alive(workspace) or (early and early.poll() is None):
        return False
    hosts.write_scheduler_note(workspace, {})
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
            module_command("evalcore.scheduler.service", str(workspace.root)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=child_environment(),
            cwd=workspace.root,
            start_new_session=True,  # Ctrl-C and a closed terminal must not reach it.
            creationflags=flags,
        )
    _last_child[workspace] = child
    threading.Thread(target=child.wait, daemon=True).start()
    return True
