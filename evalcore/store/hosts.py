"""The lease that lets only one machine at a time open a workspace on a shared file system.

SQLite's locks cannot be trusted between machines, and two writers would corrupt the database. So every connection first
reads `lease.json`, which has a host and a time:
1. If another host renewed it in the last two minutes, the connection is refused, and the error names that host.
2. Otherwise this host writes its own name. It renews the lease at most every ten seconds while it keeps working.
3. When it takes over from another host, it waits a second and reads the file again. If two hosts took over at once, the
   last writer wins and the other is refused.

Nobody has to release a lease. If a machine dies, its lease just expires. A scheduler also leaves a note with its
progress, so that `evalcore status` works on the other machines without opening the database.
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
    """Another machine holds the lease on the database."""


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def _note(**more: Any) -> str:
    return json.dumps({"host": platform.node(), "time": time.time(), **more})


def require_lease(workspace: Workspace, take: bool) -> None:
    """Raise if another machine holds the lease. With `take`, take or renew it for this machine."""
    lease = _read(workspace.lease)
    age = time.time() - lease.get("time", 0)
    is_ours = lease.get("host") == platform.node()
    if not is_ours and age < LEASE_SECONDS:
        raise OtherHostError(
            f"The workspace {workspace.root} is in use on {lease['host']}, and only one machine may open its database. "
            f"Work there (ssh {lease['host']}), or here once nothing has used it for {LEASE_SECONDS // 60} minutes."
        )
    if take and not (is_ours and age < _RENEW_SECONDS):
        with suppress(OSError):  # The disk is full, and the database will report that.
            write_text(workspace.lease, _note())
        if lease and not is_ours:  # A third machine may be taking it too. The last to write wins.
            time.sleep(1)
        require_lease(workspace, take=False)


def read_scheduler_note(workspace: Workspace) -> dict[str, Any]:
    """Return the note of a running or killed scheduler: its `host`, a `time`, and each study's `counts` then."""
    return _read(workspace.scheduler_note)


def other_scheduler_host(workspace: Workspace) -> str:
    host = read_scheduler_note(workspace).get("host", "")
    return "" if host == platform.node() else host


def write_scheduler_note(workspace: Workspace, counts: dict[str, dict[str, int]]) -> None:
    with suppress(OSError):
        write_text(workspace.scheduler_note, _note(counts=counts))


def release_lease(workspace: Workspace) -> None:
    """Release the lease and remove the note, when a scheduler has nothing left to do."""
    for path in (workspace.scheduler_note, workspace.lease):
        if _read(path).get("host") == platform.node():
            path.unlink(missing_ok=True)
