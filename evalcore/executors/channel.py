"""Both ends of a typed message channel to a long-lived child process."""

import base64
import contextlib
import logging
import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import psutil

from evalcore.errors import without_secrets
from evalcore.store.workspace import Workspace
from evalcore.system.processes import child_environment, die_with_parent, module_command

_Request = TypeVar("_Request")
_Reply = TypeVar("_Reply")
_LOG_MARK = b"\0log "


@dataclass(frozen=True)
class ChildExited:
    """The last message from every child."""

    code: int

    @property
    def description(self) -> str:
        if self.code >= 0:
            return f"stopped with exit code {self.code}"
        return f"was stopped by signal {-self.code} ({signal.strsignal(-self.code)})"


def _encode(message: object) -> bytes:
    """Encode a message as one line, so that one which a kill has cut short is easy to recognise."""
    return base64.b64encode(pickle.dumps(message)) + b"\n"


def _decode(lines: Iterable[bytes]) -> Iterator[Any]:
    return (pickle.loads(base64.b64decode(line)) for line in lines if line.endswith(b"\n"))


class Channel(Generic[_Request, _Reply]):
    """The parent's end.

    It starts a child process, and copies everything that the child prints to the logs. The child calls the function
    that `serve` names, with the workspace, the argument and its `Parent`. Only the child imports its module.
    """

    def __init__(
        self,
        workspace: Workspace,
        serve: str,
        argument: str,
        wake: threading.Event,
    ) -> None:
        self._workspace = workspace
        self._wake = wake
        self._inbox: queue.SimpleQueue[_Reply | ChildExited] = queue.SimpleQueue()
        self._process = subprocess.Popen(
            module_command(__name__, serve, str(workspace.root), argument),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=child_environment(),
        )
        self._outbox: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        for duty in (self._write_messages, self._read_messages, self._copy_log):
            threading.Thread(target=duty, daemon=True).start()

    def send(self, message: _Request) -> None:
        """Send a message. This never blocks, even if the child hangs."""
        self._outbox.put(message)

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def set_paused(self, is_paused: bool) -> None:
        if self._process.poll() is None:  # Otherwise its id may be another process's by now.
            with contextlib.suppress(psutil.Error):
                child = psutil.Process(self._process.pid)
                (child.suspend if is_paused else child.resume)()

    def received(self) -> list[_Reply | ChildExited]:
        return [self._inbox.get() for _ in range(self._inbox.qsize())]

    def close(self, patience: float = 0) -> None:
        """Close the child's input, and kill it unless it exits within `patience` seconds."""
        self._outbox.put(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        # Popen signals only a child that it has not yet reaped, so it never kills another process with the same id.
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # A process that is stuck in a driver ignores signals.
            self._process.wait(10)

    def _write_messages(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError), self._process.stdin as pipe:  # `_read_messages` reports a dead child.
            while (message := self._outbox.get()) is not None:
                pipe.write(_encode(message))
                pipe.flush()

    def _read_messages(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            for message in _decode(pipe):
                self._inbox.put(message)
                self._wake.set()
        self._inbox.put(ChildExited(self._process.wait()))
        self._wake.set()

    def _copy_log(self) -> None:
        assert self._process.stderr is not None
        name = "scheduler"
        with self._process.stderr as pipe:
            for line in pipe:
                printed, mark, following = line.partition(_LOG_MARK)
                append_log(self._workspace, name, printed.decode(errors="replace"))
                name = following.decode().strip() if mark else name


def append_log(workspace: Workspace, name: str, text: str) -> None:
    """Append to a log, with secrets hidden. A log that cannot be written is ignored."""
    if text:
        with contextlib.suppress(OSError):
            workspace.log(name).parent.mkdir(exist_ok=True)
            with workspace.log(name).open("a", encoding="utf-8") as file:
                file.write(without_secrets(text))


class Parent(Generic[_Request, _Reply]):
    """The child's end. The child exits when the parent closes the channel or dies."""

    def __init__(self) -> None:
        # Libraries print, even from C. Send that to stderr, and keep the real stdout for messages.
        self._output = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        os.dup2(2, 1)
        # Move stdin aside too. On Windows, a library that checks it on import hangs while another thread reads from it.
        # It is unbuffered, because a forked library would otherwise inherit a held lock.
        self._input = os.fdopen(os.dup(0), "rb", buffering=0)
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
        logging.getLogger("evalcore").setLevel(logging.INFO)
        die_with_parent()  # A hung process would never notice that its input has closed.
        self.messages: queue.SimpleQueue[_Request] = queue.SimpleQueue()

    def listen(self, on_close: Callable[[], None] = lambda: None) -> None:
        """Start receiving messages."""
        threading.Thread(target=self._receive, args=[on_close], daemon=True).start()

    def send(self, message: _Reply) -> None:
        with self._lock:
            self._output.write(_encode(message))
            self._output.flush()

    def log_as(self, name: str) -> None:
        sys.stdout.flush()
        os.write(2, _LOG_MARK + name.encode() + b"\n")

    def _receive(self, on_close: Callable[[], None]) -> None:
        try:
            for message in _decode(self._input):
                self.messages.put(message)
            on_close()
        finally:
            os._exit(0)


if __name__ == "__main__":
    pkgutil.resolve_name(sys.argv[1])(Workspace(Path(sys.argv[2])), sys.argv[3], Parent())
