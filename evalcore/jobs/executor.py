"""What the scheduler asks of whatever carries runs out."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from evalcore.store.queue import Job


@dataclass(frozen=True)
class Event:
    run: str
    kind: Literal["progress", "done", "failed", "lost", "out of memory", "crowded out", "put back", "stranded"]
    """`done` comes once the run's folder is whole. `failed` is the run's own fault, `lost` may go better next time,
    a run is `crowded out` of a GPU whose memory other programs hold, and `put back` for any other fault of its device.
    A `stranded` run has nowhere to go on."""
    value: Any
    """The progress, the result, or the cause."""


class Executor(Protocol):
    def device_for(self, job: Job) -> str | None:
        """Where this job would start, if there is room for it."""

    def start(self, job: Job) -> None: ...

    def active(self) -> set[str]:
        """The runs that are under way."""

    def events(self) -> list[Event]:
        """What has happened since the last call."""

    def stop(self, run_id: str) -> None:
        """End a run, with no event for it."""

    def close(self) -> None: ...
