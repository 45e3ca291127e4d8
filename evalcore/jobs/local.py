"""The local executor: one long-lived worker process for each device."""

import contextlib
import json
import queue
import signal
import subprocess
import threading
from dataclasses import asdict
from typing import Any

from evalcore.jobs.executor import Event
from evalcore.processes import child_environment, module_command
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace


class _Worker:
    def __init__(self, workspace: Workspace, slot: int, inbox: queue.SimpleQueue) -> None:
        self.run: str | None = None
        self._process = subprocess.Popen(
            module_command("evalcore.jobs.worker", str(workspace.root), str(slot)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=child_environment(),
        )
        threading.Thread(target=self._listen, args=[inbox], daemon=True).start()

    def _listen(self, inbox: queue.SimpleQueue) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            with contextlib.suppress(ValueError):  # a line cut short by a kill
                inbox.put((self, json.loads(line)))
        inbox.put((self, {"kind": "lost", "value": _ending(self._process.wait()), "retire": True}))

    def send(self, job: Job) -> None:
        assert self._process.stdin is not None
        self.run = job.id
        with contextlib.suppress(OSError):  # if it has died, its listener says so
            self._process.stdin.write(json.dumps(asdict(job)).encode() + b"\n")
            self._process.stdin.flush()

    def kill(self) -> None:
        # Popen signals only a child that it has not yet waited for, so never a stranger that got the same id.
        self._process.kill()
        self._process.wait()


def _ending(code: int) -> str:
    if code >= 0:
        return f"The worker stopped with exit code {code}."
    hint = " The machine may have run out of memory." if -code == getattr(signal, "SIGKILL", None) else ""
    return f"The worker was stopped by signal {-code} ({signal.strsignal(-code)}).{hint}"


class LocalExecutor:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._inbox: queue.SimpleQueue[tuple[_Worker, dict[str, Any]]] = queue.SimpleQueue()
        self._workers: dict[int, _Worker] = {}
        # Finding the devices takes torch, so the first worker does it and reports them.
        self._devices = [""]

    def _free_slot(self) -> int | None:
        busy = {slot for slot, worker in self._workers.items() if worker.run}
        return next((slot for slot in range(len(self._devices)) if slot not in busy), None)

    def free_device(self) -> str | None:
        slot = self._free_slot()
        return None if slot is None else self._devices[slot]

    def start(self, job: Job) -> None:
        slot = self._free_slot()
        assert slot is not None
        if slot not in self._workers:
            self._workers[slot] = _Worker(self._workspace, slot, self._inbox)
        self._workers[slot].send(job)

    def active(self) -> set[str]:
        return {worker.run for worker in self._workers.values() if worker.run}

    def events(self, timeout: float) -> list[Event]:
        events = []
        with contextlib.suppress(queue.Empty):
            while True:
                worker, message = self._inbox.get(timeout=timeout)
                timeout = 0
                if message["kind"] == "devices":
                    self._devices = message["value"]
                elif worker.run:
                    events.append(Event(worker.run, message["kind"], message["value"]))
                    if message["kind"] != "progress":
                        worker.run = None
                if message.get("retire"):
                    self._retire(worker)
        return events

    def stop(self, run_id: str) -> None:
        for worker in [worker for worker in self._workers.values() if worker.run == run_id]:
            self._retire(worker)

    def close(self) -> None:
        for worker in list(self._workers.values()):
            self._retire(worker)

    def _retire(self, worker: _Worker) -> None:
        worker.run = None
        worker.kill()
        self._workers = {slot: other for slot, other in self._workers.items() if other is not worker}
