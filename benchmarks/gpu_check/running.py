"""Running a part under its own time limit, and leaving none of its processes behind."""

import contextlib
import json
import os
import signal
import subprocess
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MARK = "EVALCORE_GPU_CHECK_PART"


@dataclass(frozen=True)
class Part:
    name: str
    command: list[str]
    variables: dict[str, str]
    limit: float


@dataclass(frozen=True)
class Outcome:
    part: Part
    code: int | None
    """None if it ran out of time."""
    seconds: float
    output: str
    errors: str

    @property
    def figures(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.output.splitlines() if line.startswith('{"')]

    @property
    def verdict(self) -> str:
        return "ran out of time" if self.code is None else f"failed with exit code {self.code}" if self.code else "ok"


def under_way(folder: Path, part: str) -> Path:
    """A file that is there until the part has ended."""
    return folder / f"{part}.under-way"


def wait_for(folder: Path, *parts: str) -> None:
    while any(under_way(folder, part).exists() for part in parts):
        time.sleep(0.2)


def run_part(part: Part, folder: Path) -> Outcome:
    mark = uuid.uuid4().hex
    start = time.perf_counter()
    output, errors = (folder / f"{mark}.{stream}" for stream in ("out", "err"))
    with output.open("wb") as out, errors.open("wb") as err:
        process = subprocess.Popen(part.command, stdout=out, stderr=err, env=part.variables | {_MARK: mark})
    try:
        code = process.wait(part.limit)
    except subprocess.TimeoutExpired:
        code = None
        _signal(mark, signal.SIGABRT)  # on which Python prints where each thread stands
        time.sleep(1)
    finally:
        _signal(mark, signal.SIGKILL)
        under_way(folder, part.name).unlink(missing_ok=True)
    seconds = time.perf_counter() - start
    return Outcome(part, code, seconds, *(path.read_text(errors="replace") for path in (output, errors)))


def _signal(mark: str, number: int) -> None:
    """By a variable that they inherit, since a scheduler detaches itself from whoever starts it."""
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"{_MARK}={mark}".encode() in environment.read_bytes():
                os.kill(int(environment.parent.name), number)
