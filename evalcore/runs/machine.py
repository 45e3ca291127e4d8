"""The devices that runs go to: this machine's, or a cluster's."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from evalcore.config.cluster import SLURM


@dataclass(frozen=True)
class GpuInfo:
    name: str
    uuid: str
    precision: str
    """The half precision that it trains in by default."""
    memory: int
    """In bytes."""


@dataclass(frozen=True)
class Machine:
    devices: list[str]
    """The device of each worker."""
    flops: dict[str, float]
    """One worker's matrix-multiply rate, by precision."""
    threads: int = 1
    runs_per_device: int = 1
    """How many runs may share one worker's place: small runs on the CPU, or any runs on a GPU."""
    gpus: dict[str, GpuInfo] = field(default_factory=dict)
    """By device."""
    warning: str = ""
    """Why torch cannot use a GPU that the machine has."""
    cluster: str = ""

    def describe(self, precisions: Iterable[str] = ("auto",)) -> str:
        """Describe the devices, such as "2 × A100, bf16", for runs that ask for these precisions."""
        if self.cluster.startswith(SLURM):
            return f"Slurm, if {len(self.devices)} run at a time and none waits in its queue"
        if self.cluster:
            return f"the Ray cluster at {self.cluster}, {len(self.devices)} at a time"
        if not self.gpus:
            return "the Apple GPU" if self.devices[0] == "mps" else "the CPU"
        names = Counter(gpu.name for gpu in self.gpus.values())
        used = {gpu.precision if asked == "auto" else asked for gpu in self.gpus.values() for asked in precisions}
        return f"{' and '.join(f'{count} × {name}' for name, count in names.items())}, {' and '.join(sorted(used))}"
