"""What every contender is given, and how it is measured."""

import resource
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from evalcore.config.training import Training
from evalcore.data import sources
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.runs.spec import RunSpec

GLUE = ("cola", "mrpc", "rte", "stsb")
SEED = 1


@dataclass(frozen=True)
class Case:
    model: str
    task: str
    device: str
    precision: str
    steps: int
    """Timed ones. One more comes before them."""
    eval_rows: int
    data_dir: str
    scratch: str

    @property
    def batch_size(self) -> int:
        return 32 if self.task in GLUE else 8 if self.device == "cpu" else 16

    @property
    def rehearses(self) -> bool:
        """A GPU plans its kernels at the first sight of a shape, so it goes through the case once before the clock."""
        return self.device != "cpu"

    def spec(self, **settings: object) -> RunSpec:
        data = sources.load_built_in_task(self.task, Path(self.data_dir), Path(self.scratch))
        fields = {"batch_size": self.batch_size, "max_eval_rows": self.eval_rows, "precision": self.precision}
        training = Training.model_validate(fields | settings).for_task(data.task)
        return RunSpec(model=resolve_checkpoint(self.model), data=data, training=training, seed=SEED)

    def now(self) -> float:
        if self.device != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    def peak_bytes(self) -> int:
        if self.device.startswith("cuda"):
            return torch.cuda.max_memory_allocated()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
