"""The Ray executor: the scheduler's end of the bridge to one cluster."""

import threading
import uuid
from dataclasses import asdict

from evalcore.jobs.channel import Channel, ending
from evalcore.jobs.executor import Event
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace


class RayExecutor:
    def __init__(self, workspace: Workspace, address: str, wake: threading.Event) -> None:
        self._workspace, self._address, self._wake = workspace, address, wake
        self._bridge: Channel | None = None
        self._capacity = 1
        self._runs: dict[str, str] = {}
        """By ticket, so that the late events of a stopped run are not taken for those of its next start."""

    def device_for(self, job: Job) -> str | None:
        return "Ray" if len(self._runs) < self._capacity else None

    def start(self, job: Job) -> None:
        self._bridge = self._bridge or Channel(
            self._workspace, "evalcore.jobs.cluster.bridge", self._address, self._wake
        )
        self._runs[ticket := uuid.uuid4().hex] = job.id
        self._bridge.send({"ticket": ticket, "job": asdict(job)})

    def active(self) -> set[str]:
        return set(self._runs.values())

    def events(self) -> list[Event]:
        events = []
        for message in self._bridge.received() if self._bridge else []:
            kind, value, ticket = message["kind"], message["value"], message.get("ticket", "")
            if kind == "capacity":
                self._capacity = value
            elif kind in ("ended", "stranded"):
                if kind == "ended":
                    message = {"kind": "lost", "value": f"The link to Ray {ending(value)}."}
                events += [Event(run, message["kind"], message["value"]) for run in self._runs.values()]
                self.close()
                break
            elif ticket in self._runs:
                events.append(Event(self._runs[ticket] if kind == "progress" else self._runs.pop(ticket), kind, value))
        return events

    def stop(self, run_id: str) -> None:
        for ticket in [ticket for ticket, run in self._runs.items() if run == run_id]:
            del self._runs[ticket]
            assert self._bridge is not None
            self._bridge.send({"ticket": ticket, "job": None})

    def close(self) -> None:
        if self._bridge:
            self._bridge.close(patience=5)
        self._bridge, self._capacity, self._runs = None, 1, {}
