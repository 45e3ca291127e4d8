"""The saved state from which a job resumes after it was stopped. torch is imported only to write or read one."""

import contextlib
import logging
import os
import pickle
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalcore.system.disk import flush_to_disk

SAVE_SECONDS = float(os.environ.get("EVALCORE_SAVE_SECONDS") or 180)
SAVE_REQUESTED = threading.Event()
"""Set when this process is about to be stopped."""
log = logging.getLogger(__name__)


class SavedState:
    """A job's state file. Without a path, nothing is saved or loaded."""

    def __init__(self, path: Path | None, finished_folds: Sequence[bytes] = ()) -> None:
        self._path = path
        self._finished_folds = list(finished_folds)
        self._last_saved = time.perf_counter()
        self.fallback = ""
        """Why the job left its fast path. It is saved with the state, so every later start also uses the stock path."""
        self.precision_fallback = ""
        """Why the job left half precision. It is saved in the same way."""

    @property
    def is_due(self) -> bool:
        return self._path is not None and (
            SAVE_REQUESTED.is_set() or time.perf_counter() - self._last_saved > SAVE_SECONDS
        )

    def save(self, state: dict[str, Any]) -> None:
        """Save atomically. A kill or a full disk during the write leaves the previous state in place."""
        import torch

        assert self._path is not None
        SAVE_REQUESTED.clear()
        new = self._path.with_suffix(".new")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            causes = {"fallback": self.fallback, "precision_fallback": self.precision_fallback}
            torch.save(state | causes | {"finished_folds": self._finished_folds}, new)
            flush_to_disk(new)
            new.replace(self._path)
        except (OSError, RuntimeError) as error:
            log.warning("The state could not be saved. Training continues: %s", error)
            with contextlib.suppress(OSError):
                new.unlink()
        self._last_saved = time.perf_counter()

    def load(self) -> dict[str, Any]:
        """Return the saved state, or an empty one."""
        state = self._read()
        self.fallback = state.pop("fallback", "") or self.fallback
        self.precision_fallback = state.pop("precision_fallback", "") or self.precision_fallback
        state.pop("finished_folds", None)
        return state

    def finished_folds(self) -> list[bytes]:
        """Return the outputs of a cross-validation so far. The rest of the state belongs to the next fold."""
        return self._read().get("finished_folds", [])

    def note_fallback(self, cause: str) -> None:
        """Record a fallback in the state file. This does not touch the device, which may be unusable by now."""
        self.fallback = cause
        if self._path:
            self.save(self._read())

    def start_over_in_fp32(self, cause: str) -> None:
        """Forget the steps that were taken in half precision, and any path that failed in it."""
        self.fallback = ""
        self.precision_fallback = cause
        if self._path:
            self.save({})

    def _read(self) -> dict[str, Any]:
        if not (self._path and self._path.exists()):
            return {}
        import torch

        try:
            return torch.load(self._path, map_location="cpu", weights_only=True)
        except FileNotFoundError:
            return {}
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            log.warning("The saved state is damaged, so this starts over: %s", error)
            return {}


def collect_states(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: part.state_dict() for name, part in parts.items()}


def restore_states(parts: dict[str, Any], states: dict[str, Any]) -> None:
    for name, part in parts.items():
        if states.get(name):  # A disabled scaler has no state.
            part.load_state_dict(states[name])


def earlier_devices(state: dict[str, Any], now: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the other kinds of device that a job trained on before this resume, each with its last step there.

    `now` is the provenance of the current device.
    """
    names = ("hardware", "device", "precision")
    before = state.get("provenance", now)
    devices = list(state.get("earlier_devices", []))
    if any(before[name] != now[name] for name in names):
        devices.append({name: before[name] for name in names} | {"until_step": state["step"]})
    return devices
