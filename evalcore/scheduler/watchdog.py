"""Detect runs that have stopped reporting, and measure the speed of the others."""

import math
import time
from dataclasses import dataclass

from evalcore.executors.base import HANG_SECONDS
from evalcore.store.job import Job
from evalcore.store.queue import WAITING

_REPORTING = ("training", "scoring")
"""In these phases every batch reports. Others, such as a download, may be silent for a long time."""
_LONGEST_TICK = 5


@dataclass
class _Watched:
    attempt: int
    phase: str = "starting"
    silence: float = 0
    awake: float = 0
    """Seconds since its `first` progress. A resumed run did the share before that in an earlier attempt."""
    first: float = 0

    @property
    def limit(self) -> float:
        if self.phase.startswith(WAITING):
            return math.inf
        # Each retry doubles the limit, so that a run whose steps really are this slow gets through.
        return HANG_SECONDS * 2 ** (self.attempt - 1) * (1 if self.phase in _REPORTING else 8)


class Watchdog:
    def __init__(self) -> None:
        self._watched: dict[str, _Watched] = {}
        self._last_look = time.monotonic()

    def watch(self, job: Job) -> None:
        self._watched[job.id] = _Watched(job.attempt)

    def heard(self, run_id: str, phase: str, fraction: float) -> tuple[float | None, float]:
        """Record a report. Return the run's projected total seconds, and the share of the run that this is based on."""
        watched = self._watched[run_id]
        watched.phase = phase
        watched.silence = 0
        if not watched.first or fraction < watched.first:
            watched.first = fraction
            watched.awake = 0
        share = fraction - watched.first
        return watched.awake / share if share else None, share

    def phase(self, run_id: str) -> str:
        return self._watched[run_id].phase

    def hanging(self, active: set[str]) -> dict[str, float]:
        """Return the seconds of silence of each hung run. Time in which the machine was suspended does not count."""
        passed = min(time.monotonic() - self._last_look, _LONGEST_TICK)
        self._last_look = time.monotonic()
        self._watched = {run: watched for run, watched in self._watched.items() if run in active}
        for watched in self._watched.values():
            watched.silence += passed
            watched.awake += passed
        return {run: watched.silence for run, watched in self._watched.items() if watched.silence > watched.limit}
