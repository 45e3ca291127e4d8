"""Where local runs go: a share of the CPU, or a GPU with its health and its memory."""

import math
import os
import time

from evalcore.runs.spec import RunSpec
from evalcore.store.job import Job
from evalcore.system.devices import CONTEXT_BYTES, is_gpu
from evalcore.system.limits import linear_lanes

WINDOW_SECONDS = 8.0
_MIN_GAIN = 1.05
_SETTLED_SECONDS = 600.0
"""After this long the runs may be different ones, so adding one more is tried again."""
RETRY_SECONDS = float(os.environ.get("EVALCORE_RETRY_SECONDS") or 15)
"""The first pause for a GPU that is set aside. It doubles each time, up to twenty times this."""
_MEMORY_MARGIN = 1.2
_USABLE_SHARE = 0.9


class GpuSharing:
    """Finds how many runs should share a GPU, by trying.

    It starts with one run, and measures the throughput over a window of a few seconds. Then it allows one more run, and
    measures again. Once a further run gains less than 5%, it goes back by one and stays there for ten minutes.
    """

    def __init__(self, most: int) -> None:
        self.limit = 1
        self.most = most
        self._throughput: dict[int, float] = {}
        """By the number of concurrent runs."""
        self._window: tuple[float, float] | None = None
        self._settled_until = -math.inf

    def observe(self, now: float, work: float, running: int, past_loading: int) -> None:
        """Take a reading. `work` is the GPU's total so far, and `past_loading` counts the runs that are training."""
        if running > self.limit or running < self.limit - 1:  # One fewer is just the gap between two runs.
            self._window = None
        elif self._window is None:
            self._window = (now, work) if past_loading == self.limit else None
        elif now - self._window[0] >= WINDOW_SECONDS and work > self._window[1]:
            (since, work_before) = self._window
            self._window = None
            if running == self.limit:
                self._judge(now, (work - work_before) / (now - since))

    def _judge(self, now: float, throughput: float) -> None:
        is_first = self.limit not in self._throughput
        self._throughput[self.limit] = throughput
        if is_first and throughput < _MIN_GAIN * self._throughput.get(self.limit - 1, 0):
            del self._throughput[self.limit]
            self.limit = self.limit - 1
            self._settled_until = now + _SETTLED_SECONDS
        elif self.limit < self.most and now >= self._settled_until:
            self.limit += 1


class Slot:
    """A share of the CPU. It takes one run, or several small ones."""

    def __init__(self, device: str, runs_per_device: int) -> None:
        self.device = device
        self._lanes = runs_per_device

    def needs_whole_device(self, job: Job) -> bool:
        return bool(job.oom_count) or not job.is_small

    def admits(self, job: Job, running: list[Job]) -> bool:
        return not running or (len(running) < self._lanes and not any(map(self.needs_whole_device, [job, *running])))


class UnknownSlot(Slot):
    """A machine whose devices nobody has looked for, since that takes torch. The first run that needs them does."""

    def __init__(self) -> None:
        super().__init__("", linear_lanes())

    def needs_whole_device(self, job: Job) -> bool:
        return job.needs_torch or super().needs_whole_device(job)


class GpuSlot(Slot):
    """A GPU. It takes as many runs as fit in its memory and raise its throughput, and none while it is set aside."""

    def __init__(self, device: str, runs_per_device: int, workers: int) -> None:
        """`workers` runs are always admitted, because the user asked for that many."""
        super().__init__(device, runs_per_device)
        self.sharing = GpuSharing(runs_per_device)
        self._workers = workers
        self.problem = ""
        self.retry_at = 0.0
        self._pause = 0.0
        self.room = 0.0
        """The bytes that other programs leave free."""
        self.work = 0.0
        """The work that its runs have done, in estimated seconds."""
        self._measured: dict[str, float] = {}

    def needs_whole_device(self, job: Job) -> bool:
        return bool(job.oom_count) or self._measured.get(_memory_key(job)) == math.inf

    def admits(self, job: Job, running: list[Job]) -> bool:
        if self.problem:
            return not running and time.time() >= self.retry_at
        if not running:
            return True
        jobs = [job, *running]
        if any(map(self.needs_whole_device, jobs)):
            return False
        fits = sum(map(self._need, jobs)) <= _USABLE_SHARE * self.room
        return len(running) < self._workers or (len(running) < self.sharing.limit and fits)

    def _need(self, job: Job) -> float:
        """Return a job's memory as measured on a similar run, or else as estimated with full padding."""
        estimate = ((job.spec.memory if isinstance(job.spec, RunSpec) else 0) or math.inf) + CONTEXT_BYTES
        return _MEMORY_MARGIN * (self._measured.get(_memory_key(job)) or estimate)

    def measured(self, job: Job, peak: float) -> None:
        self._measured[_memory_key(job)] = max(peak, self._measured.get(_memory_key(job), 0))

    def take_at_most(self, runs: int) -> None:
        self._workers = min(self._workers, runs)
        self.sharing.most = min(self.sharing.most, runs)
        self.sharing.limit = min(self.sharing.limit, runs)

    def set_aside(self, problem: str) -> None:
        if time.time() >= self.retry_at:  # Several of its runs may report the same problem.
            self._pause = min(2 * self._pause or RETRY_SECONDS, 20 * RETRY_SECONDS)
            self.retry_at = time.time() + self._pause
        self.problem = problem

    def finished_a_run(self) -> None:
        if not self.problem:
            self._pause = 0


def _memory_key(job: Job) -> str:
    """Runs that differ only in their seed need the same memory."""
    return job.spec.model_dump_json(exclude={"seed"})


def slots_for(devices: list[str], runs_per_device: int) -> list[Slot]:
    if is_gpu(devices[0]):
        return [GpuSlot(device, runs_per_device, devices.count(device)) for device in dict.fromkeys(devices)]
    return [Slot(device, runs_per_device) for device in devices]
