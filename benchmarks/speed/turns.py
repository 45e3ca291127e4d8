"""Contenders take turns step by step, each in its own process, so that a machine's slow minutes slow them alike."""

import json
import os
import subprocess
import sys
from dataclasses import asdict
from typing import Any

from benchmarks.speed.case import Case
from evalcore.system.processes import child_environment, module_command


class Contender:
    def __init__(self, module: str, variant: str, case: Case) -> None:
        command = module_command(f"benchmarks.speed.{module}", variant, json.dumps(asdict(case)))
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=child_environment()
        )

    def turn(self) -> dict[str, Any]:
        """Its `seconds`, and its `peak` memory so far. The first ends with the first step, and is not for timing."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        line = self._process.stdout.readline()
        if not line:
            sys.exit(f"A contender stopped with exit code {self._process.wait()}.")
        return json.loads(line)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


class Turns:
    """The contender's end."""

    def __init__(self) -> None:
        self.variant = sys.argv[1]
        self.case = Case(**json.loads(sys.argv[2]))
        self._output = os.fdopen(os.dup(1), "w", buffering=1)
        self._started = 0.0
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.stdin.readline()

    def seconds(self) -> float:
        return self.case.now() - self._started

    def end(self, **more: float) -> None:
        """Returns when it is this contender's turn again."""
        self._output.write(json.dumps({"seconds": self.seconds(), "peak": self.case.peak_bytes()} | more) + "\n")
        if not sys.stdin.readline():
            sys.exit()
        self._started = self.case.now()
