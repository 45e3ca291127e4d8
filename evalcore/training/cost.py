"""Measure a model's size and inference speed."""

import platform
import re
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd

from evalcore.config.run import Cost
from evalcore.config.training import Training
from evalcore.models.task_network import TaskNetwork
from evalcore.training.devices import DeviceSetup
from evalcore.training.evaluation import predict

TIMED_ROWS = 256


def describe_cpu(threads: int) -> str:
    name = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        name = re.findall(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0]
    return f"{name}, {threads} thread{'s' if threads > 1 else ''}"


def measure_cost(
    network: TaskNetwork, rows: pd.DataFrame, settings: Training, compute: DeviceSetup, training_seconds: float | None
) -> Cost:
    """Measure a warm model. The speed is from text to prediction, on the first scored rows."""
    rows, started = rows[:TIMED_ROWS], time.perf_counter()
    predict(network, network.encode(rows, settings), rows, compute)
    speed, about = len(rows) / (time.perf_counter() - started), compute.provenance()
    device = (
        describe_cpu(about["threads"]) if compute.device.type == "cpu" else f"{about['hardware']}, {about['device']}"
    )
    weights = list(network.model.parameters())
    return Cost(
        parameters=sum(tensor.numel() for tensor in weights),
        size=sum(tensor.nbytes for tensor in weights),
        training_seconds=training_seconds,
        examples_per_second=speed,
        device=device,
    )
