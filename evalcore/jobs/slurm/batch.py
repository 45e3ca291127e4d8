"""The folder through which the scheduler and one Slurm job speak. Each file has one writer, and is written whole."""

import json
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evalcore.disk import write_text
from evalcore.jobs.executor import Event
from evalcore.store.queue import Job
from evalcore.store.workspace import Workspace


@dataclass(frozen=True)
class Batch:
    folder: Path

    @classmethod
    def create(cls, workspace: Workspace, jobs: list[Job]) -> "Batch":
        batch = cls(workspace.slurm / f"evalcore-{uuid.uuid4().hex[:10]}")
        write_text(batch.folder / "runs.json", json.dumps(list(map(asdict, jobs))))
        return batch

    @classmethod
    def every(cls, workspace: Workspace) -> list["Batch"]:
        return [cls(path.parent) for path in sorted(workspace.slurm.glob("evalcore-*/runs.json"))]

    @property
    def name(self) -> str:
        """Also that of its Slurm job, by which a new scheduler finds it."""
        return self.folder.name

    def jobs(self) -> list[Job]:
        return [Job(**job) for job in self._read("runs.json")]

    def _read(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    def _marked(self, suffix: str) -> set[str]:
        return {path.stem for path in self.folder.glob(f"[!.]*.{suffix}")}

    # Written by the scheduler

    def record_job_id(self, job_id: str) -> None:
        write_text(self.folder / "job-id", job_id)

    def job_id(self) -> str:
        """Empty if the scheduler was killed as it submitted."""
        path = self.folder / "job-id"
        return path.read_text() if path.exists() else ""

    def close(self, run_id: str) -> None:
        """Its ending has been heard, or it is no longer wanted."""
        write_text(self.folder / f"{run_id}.closed", "")

    def closed(self) -> set[str]:
        return self._marked("closed")

    # Written by the job

    def end(self, event: Event) -> None:
        write_text(self.folder / f"{event.run}.ended", json.dumps(asdict(event)))

    def ended(self) -> set[str]:
        return self._marked("ended")

    def ending(self, run_id: str) -> Event:
        return Event(**self._read(f"{run_id}.ended"))

    def report(self, progress: dict[str, Any]) -> None:
        write_text(self.folder / "progress.json", json.dumps(progress))

    def progress(self) -> dict[str, Any] | None:
        """By run, of those under way. None until the job has started."""
        try:
            return self._read("progress.json")
        except FileNotFoundError:
            return None

    def last_words(self) -> str:
        lines = [
            line for path in self.folder.glob("*_log.out") for line in path.read_text(errors="replace").splitlines()
        ]
        return " ".join(lines[-3:])[-400:]
