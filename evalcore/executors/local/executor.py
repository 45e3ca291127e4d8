"""The local executor: long-lived worker processes, each pinned to a device."""

import math
import signal
import threading
import time
from dataclasses import dataclass, replace

from evalcore.executors.base import HANG_SECONDS, Event, RunFinished, RunProgress, RunStopped
from evalcore.executors.channel import Channel, ChildExited
from evalcore.executors.local import gpu_status
from evalcore.executors.local.gpu_status import GpuStatus
from evalcore.executors.local.slots import GpuSlot, Slot, UnknownSlot, slots_for
from evalcore.executors.worker_messages import (
    DeviceReady,
    DevicesFound,
    ExecutorMessage,
    GpuFault,
    OthersPaused,
    PauseOthers,
    SelfCheckStarted,
    WarmUp,
    WorkerMessage,
)
from evalcore.runs.machine import GpuInfo, Machine
from evalcore.store.cache import known_machine
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system.limits import oom_kill_count

_SERVE = "evalcore.executors.worker:serve"
_FULL_GPU = 0.5
"""If other programs hold more than this share of a GPU, they are blamed when a run is out of memory."""


@dataclass(eq=False)
class _Worker:
    channel: Channel[ExecutorMessage, WorkerMessage]
    slot: Slot
    job: Job | None = None
    oom_kills_before: int = 0
    self_check_started: float = math.inf
    fraction: float | None = None
    """Its run's progress. None while the run is loading."""
    shared_gpu: bool = False
    """Whether another worker was on its GPU at any time during its run."""
    is_retrying_gpu: bool = False
    """Whether its run is testing a GPU that was set aside."""
    has_shared: bool = False
    """Whether another run was on its device at any time during its own."""
    wants_to_be_alone: bool = False
    is_alone: bool = False
    """Whether the others on its device are paused for it."""
    is_paused: bool = False


class LocalExecutor:
    def __init__(self, workspace: Workspace, wake: threading.Event, publishes_status: bool = True) -> None:
        self._workspace = workspace
        self._wake = wake
        self._publishes_status = publishes_status
        self._workers: list[_Worker] = []
        self._slots: list[Slot] = [UnknownSlot()]
        self._gpus: dict[str, GpuInfo] = {}
        self._published: list[GpuStatus] | None = None
        self._look_for_devices()

    def _look_for_devices(self) -> None:
        """Finding the devices takes torch. If no launch has done it, the first worker that needs them does."""
        machine = known_machine(self._workspace) if isinstance(self._slots[0], UnknownSlot) else None
        if machine:
            self._take_devices(machine)

    def _take_devices(self, found: Machine | DevicesFound) -> None:
        if isinstance(self._slots[0], UnknownSlot):
            self._slots = slots_for(found.devices, found.runs_per_device)
            self._gpus = found.gpus
            for worker in self._workers:  # A worker that was given no device takes the first.
                worker.slot = self._slots[0]

    def warm_up(self, needs_torch: bool) -> None:
        """Start a worker if there is none, so that it imports its libraries while a launch checks its study."""
        if not self._workers:
            self._new_worker(self._slots[0]).channel.send(WarmUp(needs_torch))

    def _new_worker(self, slot: Slot) -> _Worker:
        self._workers.append(_Worker(Channel(self._workspace, _SERVE, slot.device, self._wake), slot))
        return self._workers[-1]

    def _workers_in(self, slot: Slot) -> list[_Worker]:
        return [worker for worker in self._workers if worker.slot is slot]

    def _jobs_in(self, slot: Slot) -> list[Job]:
        return [worker.job for worker in self._workers_in(slot) if worker.job]

    def _slot_for(self, job: Job) -> Slot | None:
        self._look_for_devices()
        having_room = [slot for slot in self._slots if slot.admits(job, self._jobs_in(slot))]
        return min(having_room, key=lambda slot: len(self._jobs_in(slot)), default=None)

    def device_for(self, job: Job) -> str | None:
        slot = self._slot_for(job)
        return slot.device if slot else None

    def start(self, job: Job) -> None:
        slot = self._slot_for(job) or self._slots[0]  # A Ray node starts its job without asking for room.
        idle = [worker for worker in self._workers_in(slot) if not worker.job] or [self._new_worker(slot)]
        if job.oom_count or (isinstance(slot, GpuSlot) and slot.needs_whole_device(job)):
            for spare in idle[1:]:  # Even an idle worker holds memory that this run may need.
                self._close_worker(spare)
        worker = idle[0]
        worker.job = job
        worker.oom_kills_before = oom_kill_count()
        worker.fraction = None
        worker.shared_gpu = False
        worker.is_retrying_gpu = isinstance(slot, GpuSlot) and bool(slot.problem)
        if len(self._workers_in(slot)) > 1:
            for other in self._workers_in(slot):
                other.shared_gpu = True
        worker.has_shared = False
        busy = [other for other in self._workers_in(slot) if other.job]
        for other in busy if len(busy) > 1 else ():
            other.has_shared = True
        worker.channel.send(job)
        self._take_turns_alone(slot)

    def _take_turns_alone(self, slot: Slot) -> None:
        """While one worker times its model, pause the others on its device. They have their turns after it."""
        workers = self._workers_in(slot)
        waiting = [worker for worker in workers if worker.wants_to_be_alone]
        alone = max(waiting, key=lambda worker: worker.is_alone, default=None)
        for worker in workers:
            should_pause = alone is not None and worker is not alone
            if worker.is_paused != should_pause:
                worker.is_paused = should_pause
                worker.channel.set_paused(should_pause)
        if alone and not alone.is_alone:
            alone.is_alone = True
            alone.channel.send(OthersPaused(alone.has_shared))

    def active(self) -> set[str]:
        return {worker.job.id for worker in self._workers if worker.job}

    def has_working_device(self) -> bool:
        """Return whether some device is not set aside."""
        return not all(isinstance(slot, GpuSlot) and slot.problem for slot in self._slots)

    def events(self) -> list[Event]:
        events = []
        for worker in list(self._workers):
            messages = worker.channel.received()
            if not messages and time.monotonic() - worker.self_check_started > HANG_SECONDS:
                messages = [GpuFault("broken", "It hangs in the self-check.")]
            for message in messages:
                if worker in self._workers and (event := self._handle(worker, message)):
                    events.append(event)
        for slot in self._slots:
            self._take_turns_alone(slot)
        self._observe_gpus()
        return events

    def _handle(self, worker: _Worker, message: WorkerMessage | ChildExited) -> Event | None:
        event = None
        if isinstance(message, DevicesFound):
            self._take_devices(message)
        elif isinstance(message, PauseOthers):
            worker.wants_to_be_alone = message.is_paused
            worker.is_alone = False
        elif isinstance(message, SelfCheckStarted):
            worker.self_check_started = time.monotonic() if isinstance(worker.slot, GpuSlot) else math.inf
        elif isinstance(message, DeviceReady):
            worker.self_check_started = math.inf
            if isinstance(worker.slot, GpuSlot) and not worker.shared_gpu:
                worker.slot.room = message.free_bytes
        elif worker.job:
            event = self._run_event(worker, worker.job, message)
            if not isinstance(event, RunProgress):
                worker.job = None

        if isinstance(message, ChildExited | GpuFault) or (isinstance(message, RunStopped) and message.restart_worker):
            self._close_worker(worker)
        if isinstance(worker.slot, GpuSlot) and worker.slot.problem:
            for idle in [other for other in self._workers_in(worker.slot) if not other.job]:
                self._close_worker(idle)
        return event

    def _run_event(self, worker: _Worker, job: Job, message: Event | GpuFault | ChildExited) -> Event:
        if isinstance(message, RunProgress | RunFinished):
            if isinstance(worker.slot, GpuSlot):
                _record_work(worker, worker.slot, job, message)
            return message
        if isinstance(message, ChildExited):
            stopped = _after_exit(worker, job, message)
        elif isinstance(message, GpuFault):
            stopped = RunStopped(
                job.id, "out of memory" if message.kind == "out of memory" else "lost", message.message
            )
        else:
            stopped = message
        if not isinstance(worker.slot, GpuSlot):
            return stopped
        return self._blame_gpu(worker, worker.slot, job, stopped, message if isinstance(message, GpuFault) else None)

    def _blame_gpu(
        self, worker: _Worker, gpu: GpuSlot, job: Job, stopped: RunStopped, fault: GpuFault | None
    ) -> RunStopped:
        """Update the GPU's health after a run has stopped on it. If the GPU is at fault, the run loses no attempt."""
        other_workers = len(self._workers_in(gpu)) - 1
        if fault and fault.kind == "no room" and other_workers:
            gpu.take_at_most(other_workers)  # It is in exclusive mode, or has no memory for one more process.
            return replace(stopped, reason="requeue")
        if fault and fault.kind in ("no room", "broken"):
            gpu.set_aside(fault.message)
            return replace(stopped, reason="gpu fault")
        if stopped.reason == "out of memory" and worker.shared_gpu:
            gpu.measured(job, math.inf)
            return RunStopped(
                job.id, "requeue", "It ran out of memory while sharing a GPU, and will get one to itself."
            )
        if fault and fault.share_of_others > _FULL_GPU:
            gpu.set_aside(f"Other programs hold {fault.share_of_others:.0%} of its memory.")
            return RunStopped(job.id, "gpu full", f"{gpu.device} is set aside. {gpu.problem}")
        if stopped.reason == "lost" and worker.self_check_started < math.inf:
            gpu.set_aside(f"Its self-check was interrupted. {stopped.message}")
            return replace(stopped, reason="gpu fault")
        if fault and fault.kind == "sticky error":
            gpu.set_aside(fault.message)
        return stopped

    def _observe_gpus(self) -> None:
        statuses = []
        for slot in (slot for slot in self._slots if isinstance(slot, GpuSlot)):
            busy = [worker for worker in self._workers_in(slot) if worker.job]
            gpu = self._gpus[slot.device]
            past_loading = sum(worker.fraction is not None for worker in busy)
            slot.sharing.observe(time.monotonic(), slot.work, len(busy), past_loading)
            statuses.append(GpuStatus(slot.device, gpu.name, gpu.uuid, len(busy), slot.problem, slot.retry_at))
        self._publish(statuses)

    def _publish(self, statuses: list[GpuStatus]) -> None:
        if self._publishes_status and statuses != self._published:
            gpu_status.publish(self._workspace, statuses)
            self._published = statuses

    def ask_to_save(self, run_ids: list[str]) -> None:
        for worker in self._workers:
            if worker.job and worker.job.id in run_ids:
                worker.channel.set_paused(False)
                worker.channel.send_signal(signal.SIGUSR1)

    def stop(self, run_id: str) -> None:
        for worker in [worker for worker in self._workers if worker.job and worker.job.id == run_id]:
            self._close_worker(worker)

    def close(self) -> None:
        for worker in list(self._workers):
            self._close_worker(worker)
        self._publish([])

    def _close_worker(self, worker: _Worker) -> None:
        worker.channel.close()
        self._workers = [other for other in self._workers if other is not worker]


def _record_work(worker: _Worker, gpu: GpuSlot, job: Job, event: RunProgress | RunFinished) -> None:
    """Count a run's progress towards its GPU's throughput. Progress also shows that the GPU works."""
    fraction = event.progress.fraction if isinstance(event, RunProgress) else 1
    if not fraction:
        return
    if worker.fraction is not None:  # The first report of a resumed run includes work from before.
        gpu.work += (fraction - worker.fraction) * job.estimate
    worker.fraction = fraction
    if worker.is_retrying_gpu:
        worker.is_retrying_gpu = False
        gpu.problem = ""
    if isinstance(event, RunProgress):
        gpu.measured(job, event.gpu_memory)
    else:
        gpu.finished_a_run()


def _after_exit(worker: _Worker, job: Job, exited: ChildExited) -> RunStopped:
    if -exited.code == getattr(signal, "SIGKILL", None) and oom_kill_count() > worker.oom_kills_before:
        return RunStopped(job.id, "out of memory", "The worker ran out of memory and was killed.")
    return RunStopped(job.id, "lost", f"The worker {exited.description}.")
