"""The folder that holds a user's studies and runs."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalcore.errors import EvalcoreError
from evalcore.system.paths import expand_home

DEFAULT = "~/.evalcore"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, path: "str | os.PathLike[str] | Workspace | None" = None) -> "Workspace":
        """Open the workspace at `path`, else at EVALCORE_WORKSPACE, else in the home folder. A new one is private."""
        if isinstance(path, Workspace):
            return path
        root = expand_home(path or os.environ.get("EVALCORE_WORKSPACE") or DEFAULT).resolve()
        try:
            root.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise EvalcoreError(f"Cannot use {root} as a workspace: {error.strerror}.") from error
        with suppress(OSError):  # It belongs to another user, or is read-only.
            if os.access(root, os.W_OK) and not any(root.iterdir()):
                root.chmod(0o700)
        return cls(root)

    @property
    def database(self) -> Path:
        return self.root / "evalcore.db"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def uploads(self) -> Path:
        return self.root / "uploads"

    @property
    def forms(self) -> Path:
        """What has been typed into the dashboard's forms."""
        return self.root / "forms"

    @property
    def cache(self) -> Path:
        """Everything here can be computed again."""
        return self.root / "cache"

    @property
    def frozen_states(self) -> Path:
        return self.cache / "frozen-states"

    @property
    def scheduler_lock(self) -> Path:
        return self.root / "scheduler.lock"

    def launch_lock(self, needs_torch: bool) -> Path:
        """A launch holds it while it checks its study."""
        return self.root / ("launch.lock" if needs_torch else "linear-launch.lock")

    @property
    def scheduler_note(self) -> Path:
        """The scheduler's progress, for other machines, which must not open the database."""
        return self.root / "scheduler.json"

    @property
    def reserve(self) -> Path:
        """See `reserve.py`."""
        return self.root / "reserve"

    @property
    def lease(self) -> Path:
        return self.root / "lease.json"

    @property
    def slurm(self) -> Path:
        return self.root / "slurm"

    @property
    def is_read_only(self) -> bool:
        return any(path.exists() and not os.access(path, os.W_OK) for path in (self.root, self.database))

    def require_writable(self) -> None:
        if self.is_read_only:
            raise EvalcoreError(
                f"The workspace {self.root} is read-only, so it can only be viewed and exported. To change it, copy it."
            )

    @property
    def gpu_status_file(self) -> Path:
        """The status of the GPUs, while a scheduler is running."""
        return self.root / "gpus.json"

    @property
    def scratch(self) -> Path:
        """Where runs write until they are complete."""
        return self.root / "unfinished"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def data_folder_file(self) -> Path:
        """Return the file in which the dashboard keeps the path of the data folder."""
        return self.root / "data-folder.txt"

    @property
    def states(self) -> Path:
        return self.root / "resumable"

    def resumable(self, run_id: str) -> Path:
        """Return the folder where a job keeps what it needs to resume. Unlike `scratch`, it outlives a scheduler."""
        return self.states / run_id

    def state_file(self, run_id: str) -> Path:
        return self.resumable(run_id) / "state.pt"

    def last_saved(self, run_id: str) -> float:
        """Return when a run or a pre-training last saved its state, or 0."""
        folder = self.resumable(run_id)
        name = self.state_file(run_id).name
        return max((path.stat().st_mtime for path in [*folder.glob(name), *folder.glob(f"*/{name}")]), default=0)

    def run_folder(self, run_id: str, has_weights: bool) -> Path:
        # A run that is repeated for its weights gets a second folder, so that the first is never overwritten.
        return self.runs / (f"{run_id}-weights" if has_weights else run_id)

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"


_OWN_FILE = re.compile(
    r".*[/\\]((?:runs[/\\][0-9a-f]{20}(?:-weights)?|uploads[/\\][0-9a-f]{12})[/\\].+|data[/\\][0-9a-f]{20}\.txt)"
)


def relocate_paths(workspace: Workspace, stored: Any) -> Any:
    """Rewrite stored paths that point into a workspace so that they point into this one, where the file exists here."""
    if isinstance(stored, list):
        return [relocate_paths(workspace, item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    found = {key: relocate_paths(workspace, item) for key, item in stored.items()}
    key = "source" if stored.get("local") is True else "path" if "digest" in stored else ""
    if key:
        named = _OWN_FILE.fullmatch(str(stored.get(key)))
        if named:
            here = workspace.root / named[1].replace("\\", "/")
            if ".." not in here.parts and here.exists():
                found[key] = str(here)
    return found
