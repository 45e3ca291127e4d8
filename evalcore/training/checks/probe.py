"""The checks at a launch that need torch. Call them in a subprocess."""

import time
from collections.abc import Hashable

import torch

from evalcore.config.checkpoint import Checkpoint, TextFacts
from evalcore.config.machine import Machine
from evalcore.config.run import RunSpec
from evalcore.config.training import Training
from evalcore.data.dataset import Dataset
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.zero_shot import has_uneven_labels
from evalcore.system.devices import TYPICAL_GPU_FLOPS, is_gpu
from evalcore.training import discovery
from evalcore.training.acceleration.paths import requested_path
from evalcore.training.checks import conformance
from evalcore.training.checks.lengths import covering_length
from evalcore.training.devices import prepare_device

_MAX_PARAMETERS = 10**9
"""A larger model is not loaded on the machine that launches."""


def matmul_rate(device: str, precision: str = "auto") -> float:
    """Measure the FLOP/s that one worker reaches on a large matrix product, as the best of several tries."""
    compute = prepare_device(device, precision)
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[compute.precision]
    for size in (768,) if device == "cpu" else (1024, 4096):
        matrix = torch.rand(size, size, device=compute.device, dtype=dtype)
        seconds: list[float] = []
        while len(seconds) < 12 and sum(seconds[1:]) < 0.3:
            start = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            seconds.append(time.perf_counter() - start)
        if min(seconds) > 0.005:  # long enough to hide the kernel's launch
            break
    return 2 * size**3 / min(seconds)


def _rates(device: str) -> dict[str, float]:
    try:
        return {precision: matmul_rate(device, precision) for precision in ("auto", "fp32", "bf16")}
    except RuntimeError:
        if not is_gpu(device):
            raise
        return TYPICAL_GPU_FLOPS  # A GPU that is full or busy right now is no reason to refuse a launch.


def measure_machine() -> Machine:
    requested_path()  # A mistake in EVALCORE_PATH should stop the launch, not every run.
    devices = discovery.worker_devices()
    return Machine(
        devices=devices,
        flops=_rates(devices[0]),
        threads=discovery.threads_per_worker(),
        runs_per_device=discovery.runs_per_device(devices),
        gpus=discovery.describe_gpus(devices),
        warning=discovery.unused_gpu_warning(),
    )


def check_model_on_task(
    model: Checkpoint, data: Dataset, written: Training, checked_logits: set[Hashable]
) -> TextFacts:
    """Raise if a model cannot be used as asked. Otherwise describe the task's texts under its tokenizer.

    Comparing logits loads the weights, so it is done once for each kind of use. `checked_logits` remembers those.
    """
    facts = inspect_checkpoint(model)
    spec = RunSpec(model=model, data=data, training=facts.fit(data.task, written), seed=0)
    tokens = conformance.special_tokens_in_texts(spec)
    spec = spec.model_copy(update={"keeps_special_tokens": bool(tokens)})
    conformance.check_inputs(spec)
    settings = spec.training
    use = (
        model.identity,
        data.task.kind,
        settings.mode,
        settings.initial_weights,
        settings.pooling,
        spec.uses_language_model,
    )
    if use not in checked_logits and facts.parameters <= _MAX_PARAMETERS:
        conformance.check_logits(spec)
        checked_logits.add(use)
    max_length, cut_share = covering_length(spec, facts, is_given=bool(written.max_length))
    return TextFacts(tokens, max_length, cut_share, has_uneven_labels(spec))
