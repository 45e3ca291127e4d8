"""What trials on a device have found, kept for all of a user's workspaces, so that a seed repeats in any of them."""

import contextlib
import hashlib
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from evalcore.system.disk import discard, write_text
from evalcore.system.paths import expanded

CHOICES, CRASHES = "paths", "crashes"
"""The topics, each a folder."""
log = logging.getLogger(__name__)
_unwritten: dict[Path, Any] = {}


def folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return expanded(os.environ.get("EVALCORE_CACHE_DIR") or caches / "evalcore")


class Finding:
    """A folder that cannot be written stops no run: the finding then lasts as long as this process."""

    def __init__(self, topic: str, about: dict[str, Any]) -> None:
        digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode()).hexdigest()[:20]
        self._path, self._about = folder() / topic / f"{digest}.json", about

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """One worker makes the trial, and the others take its result."""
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
            log.warning("A finding about the device could not be kept. Set EVALCORE_CACHE_DIR. %s", error)
            _unwritten[self._path] = found


def forget(topic: str) -> None:
    discard(folder() / topic)
