"""What the scheduler asks of whatever carries runs out."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from evalcore.store.queue import Job


@dataclass(frozen=True)
class Event:
    run: str
    kind: Literal["progress", "done", "failed", "lost"]
    """`done` comes once the run's folder is whole. `lost` means that its process ended without a word."""
    value: Any
    """The progress, the result, or the cause."""


class Executor(Protocol):
    def free_device(self) -> str | None:
        """Where the next run would start, if there is room for one."""

    def start(self, job: Job) -> None: ...

    def active(self) -> set[str]:
        """The runs that are under way."""

    def events(self, timeout: float) -> list[Event]:
        """What has happened since the last call. Waits up to `timeout` seconds for something to."""

    def stop(self, run_id: str) -> None:
        """End a run, with no event for it."""

    def close(self) -> None: ...
