"""The scheduler's side of `tune` and `settle`. The statistics run in a subprocess, so that no run waits for them."""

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


class BackgroundSearch:
    def __init__(self, workspace: Workspace, wake: threading.Event) -> None:
        self._workspace = workspace
        self._wake = wake
        self._thread = threading.Thread()

    def poll(self) -> None:
        if not self._thread.is_alive():
            due = search.studies_due(self._workspace)
            if due:
                self._thread = threading.Thread(target=self._advance_study, args=due[:1], daemon=True)
                self._thread.start()

    def _advance_study(self, study: int) -> None:
        with suppress(EvalcoreError):  # The study is gone, or the disk is full and it stays due.
            seen = studies.load_record(self._workspace, study)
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
    from evalcore.search.next_runs import add_next_runs  # Importing the statistics would slow the scheduler's start.

    add_next_runs(workspace, study)
