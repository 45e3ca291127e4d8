"""The bridge's pool of actors. An actor that has finished a run waits briefly for the next, with its worker warm."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError

from evalcore.executors.ray.node import Node
from evalcore.executors.ray.resources import capacity

_IDLE_SECONDS = 10


class Pool:
    def __init__(self) -> None:
        self._idle: list[tuple[Any, float]] = []
        self._actor_class: Any = ray.remote(Node)

    def take(self, waiting: Callable[[], None]) -> Any:
        """Return an idle actor, or a new one from the cluster, whichever is ready first."""
        asked = None
        ready = None
        try:
            while True:
                with contextlib.suppress(IndexError):
                    return self._idle.pop()[0]
                if asked is None:
                    share = capacity()
                    request = self._actor_class.options(num_cpus=share.threads, num_gpus=share.gpus)
                    asked = request.remote(share.threads, share.gpus)
                    ready = asked.place.remote()
                if ray.wait([ready], timeout=1)[0]:
                    taken = asked
                    asked = None
                    return taken
                waiting()
        finally:
            if asked is not None:
                ray.kill(asked)

    def give_back(self, actor: Any, run_id: str) -> None:
        try:
            ray.get(actor.clear.remote(run_id), timeout=30)
        except RayError:
            ray.kill(actor)
        else:
            self._idle.append((actor, time.monotonic()))

    def release(self, idle_seconds: float = _IDLE_SECONDS) -> None:
        """Shut down idle actors, because other people may be waiting for the cluster's GPUs."""
        for entry in [entry for entry in self._idle if time.monotonic() - entry[1] >= idle_seconds]:
            with contextlib.suppress(ValueError):  # A run has just taken it.
                self._idle.remove(entry)
                with contextlib.suppress(RayError):
                    ray.get(entry[0].close.remote(), timeout=4)
                ray.kill(entry[0])
