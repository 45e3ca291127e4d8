"""What a launch needs to know that takes torch to find out. Runs as its own process."""

import time
from typing import Any

import torch

from evalcore.errors import one_line
from evalcore.hardware import TYPICAL_GPU_FLOPS, is_gpu
from evalcore.models.facts import inspect_checkpoint
from evalcore.processes import answer
from evalcore.spec.checkpoint import Checkpoint
from evalcore.training import discovery
from evalcore.training.devices import prepare
from evalcore.training.paths import wished_path


def matmul_rate(device: str, precision: str = "auto") -> float:
    """The FLOP/s that one worker reaches on a large matrix product: the best of several tries."""
    compute = prepare(device, precision)
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[compute.precision]
    for size in (768,) if device == "cpu" else (1024, 4096):
        matrix = torch.rand(size, size, device=compute.device, dtype=dtype)
        seconds: list[float] = []
        while len(seconds) < 12 and sum(seconds[1:]) < 0.3:
            start = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            seconds.append(time.perf_counter() - start)
        if min(seconds) > 0.005:  # long enough to hide the launch
            break
    return 2 * size**3 / min(seconds)


def _rates(device: str) -> dict[str, float]:
    try:
        return {precision: matmul_rate(device, precision) for precision in ("auto", "fp32", "bf16")}
    except RuntimeError:
        if not is_gpu(device):
            raise
        return TYPICAL_GPU_FLOPS  # a card that is full or busy now is no reason to refuse a launch


def probe(question: dict[str, Any]) -> dict[str, Any]:
    reply: dict[str, Any] = {"models": []}
    for checkpoint in question["models"]:
        try:
            reply["models"].append({"facts": inspect_checkpoint(Checkpoint(**checkpoint)).model_dump()})
        except Exception as error:
            reply["models"].append({"error": one_line(error)})
    if question["machine"]:
        wished_path()
        devices = discovery.worker_devices()
        reply["machine"] = {
            "devices": devices,
            "flops": _rates(devices[0]),
            "threads": discovery.threads_per_worker(),
            "lanes": discovery.lanes(devices),
            "cards": discovery.cards(devices),
            "warning": discovery.unused_gpu_warning(),
        }
    return reply


if __name__ == "__main__":
    answer(probe)
