"""The bridge process. It is Ray's driver for one cluster, with a thread for each run in progress there."""

import contextlib
import os
import queue
import threading
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import evalcore
from evalcore.errors import EvalcoreError, one_line
from evalcore.executors.base import ClusterCapacity, Event
from evalcore.executors.channel import Parent
from evalcore.executors.ray.address import check_address
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace

_POLL_SECONDS = 5


@dataclass(frozen=True)
class BridgeRequest:
    ticket: str
    """Identifies one start of a run, so that a stopped run's late events are not taken for its next start's."""
    job: Job | None
    """None stops the run."""


@dataclass(frozen=True)
class TicketEvent:
    ticket: str
    event: Event


@dataclass(frozen=True)
class ClusterUnusable:
    message: str


BridgeReply = ClusterCapacity | TicketEvent | ClusterUnusable


class Bridge:
    def __init__(self, workspace: Workspace, address: str, parent: Parent[BridgeRequest, BridgeReply]) -> None:
        self._workspace = workspace
        self._address = address
        self._parent = parent
        self._pool: Any = None
        self._runs: dict[str, Any] = {}

    def serve(self) -> None:
        try:
            check_address(self._address)
            self._serve()
        except EvalcoreError as error:
            advice = "Launch again, on a cluster that is up or without one."
            self._parent.send(ClusterUnusable(f"{one_line(error)} {advice}"))

    def _send_event(self, ticket: str, event: Event) -> None:
        self._parent.send(TicketEvent(ticket, event))

    def _serve(self) -> None:
        # Imported here, because the check is quick and Ray is not.
        from evalcore.executors.ray.pool import Pool
        from evalcore.executors.ray.remote_run import RemoteRun
        from evalcore.executors.ray.resources import capacity, connect

        self._parent.listen(on_close=lambda: self._pool and self._pool.release(0))
        # The nodes run this exact code, whichever evalcore they have installed.
        code = {"py_modules": [str(Path(evalcore.__file__).parent)], "excludes": ["__pycache__"]}
        warnings.filterwarnings("ignore", "More than 10MB of messages")  # The large messages are the files.
        path = os.environ.get("EVALCORE_PATH")
        variables = {"EVALCORE_PATH": path} if path else {}
        connect(self._address, runtime_env=code | {"env_vars": variables})
        self._pool = Pool()
        last_poll = -float(_POLL_SECONDS)
        while True:
            if time.monotonic() - last_poll >= _POLL_SECONDS:
                check_address(self._address)
                self._parent.send(capacity())
                self._pool.release()
                last_poll = time.monotonic()
            with contextlib.suppress(queue.Empty):
                message = self._parent.messages.get(timeout=1)
                if message.job:
                    send = partial(self._send_event, message.ticket)
                    self._runs[message.ticket] = RemoteRun(self._workspace, message.job, self._pool, send)
                    threading.Thread(target=self._runs[message.ticket].run, daemon=True).start()
                else:
                    self._runs.pop(message.ticket).stopped.set()


def serve(workspace: Workspace, address: str, parent: Parent[BridgeRequest, BridgeReply]) -> None:
    Bridge(workspace, address, parent).serve()
