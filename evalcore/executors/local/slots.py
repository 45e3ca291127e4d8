"""Where local runs go: a share of the CPU, or a card with its health and its memory."""

import math
import os
import time

from evalcore.config.run import RunSpec
from evalcore.executors.local.sharing import Sharing
from evalcore.store.queue import Job
from evalcore.system.devices import CONTEXT_BYTES, is_gpu

RETRY_SECONDS = float(os.environ.get("EVALCORE_RETRY_SECONDS") or 15)
"""The first pause of a card that is set aside. It doubles each time, up to twenty times as long."""
_MEMORY_MARGIN = 1.2
_USABLE_SHARE = 0.9


class Slot:
    """It takes one run, or as many small ones as it has lanes."""

    def __init__(self, device: str, lanes: int) -> None:
        self.device, self._lanes = device, lanes

    def wants_it_alone(self, job: Job) -> bool:
        return bool(job.halvings) or not job.is_small

    def admits(self, job: Job, running: list[Job]) -> bool:
        return not running or (len(running) < self._lanes and not any(map(self.wants_it_alone, [job, *running])))


class GpuSlot(Slot):
    """It takes as many runs as fit in its memory and raise its throughput, and none while it is set aside."""

    def __init__(self, device: str, lanes: int, workers: int) -> None:
        """It takes `workers` runs whatever they measure, because the user asked for that many."""
        super().__init__(device, lanes)
        self.sharing, self._workers = Sharing(lanes), workers
        self.trouble, self.retry_at, self._pause = "", 0.0, 0.0
        self.room = 0.0
        """Bytes that other programs leave."""
        self.work = 0.0
        """What its runs have done, in seconds of their estimates."""
        self._measured: dict[str, float] = {}

    def wants_it_alone(self, job: Job) -> bool:
        return bool(job.halvings) or self._measured.get(_memory_key(job)) == math.inf

    def admits(self, job: Job, running: list[Job]) -> bool:
        if self.trouble:
            return not running and time.time() >= self.retry_at
        if not running:
            return True
        jobs = [job, *running]
        if any(map(self.wants_it_alone, jobs)):
            return False
        fits = sum(map(self._need, jobs)) <= _USABLE_SHARE * self.room
        return len(running) < self._workers or (len(running) < self.sharing.limit and fits)

    def _need(self, job: Job) -> float:
        """Until a run of its sort has trained here, the launch's estimate, which counts full padding."""
        estimate = ((job.spec.memory if isinstance(job.spec, RunSpec) else 0) or math.inf) + CONTEXT_BYTES
        return _MEMORY_MARGIN * (self._measured.get(_memory_key(job)) or estimate)

    def measured(self, job: Job, peak: float) -> None:
        self._measured[_memory_key(job)] = max(peak, self._measured.get(_memory_key(job), 0))

    def take_at_most(self, runs: int) -> None:
        self._workers, self.sharing.most = min(self._workers, runs), min(self.sharing.most, runs)
        self.sharing.limit = min(self.sharing.limit, runs)

    def set_aside(self, trouble: str) -> None:
        if time.time() >= self.retry_at:  # several of its runs may meet the same trouble
            self._pause = min(2 * self._pause or RETRY_SECONDS, 20 * RETRY_SECONDS)
            self.retry_at = time.time() + self._pause
        self.trouble = trouble

    def finished_a_run(self) -> None:
        if not self.trouble:
            self._pause = 0


def _memory_key(job: Job) -> str:
    """Runs that differ only in their seed need the same memory."""
    return job.spec.model_dump_json(exclude={"seed"})


def slots_for(devices: list[str], lanes: int) -> list[Slot]:
    if is_gpu(devices[0]):
        return [GpuSlot(device, lanes, devices.count(device)) for device in dict.fromkeys(devices)]
    return [Slot(device, lanes) for device in devices]
