"""What the pages and the terminal know of the cards: the scheduler's notes on them, and the driver's figures."""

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
    trouble: str
    """Why it is set aside, if it is."""
    retry_at: float


def publish(workspace: Workspace, cards: list[GpuStatus]) -> None:
    with contextlib.suppress(OSError):
        if cards:
            write_text(workspace.cards, json.dumps([asdict(card) for card in cards]))
        else:
            workspace.cards.unlink(missing_ok=True)


def read(workspace: Workspace) -> list[GpuStatus]:
    """Empty unless a scheduler is at work on GPUs."""
    try:
        cards = [GpuStatus(**card) for card in json.loads(workspace.cards.read_bytes())]
    except (OSError, ValueError):
        return []
    return cards if queue.count(workspace, "queued", "running") else []
