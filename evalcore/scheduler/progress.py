"""How far a study is, and how long it still needs."""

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
"""What waiting may take."""


@dataclass(frozen=True)
class State:
    runs: list[MemberState]
    """The study's members, as `studies.members` gives them."""
    ends_in: dict[str, float]
    """Seconds until each of the workspace's unfinished runs ends."""
    is_steered: bool = False
    """Whether `tune` or `settle` may still add runs."""
    steering_error: str = ""

    @property
    def counts(self) -> Counter[str]:
        return Counter(run.status for run in self.runs)

    def having(self, *statuses: str) -> list[MemberState]:
        return [run for run in self.runs if run.status in statuses]

    @property
    def active(self) -> bool:
        return self.is_steered or bool(self.having("queued", "running"))

    @property
    def unfinished(self) -> list[MemberState]:
        """The runs that were cancelled or failed. A trial that fails is only a point that lost."""
        return [run for run in self.having("failed", "cancelled") if (run.role, run.status) != ("trial", "failed")]

    @property
    def waits(self) -> Counter[tuple[str, str]]:
        """How many runs wait on a cluster, by where and why."""
        runs = (run for run in self.having("queued") if run.phase.startswith(queue.WAITING))
        return Counter((run.device, run.phase.removeprefix(queue.WAITING)) for run in runs)

    @property
    def fraction(self) -> float:
        ended = len(self.having("done", "failed", "cancelled"))
        return min((ended + sum(run.fraction for run in self.having("running"))) / len(self.runs), 1)

    @property
    def seconds_left(self) -> float:
        return max((self.ends_in.get(run.run, 0) for run in self.having("queued", "running")), default=0)


def look(workspace: Workspace, key: studies.Key, results: bool = False, resume: bool = True) -> State:
    """Looking also restarts the scheduler if it has gone, as after a reboot."""
    steered = search.state(workspace, key)  # first: it ends only after the last runs are added
    runs = studies.members(workspace, key, results)
    if resume:
        ensure_scheduler(workspace, patient=True)
    return State(runs, _endings(queue.backlog(workspace), queue.pace(workspace)), *steered)


def follow(workspace: Workspace, key: studies.Key) -> Iterator[State]:
    """The study's state up to and including its end, the less often the larger it is. A rename does not disturb it."""
    key, began = studies.record(workspace, key).id, time.thread_time()
    while (state := look(workspace, key)).active:
        yield state
        until = time.monotonic() + (time.thread_time() - began) / _SHARE_OF_A_CORE
        time.sleep(0.3)
        while time.monotonic() < until and queue.has_work(workspace):
            time.sleep(0.3)
        began = time.thread_time()
    yield state


def _endings(backlog: list[queue.UnfinishedJob], pace: float) -> dict[str, float]:
    """Plays the queue forward, each waiting run going to the worker that is free first."""
    endings: dict[str, float] = {}
    free_in: list[float] = []
    for run in backlog:
        if run.status == "running":
            # The further a run is, the more its own speed says.
            share, expected = run.fraction, run.estimate * pace
            trust, run_seconds = min(run.measured_share * 10, 1), run.measured_seconds or expected
            endings[run.id] = (1 - share) * (trust * run_seconds + (1 - trust) * expected)
        else:
            endings[run.id] = (heapq.heappop(free_in) if free_in else 0) + run.estimate * pace
        heapq.heappush(free_in, endings[run.id])
    return endings
