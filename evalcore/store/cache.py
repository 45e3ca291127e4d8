"""A cache for facts that take a subprocess to find out."""

import hashlib
import json
import os
import platform
import time
from collections.abc import Hashable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any, Generic, TypeVar, cast

from pydantic import TypeAdapter

import evalcore
from evalcore.runs.machine import Machine
from evalcore.store.workspace import Workspace
from evalcore.system.disk import write_text

_Value = TypeVar("_Value")
_DAY = 24 * 3600
_DEVICE_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "SLURM_JOB_ID",
    "EVALCORE_DEVICE",
    "EVALCORE_WORKERS",
    "EVALCORE_THREADS",
    "EVALCORE_PATH",
)


@cache
def _adapter_and_versions(value_type: Any) -> tuple[TypeAdapter[Any], list[str]]:
    """An entry is valid only for these library versions, and for the fields that its type has now."""
    versions = [evalcore.__version__, version("torch"), version("transformers")]
    return TypeAdapter(value_type), [*versions, *getattr(value_type, "__annotations__", ())]


class CacheEntry(Generic[_Value]):
    def __init__(self, workspace: Workspace, value_type: type[_Value], *key: object) -> None:
        self._adapter, versions = _adapter_and_versions(cast(Hashable, value_type))
        digest = hashlib.sha256(json.dumps([*key, *versions]).encode()).hexdigest()[:20]
        self.path = workspace.cache / f"{digest}.json"

    def read(self, max_age: float = _DAY) -> _Value | None:
        with suppress(OSError, ValueError):
            if time.time() - self.path.stat().st_mtime < max_age:
                return self._adapter.validate_json(self.path.read_bytes())
        return None

    def write(self, value: _Value) -> None:
        write_text(self.path, self._adapter.dump_json(value).decode())


def machine_entry(workspace: Workspace) -> CacheEntry[Machine]:
    return CacheEntry(workspace, Machine, platform.node(), *map(os.environ.get, _DEVICE_VARIABLES))


def known_machine(workspace: Workspace) -> Machine | None:
    """Return this machine's devices, if they were found recently."""
    machine = machine_entry(workspace).read()
    if machine and machine.warning:  # The user may be fixing it right now, so look again soon.
        return machine_entry(workspace).read(max_age=600)
    return machine
