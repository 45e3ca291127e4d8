"""Starting evalcore's own modules in another process."""

import ctypes
import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evalcore.errors import EvalcoreError, one_line, without_secrets

IMPORT_ROOT = str(Path(__file__).resolve().parents[1])


def module_command(module: str, *arguments: str) -> list[str]:
    # -P keeps the user's folder off sys.path, where their own datasets.py or tokenizers/ would shadow the library.
    return [sys.executable, "-P", "-m", module, *arguments]


def child_environment() -> dict[str, str]:
    """The environment in which a child imports this same evalcore, installed or not."""
    return {
        # OpenMP's threads spin while they wait, which makes training ten times slower once anything else wants a core.
        "OMP_WAIT_POLICY": "PASSIVE",
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, [IMPORT_ROOT, os.environ.get("PYTHONPATH")])),
        # Under `uv run`, Ray would upload the scheduler's working folder, which is the whole workspace.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    }


def die_with_parent() -> None:
    """On Linux, by PR_SET_PDEATHSIG. The parent is the thread that started this process."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)


def ask(module: str, question: Any, timeout: float | None = None, variables: dict[str, str] | None = None) -> Any:
    """Put a JSON question to a module that calls `answer`. This keeps torch out of the calling process."""
    with tempfile.TemporaryDirectory() as folder:
        reply = Path(folder) / "reply.json"
        try:
            child = subprocess.run(
                module_command(module, str(reply)),
                input=json.dumps(question).encode(),
                capture_output=True,
                env=child_environment() | (variables or {}),
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise EvalcoreError(f"{module} gave no answer within {timeout:.0f} seconds.") from None
        if not reply.exists():
            last_line = without_secrets(child.stderr.decode(errors="replace").strip().rpartition("\n")[2])
            raise EvalcoreError(f"{module} stopped with exit code {child.returncode}: {last_line}")
        message = json.loads(reply.read_text())
    if "error" in message:
        raise EvalcoreError(message["error"])
    return message["value"]


def answer(function: Callable[[Any], Any]) -> None:
    """The other end of `ask`."""
    die_with_parent()
    try:
        message = {"value": function(json.load(sys.stdin))}
    except Exception as error:
        message = {"error": one_line(error)}
    Path(sys.argv[1]).write_text(json.dumps(message))
    gc.freeze()  # which takes a second off the exit
