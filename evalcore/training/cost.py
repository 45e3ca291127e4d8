"""Measure a model's inference speed."""

import platform
import re
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from cachetools import LRUCache

from evalcore.runs.context import RunContext
from evalcore.runs.result import Cost
from evalcore.runs.spec import RunSpec

_MOST_TIMED_ROWS = 256
_FEWEST_TIMED_ROWS = 8
_SECONDS_ONE_BY_ONE = 1.5
"""The rows that are timed together would take about this long one by one."""
_SINGLE_REQUESTS = 9
_SECONDS_FOR_REQUESTS = 0.3
_speeds: LRUCache[tuple[str, str], dict[str, float]] = LRUCache(256)


def describe_cpu(threads: int) -> str:
    name = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        name = re.findall(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0]
    return f"{name}, {threads} thread{'s' if threads > 1 else ''}"


def measure_cost(
    spec: RunSpec,
    context: RunContext,
    predict_rows: Callable[[pd.DataFrame], object],
    rows: pd.DataFrame,
    **known: Any,
) -> Cost:
    """Complete the `known` fields of a cost. Seeds and folds are equally fast, so a worker times only the first."""
    key = (spec.model_dump_json(exclude={"seed", "fold", "start_from"}), context.device)
    with context.alone_on_device() as has_shared:
        if key not in _speeds:
            _speeds[key] = _time_predictions(predict_rows, rows)
    return Cost(**known, **_speeds[key], is_timed_alone=True, is_trained_alone=not has_shared)


def _time_predictions(predict_rows: Callable[[pd.DataFrame], object], rows: pd.DataFrame) -> dict[str, float]:
    """Time a warm model from text to prediction, on rows of the average length: one by one, and many together."""
    sizes = rows["text"].str.len() + (rows["text2"].str.len() if "text2" in rows else 0)
    typical = rows.iloc[(sizes - sizes.mean()).abs().to_numpy().argsort(kind="stable")[:_MOST_TIMED_ROWS]]

    def seconds_for(some_rows: pd.DataFrame) -> float:
        started = time.perf_counter()
        predict_rows(some_rows)
        return time.perf_counter() - started

    latencies = [seconds_for(typical[:1])]
    while len(latencies) < min(len(typical), _SINGLE_REQUESTS) and sum(latencies) < _SECONDS_FOR_REQUESTS:
        latencies.append(seconds_for(typical[len(latencies) :][:1]))
    latency = statistics.median(latencies)

    # A slow model gets fewer rows, since a few already keep the device busy.
    count = max(int(_SECONDS_ONE_BY_ONE / latency), _FEWEST_TIMED_ROWS)
    return {"examples_per_second": len(typical[:count]) / seconds_for(typical[:count]), "latency": latency}
