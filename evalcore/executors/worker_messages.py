"""The messages between a worker and its executor, besides the events of its run."""

from dataclasses import dataclass
from typing import Literal

from evalcore.executors.base import Event
from evalcore.runs.machine import GpuInfo
from evalcore.store.job import Job


@dataclass(frozen=True)
class DevicesFound:
    """Sent by a worker that was started before anything knew this machine's devices."""

    devices: list[str]
    runs_per_device: int
    gpus: dict[str, GpuInfo]


@dataclass(frozen=True)
class SelfCheckStarted:
    pass


@dataclass(frozen=True)
class DeviceReady:
    free_bytes: int
    """The GPU memory that other programs leave free."""


@dataclass(frozen=True)
class GpuFault:
    """An error that the GPU caused, or may have caused. The worker is replaced after it."""

    kind: Literal["broken", "no room", "out of memory", "sticky error"]
    """`no room` means that the process could not even start CUDA."""
    message: str
    share_of_others: float = 0
    """How much of the GPU's memory other processes held."""


@dataclass(frozen=True)
class PauseOthers:
    """Asks for the device's other runs to be paused, or to go on. The executor answers a pause with `OthersPaused`."""

    is_paused: bool


WorkerMessage = PauseOthers | DevicesFound | SelfCheckStarted | DeviceReady | GpuFault | Event


@dataclass(frozen=True)
class OthersPaused:
    has_shared: bool
    """Whether another run has worked on the device since this one began."""


@dataclass(frozen=True)
class WarmUp:
    """A launch is under way, so the worker should import its libraries now."""

    needs_torch: bool


ExecutorMessage = Job | WarmUp | OthersPaused
