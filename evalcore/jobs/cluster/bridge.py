"""The bridge process: Ray's driver for one cluster, with a thread for each run that is under way there."""

import contextlib
import os
import queue
import sys
import threading
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import evalcore
from evalcore.errors import EvalcoreError, one_line
from evalcore.jobs.channel import Parent
from evalcore.jobs.cluster.address import check
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace

_LOOK_SECONDS = 5


class Bridge:
    def __init__(self, workspace: Workspace, address: str) -> None:
        self._workspace, self._address = workspace, address
        self._pool: Any = None
        self._runs: dict[str, Any] = {}
        self._parent = Parent(leave=lambda: self._pool and self._pool.release(0))

    def serve(self) -> None:
        try:
            check(self._address)
            self._serve()
        except EvalcoreError as error:
            self._parent.send("stranded", f"{one_line(error)} Launch again, on a cluster that is up or without one.")

    def _serve(self) -> None:
        # Imported here, because the check is quick and Ray is not.
        from evalcore.jobs.cluster.pool import Pool
        from evalcore.jobs.cluster.remote_run import RemoteRun
        from evalcore.jobs.cluster.resources import capacity, connect

        self._parent.listen()
        # The nodes run this very code, whichever evalcore they have installed.
        code = {"py_modules": [str(Path(evalcore.__file__).parent)], "excludes": ["__pycache__"]}
        warnings.filterwarnings("ignore", "More than 10MB of messages")  # those are the files
        variables = {"EVALCORE_PATH": path} if (path := os.environ.get("EVALCORE_PATH")) else {}
        connect(self._address, runtime_env=code | {"env_vars": variables})
        self._pool, last_look = Pool(), -float(_LOOK_SECONDS)
        while True:
            if time.monotonic() - last_look >= _LOOK_SECONDS:
                check(self._address)
                self._parent.send("capacity", capacity()["runs"])
                self._pool.release()
                last_look = time.monotonic()
            with contextlib.suppress(queue.Empty):
                message = self._parent.messages.get(timeout=1)
                if message["job"]:
                    send = partial(self._parent.send, ticket=message["ticket"])
                    self._runs[message["ticket"]] = RemoteRun(self._workspace, Job(**message["job"]), self._pool, send)
                    threading.Thread(target=self._runs[message["ticket"]].run, daemon=True).start()
                else:
                    self._runs.pop(message["ticket"]).stopped.set()


if __name__ == "__main__":
    Bridge(Workspace(Path(sys.argv[1])), sys.argv[2]).serve()
