"""The interface between the scheduler and an executor."""

import os
from dataclasses import dataclass
from typing import Literal, Protocol

from evalcore.errors import EvalcoreError
from evalcore.pretraining.config import PretrainResult
from evalcore.runs.checkpoint import trained_checkpoint
from evalcore.runs.context import Progress
from evalcore.runs.files import WEIGHTS_FOLDER
from evalcore.runs.result import RunResult
from evalcore.runs.spec import RunSpec
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace

StopReason = Literal["failed", "lost", "out of memory", "gpu full", "gpu fault", "no gpu", "requeue", "cannot run"]
"""Why a run stopped early. The scheduler decides from this what happens to it.

The reasons are:
- `failed`: the run itself is at fault, so it is not retried.
- `lost`: its worker or node died or hung. It is retried a few times.
- `out of memory`: it is retried in less memory, as `runs/out_of_memory.py` says.
- `gpu full`: other programs hold the GPU's memory. It waits, and later continues in less memory.
- `gpu fault`: its GPU is broken or busy, and is set aside. It is queued again, and the attempt does not count.
- `no gpu`: it must have a GPU, and torch finds none. It fails, but keeps its saved state.
- `requeue`: it was interrupted through no fault of its own. It is queued again, and the attempt does not count.
- `cannot run`: its cluster is gone or refuses it. It fails, but keeps its saved state.
"""


@dataclass(frozen=True)
class RunProgress:
    run: str
    progress: Progress
    device: str
    gpu_memory: int = 0
    """The worker's peak bytes on its GPU."""
    sent_at: float = 0
    """Set by a Slurm job, so that an unchanged report still shows that the run is alive."""


@dataclass(frozen=True)
class RunFinished:
    """Sent once the run's folder is complete."""

    run: str
    result: RunResult | PretrainResult


@dataclass(frozen=True)
class RunStopped:
    run: str
    reason: StopReason
    message: str
    restart_worker: bool = False


RunEnded = RunFinished | RunStopped
Event = RunProgress | RunEnded


class Executor(Protocol):
    def device_for(self, job: Job) -> str | None:
        """Return the device on which this job would start, or None if there is no room for it."""

    def start(self, job: Job) -> None: ...

    def active(self) -> set[str]:
        """Return the ids of the runs in progress."""

    def events(self) -> list[Event]:
        """Return what has happened since the last call."""

    def stop(self, run_id: str) -> None:
        """Stop a run, without sending an event for it."""

    def close(self) -> None: ...


def with_source_weights(workspace: Workspace, spec: RunSpec) -> RunSpec:
    """Point a run at the weights of the run that it builds on. They do not exist yet at the launch.

    They become its model, or else their run's folder becomes its `source_folder`. A run that has kept weights of its
    own also gets its `earlier_folder`.
    """
    earlier = workspace.run_folder(spec.trained_as, has_weights=True) if spec.trained_as else None
    spec = spec.model_copy(update={"earlier_folder": earlier if earlier and earlier.is_dir() else None})
    if not spec.start_from:
        return spec
    folder = workspace.run_folder(spec.start_from, has_weights=True) / WEIGHTS_FOLDER
    if not folder.is_dir():
        raise EvalcoreError(f"The weights that it starts from are gone from {folder}. Run `evalcore doctor --repair`.")
    if spec.training.run_references:
        return spec.model_copy(update={"source_folder": folder.parent})
    return spec.model_copy(update={"model": trained_checkpoint(folder, spec.model), "start_from": None})


HANG_SECONDS = float(os.environ.get("EVALCORE_HANG_SECONDS") or 900)


@dataclass(frozen=True)
class ClusterCapacity:
    gpus: int
    """GPUs and threads are per run."""
    threads: int
    runs: int
    """How many runs fit at once."""
