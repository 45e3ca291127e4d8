"""What `evalcore doctor --train` and its worker send each other."""

from dataclasses import dataclass

from evalcore.executors.base import RunFinished
from evalcore.store.job import Job


@dataclass(frozen=True, kw_only=True)
class CheckJob(Job):
    path: str
    on_cpu: bool
    dies_halfway: bool


@dataclass(frozen=True)
class CheckFinished(RunFinished):
    steps_per_second: float
