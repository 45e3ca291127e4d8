"""The actor on a cluster's node. It has a workspace on that node's own disk, and one ordinary worker."""

import contextlib
import os
import platform
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from evalcore.executors.base import Event
from evalcore.executors.local.executor import LocalExecutor
from evalcore.executors.ray.transfer import IncomingFolder, Piece, folder_pieces
from evalcore.pretraining.config import WORKING_FOLDER
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system.disk import publish_folder, remove_folder

_PREFIX = f"evalcore-node-{platform.node()}-"


@dataclass
class NodeReport:
    """What has happened on a node since the last poll."""

    events: list[Event]
    log: bytes = b""
    saved_at: float = 0
    """When the run last saved its state."""


class Node:
    """The Ray actor. Its methods name folders by their path within the workspace."""

    def __init__(self, threads: int, gpus: int) -> None:
        os.environ.update(EVALCORE_THREADS=str(threads), EVALCORE_WORKERS="1")
        if not gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        for left in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):  # left by an actor that was killed
            with contextlib.suppress(ValueError):
                if not psutil.pid_exists(int(left.name.removeprefix(_PREFIX).partition("-")[0])):
                    remove_folder(left)
        self._workspace = Workspace.at(tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-"))
        self._wake = threading.Event()
        self._executor = LocalExecutor(self._workspace, self._wake)
        self._arriving: IncomingFolder | None = None
        self._leaving: Iterator[Piece] = iter(())
        self._logged = 0

    def place(self) -> tuple[str, str]:
        return platform.node(), str(self._workspace.root)

    def lacks(self, folder: str) -> bool:
        return not (self._workspace.root / folder).exists()

    def receive(self, folder: str, piece: Piece | None) -> None:
        """Receive a piece of a folder. None marks the end."""
        self._arriving = self._arriving or IncomingFolder(self._workspace.root / folder)
        if piece:
            self._arriving.add(*piece)
        else:
            publish_folder(self._arriving.folder, self._workspace.root / folder)
            self._arriving = None

    def start(self, job: Job) -> None:
        self._executor.start(job)

    def poll(self, run_id: str) -> NodeReport:
        self._wake.wait(0.5)
        self._wake.clear()
        report = NodeReport(self._executor.events())
        with contextlib.suppress(FileNotFoundError), self._workspace.log(run_id).open("rb") as file:
            file.seek(self._logged)
            report.log = file.read()
            self._logged = file.tell()
        with contextlib.suppress(FileNotFoundError):
            report.saved_at = self._workspace.last_saved(run_id)
        return report

    def ask_to_save(self, run_id: str) -> None:
        self._executor.ask_to_save([run_id])

    def finished_folders(self, run_id: str) -> list[str]:
        """List a pre-training's checkpoints and token files. They never change once they exist."""
        folder = self._workspace.resumable(run_id)
        found = [*folder.glob("step-*"), *folder.glob(f"{WORKING_FOLDER}/corpus")]
        return [path.relative_to(folder).as_posix() for path in found]

    def offer(self, folder: str, only: str | None) -> None:
        path = self._workspace.root / folder
        self._leaving = folder_pieces(path, [path / only] if only else None)

    def next_piece(self) -> Piece | None:
        return next(self._leaving, None)

    def clear(self, run_id: str) -> None:
        """Stop the run and remove its files. Data and models are kept for the next run."""
        self._executor.stop(run_id)
        if self._arriving:
            self._arriving.close()
        self._arriving = None
        self._leaving = iter(())
        self._logged = 0
        workspace = self._workspace
        for folder in (workspace.scratch, workspace.resumable(run_id), workspace.runs):
            remove_folder(folder)
        workspace.log(run_id).unlink(missing_ok=True)

    def close(self) -> None:
        self._executor.close()
        remove_folder(self._workspace.root)
