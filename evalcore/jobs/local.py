"""The local executor: long-lived worker processes, each pinned to a device."""

import signal
import threading
from dataclasses import asdict, dataclass

from evalcore.jobs.causes import kills_for_memory
from evalcore.jobs.channel import Channel, ending
from evalcore.jobs.executor import Event
from evalcore.jobs.probing import known_machine
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace


@dataclass(eq=False)
class _Worker:
    channel: Channel
    slot: int
    job: Job | None = None
    kills_before: int = 0


class LocalExecutor:
    """A slot is a device, or a share of the CPU. It takes one run, or as many small ones as it has lanes."""

    def __init__(self, workspace: Workspace, wake: threading.Event) -> None:
        self._workspace, self._wake = workspace, wake
        self._workers: list[_Worker] = []
        # Finding the devices takes torch. The launch may have done it, and every worker does.
        machine = known_machine(workspace)
        self._devices, self._lanes = (machine.devices, machine.lanes) if machine else ([""], 1)

    def _slot_for(self, job: Job) -> int | None:
        taken = dict.fromkeys(range(len(self._devices)), 0)
        for worker in self._workers:
            if worker.job and worker.slot in taken:
                taken[worker.slot] += self._lanes_of(worker.job)
        slot = min(taken, key=taken.__getitem__)
        return slot if taken[slot] + self._lanes_of(job) <= self._lanes else None

    def _lanes_of(self, job: Job) -> int:
        return 1 if job.spec.get("small") and not job.halvings else self._lanes

    def device_for(self, job: Job) -> str | None:
        slot = self._slot_for(job)
        return None if slot is None else self._devices[slot]

    def start(self, job: Job) -> None:
        slot = self._slot_for(job)
        assert slot is not None
        idle = [worker for worker in self._workers if worker.slot == slot and not worker.job]
        if not idle:
            idle = [_Worker(Channel(self._workspace, "evalcore.jobs.worker", str(slot), self._wake), slot)]
            self._workers += idle
        if self._lanes_of(job) > 1 and (job.halvings or self._devices[slot] != "cpu"):
            for spare in idle[1:]:  # even idle, a worker holds memory that this run may need
                self._retire(spare)
        idle[0].job, idle[0].kills_before = job, kills_for_memory()
        idle[0].channel.send(asdict(job))

    def active(self) -> set[str]:
        return {worker.job.id for worker in self._workers if worker.job}

    def events(self) -> list[Event]:
        events = []
        for worker in list(self._workers):
            for message in worker.channel.received():
                kind, value = message["kind"], message["value"]
                if kind == "devices":
                    self._devices, self._lanes = value["devices"], value["lanes"]
                elif worker.job:
                    events.append(_ended(worker, value) if kind == "ended" else Event(worker.job.id, kind, value))
                    worker.job = worker.job if kind == "progress" else None
                if kind == "ended" or message.get("retire"):
                    self._retire(worker)
        return events

    def stop(self, run_id: str) -> None:
        for worker in [worker for worker in self._workers if worker.job and worker.job.id == run_id]:
            self._retire(worker)

    def close(self) -> None:
        for worker in list(self._workers):
            self._retire(worker)

    def _retire(self, worker: _Worker) -> None:
        worker.channel.close()
        self._workers = [other for other in self._workers if other is not worker]


def _ended(worker: _Worker, code: int) -> Event:
    assert worker.job is not None
    if -code == getattr(signal, "SIGKILL", None) and kills_for_memory() > worker.kills_before:
        return Event(worker.job.id, "out of memory", "The system stopped the worker for want of memory.")
    return Event(worker.job.id, "lost", f"The worker {ending(code)}.")
