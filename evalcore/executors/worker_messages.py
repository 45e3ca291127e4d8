"""The messages that a worker sends to its executor, besides the events of its run."""

from dataclasses import dataclass
from typing import Literal

from evalcore.executors.base import Event
from evalcore.runs.machine import GpuInfo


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


WorkerMessage = DevicesFound | SelfCheckStarted | DeviceReady | GpuFault | Event
