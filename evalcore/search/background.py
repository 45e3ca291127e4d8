"""The scheduler's side of `tune` and `settle`. The statistics run in a process of their own, so no run waits."""

import logging
import threading
from contextlib import suppress

from tenacity import Retrying, before_sleep_log, stop_after_attempt, wait_exponential

from evalcore.errors import EvalcoreError, one_line
from evalcore.store import search, studies
from evalcore.store.workspace import Workspace
from evalcore.system.processes import in_subprocess

_TRIES = 3
log = logging.getLogger("evalcore.scheduler")


class SteeringProcess:
    def __init__(self, workspace: Workspace, wake: threading.Event) -> None:
        self._workspace, self._wake = workspace, wake
        self._thread = threading.Thread()

    def attend(self) -> None:
        if not self._thread.is_alive() and (due := search.due(self._workspace)):
            self._thread = threading.Thread(target=self._steer, args=due[:1], daemon=True)
            self._thread.start()

    def _steer(self, study: int) -> None:
        with suppress(EvalcoreError):  # the study is gone, or the disk is full and it stays due
            seen = studies.record(self._workspace, study)
            retrying = Retrying(
                stop=stop_after_attempt(_TRIES),
                wait=wait_exponential(),
                before_sleep=before_sleep_log(log, logging.INFO),
                reraise=True,
            )
            try:
                retrying(in_subprocess(_add_next_runs), self._workspace, study)
            except (EvalcoreError, OSError) as error:
                search.finish(self._workspace, seen, f"No more runs could be added. {one_line(error)}")
        self._wake.set()


def _add_next_runs(workspace: Workspace, study: int) -> None:
    from evalcore.search.next_runs import steer  # Importing the statistics would slow the scheduler's start.

    steer(workspace, study)
