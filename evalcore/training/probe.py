"""What a launch needs to know that takes torch to find out. Runs as its own process."""

import time
from typing import Any

import torch

from evalcore.errors import one_line
from evalcore.models.facts import inspect_checkpoint
from evalcore.processes import answer
from evalcore.spec.checkpoint import Checkpoint
from evalcore.training.devices import prepare, small_runs_per_worker, threads_per_worker, worker_devices


def matmul_rate(device: str, precision: str = "auto") -> float:
    """The FLOP/s that one worker reaches on a large matrix product: the best of several tries."""
    compute = prepare(device, precision)
    size = 768 if device == "cpu" else 4096
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[compute.precision]
    matrix = torch.rand(size, size, device=compute.device, dtype=dtype)
    seconds: list[float] = []
    while len(seconds) < 12 and sum(seconds[1:]) < 0.3:
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def probe(question: dict[str, Any]) -> dict[str, Any]:
    reply: dict[str, Any] = {"models": []}
    for checkpoint in question["models"]:
        try:
            reply["models"].append({"facts": inspect_checkpoint(Checkpoint(**checkpoint)).model_dump()})
        except Exception as error:
            reply["models"].append({"error": one_line(error)})
    if question["machine"]:
        devices = worker_devices()
        rates = {precision: matmul_rate(devices[0], precision) for precision in ("auto", "fp32", "bf16")}
        reply["machine"] = {
            "devices": devices,
            "flops": rates,
            "threads": threads_per_worker(),
            "lanes": small_runs_per_worker(devices),
        }
    return reply


if __name__ == "__main__":
    answer(probe)
