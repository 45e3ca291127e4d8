"""A child process that takes messages and sends events as lines of JSON. Both ends of that are here."""

import contextlib
import json
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from evalcore.errors import without_secrets
from evalcore.processes import child_environment, die_with_parent, module_command
from evalcore.store.workspace import Workspace

Message = dict[str, Any]
_LOG_MARK = b"\0log "


class Channel:
    """The parent's end. The child's last event is `ended`, and all that it prints goes to the logs."""

    def __init__(self, workspace: Workspace, module: str, argument: str, wake: threading.Event) -> None:
        self._workspace, self._wake = workspace, wake
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._process = subprocess.Popen(
            module_command(module, str(workspace.root), argument),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=child_environment(),
        )
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        for duty in (self._speak, self._listen, self._copy_log):
            threading.Thread(target=duty, daemon=True).start()

    def send(self, message: Message) -> None:
        """Returns at once, also if the child hangs."""
        self._outbox.put(message)

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def received(self) -> list[Message]:
        return [self._inbox.get() for _ in range(self._inbox.qsize())]

    def close(self, patience: float = 0) -> None:
        """Ends the child's input, and kills it unless it has left within `patience` seconds."""
        self._outbox.put(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        # Popen signals only a child that it has not yet waited for, so never a stranger that got the same id.
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in a driver, it takes no signal
            self._process.wait(10)

    def _speak(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError), self._process.stdin as pipe:  # if it has died, `_listen` says so
            while (message := self._outbox.get()) is not None:
                pipe.write(json.dumps(message).encode() + b"\n")
                pipe.flush()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            for line in pipe:
                with contextlib.suppress(ValueError):  # a line cut short by a kill
                    self._inbox.put(json.loads(line))
                    self._wake.set()
        self._inbox.put({"kind": "ended", "value": self._process.wait()})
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
    """A log that cannot be written stops nothing."""
    if text:
        with contextlib.suppress(OSError):
            workspace.log(name).parent.mkdir(exist_ok=True)
            with workspace.log(name).open("a", encoding="utf-8") as file:
                file.write(without_secrets(text))


def ending(code: int) -> str:
    if code >= 0:
        return f"stopped with exit code {code}"
    return f"was stopped by signal {-code} ({signal.strsignal(-code)})"


class Parent:
    """The child's end. When the parent closes the channel or dies, `leave` is called and the child exits."""

    def __init__(self, leave: Callable[[], None] = lambda: None) -> None:
        # Libraries print, also from C. The events get the real output to themselves.
        self._output, self._lock = os.fdopen(os.dup(1), "w", buffering=1), threading.Lock()
        os.dup2(2, 1)
        # On Windows, a library that looks at standard input as it loads hangs while another thread reads from it.
        # Unbuffered, or a forked library would inherit a lock that is held.
        self._input, self._leave = os.fdopen(os.dup(0), "rb", buffering=0), leave
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
        logging.getLogger("evalcore").setLevel(logging.INFO)
        die_with_parent()  # a process that hangs would never see its input end
        self.messages: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def listen(self) -> None:
        """Call it once the large libraries are imported."""
        threading.Thread(target=self._receive, daemon=True).start()

    def send(self, kind: str, value: Any, **more: Any) -> None:
        with self._lock:
            self._output.write(json.dumps({"kind": kind, "value": value, **more}) + "\n")

    def log_as(self, name: str) -> None:
        sys.stdout.flush()
        os.write(2, _LOG_MARK + name.encode() + b"\n")

    def _receive(self) -> None:
        try:
            for line in self._input:
                self.messages.put(json.loads(line))
            self._leave()
        finally:
            os._exit(0)
