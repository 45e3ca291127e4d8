"""The Ray executor: the scheduler's end of the bridge to one cluster."""

import threading
import uuid

from evalcore.executors.base import ClusterCapacity, Event, RunProgress, RunStopped, StopReason
from evalcore.executors.channel import Channel, ChildExited
from evalcore.executors.ray.bridge import BridgeReply, BridgeRequest, ClusterUnusable
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace


class RayExecutor:
    def __init__(self, workspace: Workspace, address: str, wake: threading.Event) -> None:
        self._workspace = workspace
        self._address = address
        self._wake = wake
        self._bridge: Channel[BridgeRequest, BridgeReply] | None = None
        self._capacity = 1
        self._runs: dict[str, str] = {}
        """The id of each run in progress, by ticket."""

    def device_for(self, job: Job) -> str | None:
        return "Ray" if len(self._runs) < self._capacity else None

    def start(self, job: Job) -> None:
        self._bridge = self._bridge or Channel(
            self._workspace, "evalcore.executors.ray.bridge:serve", self._address, self._wake
        )
        ticket = uuid.uuid4().hex
        self._runs[ticket] = job.id
        self._bridge.send(BridgeRequest(ticket, job))

    def active(self) -> set[str]:
        return set(self._runs.values())

    def events(self) -> list[Event]:
        events: list[Event] = []
        for message in self._bridge.received() if self._bridge else []:
            if isinstance(message, ClusterCapacity):
                self._capacity = message.runs
            elif isinstance(message, ChildExited):
                return events + self._stop_all("lost", f"The link to Ray {message.description}.")
            elif isinstance(message, ClusterUnusable):
                return events + self._stop_all("cannot run", message.message)
            elif message.ticket in self._runs:
                events.append(message.event)
                if not isinstance(message.event, RunProgress):
                    del self._runs[message.ticket]
        return events

    def _stop_all(self, reason: StopReason, message: str) -> list[RunStopped]:
        stopped = [RunStopped(run, reason, message) for run in self._runs.values()]
        self.close()
        return stopped

    def stop(self, run_id: str) -> None:
        for ticket in [ticket for ticket, run in self._runs.items() if run == run_id]:
            del self._runs[ticket]
            assert self._bridge is not None
            self._bridge.send(BridgeRequest(ticket, None))

    def close(self) -> None:
        if self._bridge:
            self._bridge.close(patience=5)
        self._bridge = None
        self._capacity = 1
        self._runs = {}
