"""Decide how many runs share a GPU. One more is added for as long as that raises its throughput."""

import math

WINDOW_SECONDS = 8.0
_MIN_GAIN = 1.05
_SETTLED_SECONDS = 600.0
"""After this long the runs may be different ones, so adding one more is tried again."""


class GpuSharing:
    def __init__(self, most: int) -> None:
        self.limit, self.most = 1, most
        self._throughput: dict[int, float] = {}
        """By the number of concurrent runs."""
        self._window: tuple[float, float] | None = None
        self._settled_until = -math.inf

    def observe(self, now: float, work: float, running: int, past_loading: int) -> None:
        """Take a reading. `work` is the GPU's total so far, and `past_loading` counts the runs that are training."""
        if running > self.limit or running < self.limit - 1:  # One fewer is just the gap between two runs.
            self._window = None
        elif self._window is None:
            self._window = (now, work) if past_loading == self.limit else None
        elif now - self._window[0] >= WINDOW_SECONDS and work > self._window[1]:
            (since, work_before), self._window = self._window, None
            if running == self.limit:
                self._judge(now, (work - work_before) / (now - since))

    def _judge(self, now: float, throughput: float) -> None:
        is_first = self.limit not in self._throughput
        self._throughput[self.limit] = throughput
        if is_first and throughput < _MIN_GAIN * self._throughput.get(self.limit - 1, 0):
            del self._throughput[self.limit]
            self.limit, self._settled_until = self.limit - 1, now + _SETTLED_SECONDS
        elif self.limit < self.most and now >= self._settled_until:
            self.limit += 1
