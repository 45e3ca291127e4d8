"""What a launch needs to know that takes torch to find out. Runs as its own process."""

import time
from typing import Any

import torch

from evalcore.errors import one_line
from evalcore.hardware import TYPICAL_GPU_FLOPS, is_gpu
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.zero_shot import has_uneven_labels
from evalcore.processes import answer
from evalcore.spec.checkpoint import Checkpoint
from evalcore.spec.run import RunSpec
from evalcore.spec.training import Training
from evalcore.tasks.dataset import Dataset
from evalcore.training import conformance, discovery
from evalcore.training.devices import prepare
from evalcore.training.lengths import covering_length
from evalcore.training.paths import wished_path
from evalcore.transient import DOWNLOAD_TRIES, download_trouble, hub_status, is_broken_download, pause_after

_MOST_PARAMETERS = 10**9
"""A larger model is not loaded on the machine that launches."""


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


def check(question: dict[str, Any], tried: set[Any]) -> dict[str, Any]:
    """Whether a model can be used as asked, and the fields of `Texts` for its runs.

    Weights are loaded once for each kind and use, which `tried` keeps track of.
    """
    model, data = Checkpoint(**question["model"]), Dataset(**question["data"])
    facts = inspect_checkpoint(model)
    written = Training(**question["training"])
    spec = RunSpec(model=model, data=data, training=facts.fit(data.task, written), seed=0)
    tokens = conformance.spelt_special_tokens(spec)
    spec = spec.model_copy(update={"keeps_special_tokens": bool(tokens)})
    conformance.check_inputs(spec)
    settings = spec.training
    use: tuple[Any, ...] = (model.identity, data.task.kind, settings.mode, settings.initial_weights, settings.pooling)
    use = (*use, spec.uses_language_model)
    if use not in tried and facts.parameters <= _MOST_PARAMETERS:
        conformance.check_logits(spec)
        tried.add(use)
    max_length, cut_share = covering_length(spec, facts, is_given=bool(written.max_length))
    found = {"special_tokens": tokens, "max_length": max_length, "cut_share": cut_share}
    return found | {"has_uneven_labels": has_uneven_labels(spec)}


def _check_or_error(question: dict[str, Any], tried: set[Any], attempt: int = 1) -> dict[str, Any]:
    try:
        return check(question, tried)
    except Exception as error:
        if hub_status(error) in (401, 403):
            return {"error": "the hub refused its weights. Accept its terms there, and sign in with `hf auth login`."}
        if not is_broken_download(error):
            return {"error": one_line(error)}
        if attempt == DOWNLOAD_TRIES:
            return {"error": f"its weights did not arrive. {download_trouble(error)}"}
        time.sleep(pause_after(error, attempt))
    return _check_or_error(question, tried, attempt + 1)


def probe(question: dict[str, Any]) -> dict[str, Any]:
    reply: dict[str, Any] = {"models": [], "checks": []}
    for checkpoint in question["models"]:
        try:
            reply["models"].append({"facts": inspect_checkpoint(Checkpoint(**checkpoint)).model_dump()})
        except Exception as error:
            reply["models"].append({"error": one_line(error)})
    tried: set[Any] = set()
    for asked in question.get("checks", ()):
        reply["checks"].append(_check_or_error(asked, tried))
        if "error" in reply["checks"][-1]:
            break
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
