"""Send one run to a Ray node, follow it, and fetch its result."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from evalcore.errors import one_line
from evalcore.executors.base import Event, RunEnded, RunFinished, RunProgress, RunStopped, with_source_weights
from evalcore.executors.channel import append_log
from evalcore.executors.local.slots import RETRY_SECONDS
from evalcore.executors.ray.node import NodeReport
from evalcore.executors.ray.pool import Pool
from evalcore.executors.ray.transfer import IncomingFolder, folder_pieces
from evalcore.pretraining.config import SAVE_REQUEST, WORKING_FOLDER, CorpusFile, PretrainSpec
from evalcore.runs.checkpoint import Checkpoint, is_adapter_folder, model_files, other_model_files
from evalcore.runs.context import Progress
from evalcore.runs.files import WEIGHTS_FOLDER
from evalcore.runs.spec import RunSpec
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system.disk import (
    WAITING_FOR_DISK_SPACE,
    is_disk_full,
    publish_folder,
    replace_folder,
    retry_on_disk_full,
)
from evalcore.system.paths import safe_join

log = logging.getLogger(__name__)


class _Stopped(Exception):
    pass


class RemoteRun:
    def __init__(self, workspace: Workspace, job: Job, pool: Pool, send: Callable[[Event], None]) -> None:
        self._workspace = workspace
        self._job = job
        self._pool = pool
        self._send = send
        self._final = workspace.run_folder(job.id, job.keeps_weights)
        self._resumable = workspace.resumable(job.id)
        self._state = workspace.state_file(job.id)
        if isinstance(job.spec, PretrainSpec):
            self._state = self._resumable / WORKING_FOLDER / self._state.name
        self._save_request = self._state.with_name(SAVE_REQUEST)
        self._node: Any = None
        self._last = RunProgress(job.id, Progress("starting", 0), "Ray")
        self.stopped = threading.Event()

    def run(self) -> None:
        ended = self._run_until_ended()
        try:
            if isinstance(ended, RunStopped) and ended.reason in ("requeue", "gpu fault", "gpu full"):
                # The node stays reserved for a while, so that the run goes to another GPU.
                self._send(ended)
                ended = None
                time.sleep(4 * RETRY_SECONDS)
            if self._node is not None:
                self._pool.give_back(self._node, self._job.id)  # Before the event, so that the next run finds it.
        finally:
            if ended:
                self._send(ended)

    def _run_until_ended(self) -> RunEnded | None:
        """Return None if the scheduler has stopped the run."""
        run_id = self._job.id
        try:
            return self._run_job()
        except _Stopped:
            return None
        except OutOfMemoryError as error:
            return RunStopped(run_id, "out of memory", one_line(error))
        except RayTaskError as error:
            return RunStopped(run_id, "lost", f"The node failed: {one_line(error.cause)}")
        except RayError as error:
            return RunStopped(run_id, "lost", f"The node went away ({type(error).__name__}).")
        except Exception as error:
            log.exception("The run %s failed.", run_id)
            return RunStopped(run_id, "failed", one_line(error))

    def _run_job(self) -> RunEnded:
        if self._job.again or not self._final.exists():
            self._node = self._pool.take(lambda: self._report("waiting for the cluster"))
            host, root = self._call("place")
            self._call("start", replace(self._job, spec=self._send_inputs(root)))
            ended = self._follow(host)
            if isinstance(ended, RunStopped):
                return ended
            retry_on_disk_full(self._fetch_result, lambda: self._report(WAITING_FOR_DISK_SPACE))
        return RunFinished(self._job.id, self._job.read_result(self._final))

    def _call(self, method: str, *arguments: Any) -> Any:
        reply = getattr(self._node, method).remote(*arguments)
        while not self.stopped.is_set():
            if ray.wait([reply], timeout=1)[0]:
                return ray.get(reply)
        raise _Stopped

    def _report(self, phase: str = "") -> None:
        if self.stopped.is_set():
            raise _Stopped
        self._send(replace(self._last, progress=replace(self._last.progress, phase=phase or self._last.progress.phase)))

    def _send_inputs(self, root: str) -> RunSpec | PretrainSpec:
        """Upload what the node lacks, and return the spec with the node's paths. `root` is the node's workspace."""
        spec = self._job.spec
        if self._state.exists():
            self._save_request.unlink(missing_ok=True)
            self._upload(self._resumable)
        if isinstance(spec, PretrainSpec):
            self._state.parent.mkdir(parents=True, exist_ok=True)  # The scheduler asks for a save in this folder.
            corpus = tuple(self._send_corpus(file, root) for file in spec.files)
            return spec.model_copy(
                update={"files": corpus, "source": spec.source and self._send_model(spec.source, root)}
            )
        for fingerprint in spec.copied_folders:
            self._upload(self._workspace.data / fingerprint)
        spec = with_source_weights(self._workspace, spec)
        for folder in filter(None, [spec.source_folder, spec.earlier_folder]):
            self._upload(folder)
        if spec.source_model and spec.source_folder and is_adapter_folder(spec.source_folder / WEIGHTS_FOLDER):
            spec = spec.model_copy(update={"source_model": self._send_model(spec.source_model, root)})
        return spec.model_copy(update={"model": self._send_model(spec.model, root)})

    def _send_corpus(self, file: CorpusFile, root: str) -> CorpusFile:
        file.verify()
        path = Path(file.path)
        name = f"corpora/{file.digest}-{path.name}"
        self._upload(path.parent, name, [path])
        return file.model_copy(update={"path": f"{root}/{name}/{path.name}"})

    def _send_model(self, model: Checkpoint, root: str) -> Checkpoint:
        model.verify()
        changes: dict[str, object] = {}
        if model.local:
            folder = Path(model.source)
            name = f"models/{model.revision}{model.other_files_digest}"
            self._upload(folder, name, [*model_files(folder, model.is_tokenizer), *other_model_files(folder)])
            changes["copy_at"] = f"{root}/{name}"
        parts = {"base": model.base, "tokenizer": model.tokenizer}
        return model.model_copy(
            update=changes | {name: self._send_model(part, root) for name, part in parts.items() if part}
        )

    def _name(self, folder: Path) -> str:
        return folder.relative_to(self._workspace.root).as_posix()

    def _upload(self, folder: Path, name: str = "", files: Iterable[Path] | None = None) -> None:
        name = name or self._name(folder)
        if self._call("lacks", name):
            for piece in folder_pieces(folder, files):
                self._report("copying")
                self._call("receive", name, piece)
            self._call("receive", name, None)

    def _poll(self) -> NodeReport:
        report: NodeReport = self._call("poll", self._job.id)
        append_log(self._workspace, self._job.id, report.log.decode(errors="replace"))
        return report

    def _follow(self, host: str) -> RunEnded:
        """Pass the run's progress on, and fetch its state whenever it has saved one."""
        saved_at = None if self._state.exists() else 0.0
        has_asked = False
        while True:
            if not has_asked and self._save_request.exists():
                has_asked = True
                self._call("ask_to_save", self._job.id)
            report = self._poll()
            for event in report.events:
                if not isinstance(event, RunProgress):
                    last = self._poll()  # This gets the log's last lines.
                    # The state of a lost run may record that its execution path failed.
                    if isinstance(event, RunStopped) and event.reason == "lost" and last.saved_at not in (0, saved_at):
                        self._fetch_state()
                    return event
                self._last = replace(event, device=f"{event.device} of {host}")
                self._report()
            if saved_at is not None and report.saved_at != saved_at:
                self._fetch_state()
                if has_asked:
                    self._save_request.unlink(missing_ok=True)
            saved_at = report.saved_at

    def _download(self, arriving: IncomingFolder, folder: Path, only: str | None = None) -> None:
        self._call("offer", self._name(folder), only)
        while piece := self._call("next_piece"):
            arriving.add(*piece)
            self._report()

    def _fetch_state(self) -> None:
        """Fetch the saved state, so that the run can resume on another node if this one is lost."""
        try:
            with closing(IncomingFolder(self._workspace.scratch / self._job.id)) as arriving:
                self._download(arriving, self._state.parent, self._state.name)
                # A pre-training's state depends on its earlier checkpoints, so fetch those before publishing it.
                for name in self._call("finished_folders", self._job.id):
                    folder = safe_join(self._resumable, name)
                    if not folder.exists():
                        self._fetch_folder(folder, publish_folder)
                arriving.move_into(self._state.parent)
        except OSError as error:
            if not is_disk_full(error):
                raise

    def _fetch_result(self) -> None:
        self._fetch_folder(self._final, replace_folder if self._job.again else publish_folder)

    def _fetch_folder(self, folder: Path, publish: Callable[[Path, Path], None]) -> None:
        with closing(IncomingFolder(self._workspace.scratch / self._job.id)) as arriving:
            self._download(arriving, folder)
            folder.parent.mkdir(exist_ok=True)
            publish(arriving.folder, folder)
