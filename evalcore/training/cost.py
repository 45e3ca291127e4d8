"""Measure a model's size and inference speed."""

import platform
import re
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from evalcore.models.task_network import TaskNetwork
from evalcore.training.devices import DeviceSetup

_TIMED_ROWS = 256
_SINGLE_REQUESTS = 9
_SECONDS_FOR_REQUESTS = 2


def describe_cpu(threads: int) -> str:
    name = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        name = re.findall(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0]
    return f"{name}, {threads} thread{'s' if threads > 1 else ''}"


def time_predictions(predict_rows: Callable[[pd.DataFrame], object], rows: pd.DataFrame) -> dict[str, float]:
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


def _exported_parameters(model: torch.nn.Module) -> int:
    """Count the weights of the exported model, which has any adapter merged in and nothing quantized."""
    count = sum(tensor.numel() for name, tensor in model.named_parameters() if ".lora_" not in name)
    quantized: list[Any] = [layer for layer in model.modules() if hasattr(layer, "quant_state")]
    return count + sum(layer.in_features * layer.out_features - layer.weight.numel() for layer in quantized)


def network_cost(network: TaskNetwork, compute: DeviceSetup) -> dict[str, Any]:
    """Return the fields of `Cost` that need no timing."""
    about = compute.provenance()
    count = _exported_parameters(network.model)
    is_cpu = compute.device.type == "cpu"
    return {
        "parameters": count,
        "size": count * torch.float32.itemsize,
        "device": describe_cpu(about["threads"]) if is_cpu else f"{about['hardware']}, {about['device']}",
    }
