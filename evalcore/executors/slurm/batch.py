"""The folder through which the scheduler and one Slurm job communicate. Each file has one writer, and is atomic."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from evalcore.executors.base import RunEnded, RunProgress
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system.disk import write_text

_JOBS = TypeAdapter(list[Job])
_PROGRESS = TypeAdapter(dict[str, RunProgress])
_ENDED: TypeAdapter[RunEnded] = TypeAdapter(RunEnded)


class BadNode(BaseModel):
    """A node on which a job met a GPU that it could not use."""

    name: str
    cause: str


@dataclass(frozen=True)
class Batch:
    folder: Path

    @classmethod
    def create(cls, workspace: Workspace, jobs: list[Job]) -> "Batch":
        batch = cls(workspace.slurm / f"evalcore-{uuid.uuid4().hex[:10]}")
        write_text(batch.folder / "runs.json", _JOBS.dump_json(jobs).decode())
        return batch

    @classmethod
    def every(cls, workspace: Workspace) -> list["Batch"]:
        return [cls(path.parent) for path in sorted(workspace.slurm.glob("evalcore-*/runs.json"))]

    @property
    def name(self) -> str:
        """Return the batch's name. Its Slurm job has the same name, which is how a new scheduler finds it."""
        return self.folder.name

    def jobs(self) -> list[Job]:
        return _JOBS.validate_json(self._read("runs.json"))

    def _read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def _marked(self, suffix: str) -> set[str]:
        return {path.stem for path in self.folder.glob(f"[!.]*.{suffix}")}

    # Written by the scheduler

    def record_job_id(self, job_id: str) -> None:
        write_text(self.folder / "job-id", job_id)

    def job_id(self) -> str:
        """Return the job's id, or '' if the scheduler was killed while submitting."""
        path = self.folder / "job-id"
        return path.read_text() if path.exists() else ""

    def close(self, run_id: str) -> None:
        """Mark a run as closed: its ending has been recorded, or it is no longer wanted."""
        write_text(self.folder / f"{run_id}.closed", "")

    def closed(self) -> set[str]:
        return self._marked("closed")

    # Written by the job

    def end(self, event: RunEnded) -> None:
        write_text(self.folder / f"{event.run}.ended", _ENDED.dump_json(event).decode())

    def ended(self) -> set[str]:
        return self._marked("ended")

    def ending(self, run_id: str) -> RunEnded:
        return _ENDED.validate_json(self._read(f"{run_id}.ended"))

    def report(self, progress: dict[str, RunProgress]) -> None:
        write_text(self.folder / "progress.json", _PROGRESS.dump_json(progress).decode())

    def progress(self) -> dict[str, RunProgress] | None:
        """Return the progress of each active run. None until the job has started."""
        try:
            return _PROGRESS.validate_json(self._read("progress.json"))
        except FileNotFoundError:
            return None

    def report_bad_node(self, node: BadNode) -> None:
        write_text(self.folder / "bad-node.json", node.model_dump_json())

    def bad_node(self) -> BadNode | None:
        try:
            return BadNode.model_validate_json(self._read("bad-node.json"))
        except FileNotFoundError:
            return None

    def log_tail(self) -> str:
        lines = [
            line for path in self.folder.glob("*_log.out") for line in path.read_text(errors="replace").splitlines()
        ]
        return " ".join(lines[-3:])[-400:]
