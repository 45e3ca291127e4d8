"""Run evalcore's own functions and modules in another process."""

import atexit
import ctypes
import gc
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from evalcore.errors import EvalcoreError, Message, message_of, without_secrets

IMPORT_ROOT = str(Path(__file__).resolve().parents[2])
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def module_command(module: str, *arguments: str) -> list[str]:
    # -P keeps the user's folder off sys.path, where their own datasets.py or tokenizers/ would shadow the library.
    return [sys.executable, "-P", "-m", module, *arguments]


def child_environment() -> dict[str, str]:
    """Return the environment in which a child process imports this same evalcore, installed or not."""
    return {
        # OpenMP's threads spin while they wait, which makes training ten times slower once anything else wants a core.
        "OMP_WAIT_POLICY": "PASSIVE",
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, [IMPORT_ROOT, os.environ.get("PYTHONPATH")])),
        # Under `uv run`, Ray would upload the scheduler's working folder, which is the whole workspace.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    }


def die_with_parent() -> None:
    """On Linux, have the kernel kill this process when the thread that started it ends."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)


def collect_garbage_rarely() -> None:
    """For a short-lived process. Collections would add up to seconds to its imports, and another to its exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@dataclass(frozen=True)
class NamedFunction:
    """A function whose module is imported only by the process that calls it. Pass it to `in_subprocess`."""

    name: str
    """As in `evalcore.models.merging:write_merged`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(self.name)(*args, **kwargs)


def in_subprocess(
    function: Callable[_Arguments, _Result], timeout: float | None = None, variables: Mapping[str, str] | None = None
) -> Callable[_Arguments, _Result]:
    """Wrap a function so that each call runs in a new process.

    This keeps torch, `datasets` and a user's code out of the dashboard and the command line. Arguments and results are
    pickled. Any error in the child is raised here as an EvalcoreError.

    multiprocessing is not used, because its children import the user's script again.

    Args:
        function: A function at the top level of a module. If that imports torch, a `NamedFunction`.
        timeout: Seconds after which the child is killed.
        variables: Extra environment variables for the child.

    >>> in_subprocess(os.path.basename)("a/b")
    'b'
    """

    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        name = function.name if isinstance(function, NamedFunction) else f"{function.__module__}.{function.__name__}"
        with tempfile.TemporaryDirectory() as folder:
            reply_file = Path(folder) / "reply.pickle"
            try:
                child = subprocess.run(
                    module_command(__name__, str(reply_file), name),
                    input=pickle.dumps(partial(function, *args, **kwargs)),
                    capture_output=True,
                    env={**child_environment(), **(variables or {})},
                    timeout=timeout,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise EvalcoreError(f"{name} gave no answer within {timeout:.0f} seconds.") from None
            if not reply_file.exists():
                last_line = without_secrets(child.stderr.decode(errors="replace").strip().rpartition("\n")[2])
                raise EvalcoreError(f"{name} stopped with exit code {child.returncode}: {last_line}")
            result, error = pickle.loads(reply_file.read_bytes())
        if error:
            raise EvalcoreError(error)
        return result

    return call


def _serve_one_call(reply_file: Path) -> None:
    die_with_parent()
    collect_garbage_rarely()
    reply: tuple[object, Message | None]
    try:
        reply = (pickle.load(sys.stdin.buffer)(), None)
    except Exception as error:
        reply = (None, message_of(error))
    reply_file.write_bytes(pickle.dumps(reply))


if __name__ == "__main__":
    _serve_one_call(Path(sys.argv[1]))
