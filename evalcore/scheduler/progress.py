"""A study's progress, and its remaining time."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.store import queue, search, studies
from evalcore.store.studies import MemberState
from evalcore.store.workspace import Workspace

_SHARE_OF_A_CORE = 0.015
"""The share of a core that polling may use."""


@dataclass(frozen=True)
class StudyState:
    runs: list[MemberState]
    """The study's runs, as `studies.members` returns them."""
    ends_in: dict[str, float]
    """Seconds until each of the workspace's unfinished runs ends."""
    is_searching: bool = False
    """Whether `tune` or `settle` may still add runs."""
    search_error: str = ""

    @property
    def counts(self) -> Counter[str]:
        return Counter(run.status for run in self.runs)

    def with_status(self, *statuses: str) -> list[MemberState]:
        return [run for run in self.runs if run.status in statuses]

    @property
    def active(self) -> bool:
        return self.is_searching or bool(self.with_status("queued", "running"))

    @property
    def unfinished(self) -> list[MemberState]:
        """Return the runs that were cancelled or failed. A failed trial is only a losing point, and is left out."""
        return [run for run in self.with_status("failed", "cancelled") if (run.role, run.status) != ("trial", "failed")]

    @property
    def waits(self) -> Counter[tuple[str, str]]:
        """Count the runs that wait on a cluster, by where and why."""
        runs = (run for run in self.with_status("queued") if run.phase.startswith(queue.WAITING))
        return Counter((run.device, run.phase.removeprefix(queue.WAITING)) for run in runs)

    @property
    def fraction(self) -> float:
        ended = len(self.with_status("done", "failed", "cancelled"))
        return min((ended + sum(run.fraction for run in self.with_status("running"))) / len(self.runs), 1)

    @property
    def seconds_left(self) -> float:
        return max((self.ends_in.get(run.run, 0) for run in self.with_status("queued", "running")), default=0)


def study_state(workspace: Workspace, key: studies.StudyKey, results: bool = False, resume: bool = True) -> StudyState:
    """Return a study's state. This also restarts the scheduler if it has gone, as after a reboot."""
    searching = search.search_state(workspace, key)  # First, because a search ends only after its last runs are added.
    runs = studies.members(workspace, key, results)
    if resume:
        ensure_scheduler(workspace, patient=True)
    return StudyState(runs, _endings(queue.backlog(workspace), queue.estimate_correction(workspace)), *searching)


def follow_study(workspace: Workspace, key: studies.StudyKey) -> Iterator[StudyState]:
    """Yield a study's state until it ends, less often for a larger study. A rename does not interrupt it."""
    key = studies.load_record(workspace, key).id
    began = time.thread_time()
    while (state := study_state(workspace, key)).active:
        yield state
        until = time.monotonic() + (time.thread_time() - began) / _SHARE_OF_A_CORE
        time.sleep(0.1)
        while time.monotonic() < until and queue.has_work(workspace):
            time.sleep(0.1)
        began = time.thread_time()
    yield state


def _endings(backlog: list[queue.UnfinishedJob], pace: float) -> dict[str, float]:
    """Simulate the queue, giving each waiting run to the worker that is free first."""
    endings: dict[str, float] = {}
    free_in: list[float] = []
    for run in backlog:
        if run.status == "running":
            # The further a run is, the more its own speed counts.
            share = run.fraction
            expected = run.estimate * pace
            trust = min(run.measured_share * 10, 1)
            run_seconds = run.measured_seconds or expected
            endings[run.id] = (1 - share) * (trust * run_seconds + (1 - trust) * expected)
        else:
            endings[run.id] = (heapq.heappop(free_in) if free_in else 0) + run.estimate * pace
        heapq.heappush(free_in, endings[run.id])
    return endings
