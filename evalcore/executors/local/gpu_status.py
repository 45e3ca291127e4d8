"""The status of each GPU, which the scheduler publishes for the pages and the terminal."""

import contextlib
import json
from dataclasses import asdict, dataclass

from evalcore.store import queue
from evalcore.store.workspace import Workspace
from evalcore.system.disk import write_text


@dataclass(frozen=True)
class GpuStatus:
    device: str
    name: str
    uuid: str
    runs: int
    problem: str
    """Why it is set aside, or ''."""
    retry_at: float


def publish(workspace: Workspace, gpus: list[GpuStatus]) -> None:
    with contextlib.suppress(OSError):
        if gpus:
            write_text(workspace.gpu_status_file, json.dumps([asdict(gpu) for gpu in gpus]))
        else:
            workspace.gpu_status_file.unlink(missing_ok=True)


def read(workspace: Workspace) -> list[GpuStatus]:
    """Return the status of each GPU. It is empty unless a scheduler is working on GPUs."""
    try:
        gpus = [GpuStatus(**gpu) for gpu in json.loads(workspace.gpu_status_file.read_bytes())]
    except (OSError, ValueError):
        return []
    return gpus if queue.count_runs(workspace, "queued", "running") else []
