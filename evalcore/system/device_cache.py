"""A cache of what was measured on each device. All of a user's workspaces share it, so that a seed repeats in each."""

import contextlib
import hashlib
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from evalcore.system.disk import remove_folder, write_text
from evalcore.system.paths import expand_home

CHOICES = "paths"
CRASHES = "crashes"
"""The cache's folders: the fastest execution path for a model, and the paths that crashed a worker."""
log = logging.getLogger(__name__)
_unwritten: dict[Path, Any] = {}


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return expand_home(os.environ.get("EVALCORE_CACHE_DIR") or caches / "evalcore")


class DeviceCacheEntry:
    """One cached value. If the cache cannot be written, the value is kept in memory and the run goes on."""

    def __init__(self, topic: str, about: dict[str, Any]) -> None:
        digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode()).hexdigest()[:20]
        self._path = cache_folder() / topic / f"{digest}.json"
        self._about = about

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the entry's lock, so that one worker measures and the others reuse its result."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError, NotImplementedError):
                stack.enter_context(FileLock(self._path.with_suffix(".lock")))
            yield

    def read(self) -> Any:
        if self._path in _unwritten:
            return _unwritten[self._path]
        try:
            return json.loads(self._path.read_bytes())["found"]
        except (OSError, ValueError):
            return None

    def write(self, found: Any) -> None:
        try:
            write_text(self._path, json.dumps({"about": self._about, "found": found}, indent=1))
            _unwritten.pop(self._path, None)
        except OSError as error:
            log.warning("The device cache could not be written. Set EVALCORE_CACHE_DIR. %s", error)
            _unwritten[self._path] = found


def clear_topic(topic: str) -> None:
    remove_folder(cache_folder() / topic)
