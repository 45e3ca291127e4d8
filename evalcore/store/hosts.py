"""Which machine has a workspace that several can see.

SQLite's locks cannot be trusted between machines, so only one at a time opens the database. It holds a lease, which
it renews as it works and which runs out by itself.
"""

import json
import platform
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalcore.errors import EvalcoreError
from evalcore.store.workspace import Workspace
from evalcore.system.disk import write_text

LEASE_SECONDS = 120
_RENEW_SECONDS = 10


class OtherHostError(EvalcoreError):
    """Another machine has the database."""


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def _note(**more: Any) -> str:
    return json.dumps({"host": platform.node(), "time": time.time(), **more})


def need_lease(workspace: Workspace, take: bool) -> None:
    """Refuses while another machine has it. With `take`, this one has it from now."""
    lease = _read(workspace.lease)
    age, is_ours = time.time() - lease.get("time", 0), lease.get("host") == platform.node()
    if not is_ours and age < LEASE_SECONDS:
        raise OtherHostError(
            f"The workspace {workspace.root} is in use on {lease['host']}, and only one machine may open its database. "
            f"Work there (ssh {lease['host']}), or here once nothing has used it for {LEASE_SECONDS // 60} minutes."
        )
    if take and not (is_ours and age < _RENEW_SECONDS):
        with suppress(OSError):  # the disk is full, and the database will say so
            write_text(workspace.lease, _note())
        if lease and not is_ours:  # a third machine may be taking it too, and the last to write has it
            time.sleep(1)
        need_lease(workspace, take=False)


def scheduler_note(workspace: Workspace) -> dict[str, Any]:
    """Of a scheduler that is at work or was killed: its `host`, a `time`, and the `counts` of each study by then."""
    return _read(workspace.scheduler_note)


def other_scheduler_host(workspace: Workspace) -> str:
    host = scheduler_note(workspace).get("host", "")
    return "" if host == platform.node() else host


def leave_note(workspace: Workspace, counts: dict[str, dict[str, int]]) -> None:
    with suppress(OSError):
        write_text(workspace.scheduler_note, _note(counts=counts))


def give_up(workspace: Workspace) -> None:
    """For a scheduler that has nothing left to do."""
    for path in (workspace.scheduler_note, workspace.lease):
        if _read(path).get("host") == platform.node():
            path.unlink(missing_ok=True)
