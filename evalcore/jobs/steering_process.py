"""The scheduler's side of `tune` and `settle`. The statistics run in a process of their own, so no run waits."""

import logging
import threading
import time
from contextlib import suppress

from evalcore.errors import EvalcoreError, one_line
from evalcore.processes import ask
from evalcore.store import steering, studies
from evalcore.store.workspace import Workspace

_TRIES = 3
log = logging.getLogger("evalcore.scheduler")


class SteeringProcess:
    def __init__(self, workspace: Workspace, wake: threading.Event) -> None:
        self._workspace, self._wake = workspace, wake
        self._thread = threading.Thread()

    def attend(self) -> None:
        if not self._thread.is_alive() and (due := steering.due(self._workspace)):
            self._thread = threading.Thread(target=self._steer, args=due[:1], daemon=True)
            self._thread.start()

    def _steer(self, study: int) -> None:
        with suppress(EvalcoreError):  # the study is gone, or the disk is full and it stays due
            seen = studies.record(self._workspace, study)
            for attempt in range(1, _TRIES + 1):
                try:
                    ask("evalcore.steering", {"workspace": str(self._workspace.root), "study": study})
                    break
                except (EvalcoreError, OSError) as error:
                    log.info("Steering '%s': %s", seen.name, error)
                    time.sleep(attempt)
                    if attempt == _TRIES:
                        steering.finish(self._workspace, seen, f"No more runs could be added. {one_line(error)}")
        self._wake.set()
