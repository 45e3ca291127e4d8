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

_TIMED_ROWS = 256
_SINGLE_REQUESTS = 9
_SECONDS_FOR_REQUESTS = 2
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
    """Time a warm model from text to prediction: on the first rows together, and on some of them one by one."""
    rows = rows[:_TIMED_ROWS]
    started = time.perf_counter()
    predict_rows(rows)
    speed = len(rows) / (time.perf_counter() - started)
    latencies = list[float]()
    for index in range(min(len(rows), _SINGLE_REQUESTS)):
        if sum(latencies) < _SECONDS_FOR_REQUESTS:
            started = time.perf_counter()
            predict_rows(rows[index : index + 1])
            latencies.append(time.perf_counter() - started)
    return {"examples_per_second": speed, "latency": statistics.median(latencies)}
