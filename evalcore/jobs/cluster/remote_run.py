"""One run's way to a node and back."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from evalcore.disk import NO_ROOM, is_disk_full, publish_folder, replace_folder, when_there_is_room
from evalcore.errors import one_line
from evalcore.jobs.channel import append_log
from evalcore.jobs.cluster.pool import Pool
from evalcore.jobs.cluster.transfer import Arriving, pieces
from evalcore.jobs.places import RETRY_SECONDS
from evalcore.jobs.source_weights import with_source_weights
from evalcore.paths import inside
from evalcore.spec.checkpoint import Checkpoint, model_files
from evalcore.spec.pretraining import SAVE_REQUEST, WORKING_FOLDER, CorpusFile
from evalcore.spec.run import RESULT_FILE
from evalcore.store.moving import relocated
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace

log = logging.getLogger(__name__)


class _Stopped(Exception):
    pass


class RemoteRun:
    def __init__(self, workspace: Workspace, job: Job, pool: Pool, send: Callable[[str, Any], None]) -> None:
        self._workspace, self._job, self._pool, self._send = workspace, job, pool, send
        self._final, self._resumable = workspace.run_folder(job.id, job.keeps_weights), workspace.resumable(job.id)
        self._state = workspace.state_file(job.id)
        if job.kind == "pretrain":
            self._state = self._resumable / WORKING_FOLDER / self._state.name
        self._save_request = self._state.with_name(SAVE_REQUEST)
        self._node: Any = None
        self._progress = {"phase": "starting", "fraction": 0, "curve": [], "device": "Ray"}
        self.stopped = threading.Event()

    def run(self) -> None:
        ending: tuple[str, Any] | None = None
        try:
            ending = self._carry_out()
        except _Stopped:
            pass
        except OutOfMemoryError as error:
            ending = ("out of memory", one_line(error))
        except RayTaskError as error:
            ending = ("lost", f"The node failed: {one_line(error.cause)}")
        except RayError as error:
            ending = ("lost", f"The node went away ({type(error).__name__}).")
        except Exception as error:
            log.exception("The run %s failed.", self._job.id)
            ending = ("failed", one_line(error))
        try:
            if ending and ending[0] in (
                "put back",
                "crowded out",
            ):  # its GPU is held back, so that the run goes to another
                self._send(*ending)
                ending = None
                time.sleep(4 * RETRY_SECONDS)
            if self._node is not None:
                self._pool.give_back(self._node, self._job.id)  # first, so that the next run finds it
        finally:
            if ending:
                self._send(*ending)

    def _carry_out(self) -> tuple[str, Any]:
        if self._job.again or not self._final.exists():
            self._node = self._pool.take(lambda: self._report("waiting for the cluster"))
            host, root = self._call("place")
            self._call("start", asdict(self._equip(root)))
            kind, value = self._follow(host)
            if kind != "done":
                return kind, value
            when_there_is_room(self._fetch_result, lambda: self._report(NO_ROOM))
        return "done", json.loads((self._final / RESULT_FILE).read_text(encoding="utf-8"))

    def _call(self, method: str, *arguments: Any) -> Any:
        reply = getattr(self._node, method).remote(*arguments)
        while not self.stopped.is_set():
            if ray.wait([reply], timeout=1)[0]:
                return ray.get(reply)
        raise _Stopped

    def _report(self, phase: str = "") -> None:
        if self.stopped.is_set():
            raise _Stopped
        self._send("progress", self._progress | {"phase": phase or self._progress["phase"]})

    def _equip(self, root: str) -> Job:
        """Sends what the node lacks, and returns the job as the node is to see it."""
        for fingerprint in self._job.frozen_folders:
            self._upload(self._workspace.data / fingerprint)
        if self._state.exists():
            self._save_request.unlink(missing_ok=True)
            self._upload(self._resumable)
        job = with_source_weights(self._workspace, replace(self._job, spec=relocated(self._workspace, self._job.spec)))
        changes: dict[str, Any] = {}
        model_field = "source" if job.kind == "pretrain" else "model"
        if job.spec[model_field]:
            (model := Checkpoint(**job.spec[model_field])).verify()
            changes[model_field] = self._sent(model, root)
        if job.kind == "pretrain":
            self._state.parent.mkdir(parents=True, exist_ok=True)  # the scheduler asks for a save in there
            changes["files"] = [self._sent_corpus(CorpusFile(**file), root) for file in job.spec["files"]]
        return replace(job, spec=job.spec | changes)

    def _sent_corpus(self, file: CorpusFile, root: str) -> dict[str, Any]:
        file.verify()
        path = Path(file.path)
        self._upload(path.parent, name := f"corpora/{file.digest}-{path.name}", [path])
        return file.model_dump() | {"path": f"{root}/{name}/{path.name}"}

    def _sent(self, model: Checkpoint, root: str) -> dict[str, Any]:
        fields = model.model_dump()
        if model.local:
            folder, name = Path(model.source), f"models/{model.revision}"
            self._upload(folder, name, model_files(folder, model.is_tokenizer))
            fields["copy_at"] = f"{root}/{name}"
        others = {"base": model.base, "tokenizer": model.tokenizer}
        return fields | {name: self._sent(other, root) for name, other in others.items() if other}

    def _name(self, folder: Path) -> str:
        return folder.relative_to(self._workspace.root).as_posix()

    def _upload(self, folder: Path, name: str = "", files: Iterable[Path] | None = None) -> None:
        if self._call("lacks", name := name or self._name(folder)):
            for piece in pieces(folder, files):
                self._report("copying")
                self._call("receive", name, piece)
            self._call("receive", name, None)

    def _poll(self) -> dict[str, Any]:
        news = self._call("poll", self._job.id)
        append_log(self._workspace, self._job.id, news["log"].decode(errors="replace"))
        return news

    def _follow(self, host: str) -> tuple[str, Any]:
        saved, has_asked = None if self._state.exists() else 0, False
        while True:
            if not has_asked and (has_asked := self._save_request.exists()):
                self._call("ask_to_save", self._job.id)
            news = self._poll()
            for event in news["events"]:
                if event["kind"] != "progress":
                    last = self._poll()  # for the log's last lines
                    if event["kind"] == "lost" and last["saved"] not in (0, saved):  # it may note a failed path
                        self._fetch_state()
                    return event["kind"], event["value"]
                self._progress = event["value"] | {"device": f"{event['value']['device']} of {host}"}
                self._report()
            if saved is not None and news["saved"] != saved:
                self._fetch_state()
                if has_asked:
                    self._save_request.unlink(missing_ok=True)
            saved = news["saved"]

    def _download(self, arriving: Arriving, folder: Path, only: str | None = None) -> None:
        self._call("offer", self._name(folder), only)
        while piece := self._call("next_piece"):
            arriving.add(*piece)
            self._report()

    def _fetch_state(self) -> None:
        """So that the run goes on from there on another node, if this one is lost."""
        try:
            with closing(Arriving(self._workspace.scratch / self._job.id)) as arriving:
                self._download(arriving, self._state.parent, self._state.name)
                # A pre-training's state counts on its earlier checkpoints, so it takes its place after them.
                for name in self._call("finished_folders", self._job.id):
                    if not (folder := inside(self._resumable, name)).exists():
                        self._fetch_folder(folder, publish_folder)
                arriving.move_into(self._state.parent)
        except OSError as error:
            if not is_disk_full(error):
                raise

    def _fetch_result(self) -> None:
        self._fetch_folder(self._final, replace_folder if self._job.again else publish_folder)

    def _fetch_folder(self, folder: Path, publish: Callable[[Path, Path], None]) -> None:
        with closing(Arriving(self._workspace.scratch / self._job.id)) as arriving:
            self._download(arriving, folder)
            folder.parent.mkdir(exist_ok=True)
            publish(arriving.folder, folder)
