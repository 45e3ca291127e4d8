"""Estimate the GPU memory that a run needs, and say at the launch if it cannot fit.

The bytes for each weight are exact. Those for the activations are fitted to `python -m benchmarks.lora_memory`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from evalcore.config.model_facts import ModelFacts
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note
from evalcore.runs.machine import Machine
from evalcore.runs.spec import RunSpec
from evalcore.system.devices import CONTEXT_BYTES

_TRAINED_BYTES = 16
"""A weight in fp32, its gradient, and AdamW's two moments."""
_QUANTIZED_BYTES = 0.516
"""Four bits, and a share of the scales."""
_KEPT_PER_OUTPUT = 2
"""The values that a layer keeps for its backward pass, for each value that one of its matrices gives or takes."""
_COMMON_GPU_BYTES = 16 * 2**30
"""A cluster's GPUs are not known at the launch. It mentions a run that would not fit one of this size."""


@dataclass(frozen=True)
class MemoryNeed:
    weights: float
    """With any gradients and optimizer state."""
    activations: float

    @property
    def total(self) -> int:
        return int(self.weights + self.activations)


def memory_need(spec: RunSpec, facts: ModelFacts) -> MemoryNeed:
    """Estimate the bytes of a run on a GPU, if every sequence has the maximum length."""
    settings = spec.training
    value_bytes = 2 if settings.may_take_half_precision else 4

    if settings.quantize:
        in_layers = min(facts.parameters_per_token, facts.parameters)
        weights = _QUANTIZED_BYTES * in_layers + value_bytes * (facts.parameters - in_layers)
    elif spec.has_frozen_base:
        weights = value_bytes * facts.parameters
    elif settings.freeze_encoder or "lora" in settings.methods:
        weights = 4 * facts.parameters  # A user's method may unfreeze them, so they stay in fp32.
    else:
        weights = _TRAINED_BYTES * facts.parameters

    length = settings.max_length or facts.max_length
    sequences = facts.sequences_per_example(spec.data.task) * (settings.batch_size if settings.trains else 1)
    # One side of each matrix is the model's width. So this is the sum of the other sides, in one layer.
    outputs = facts.parameters_per_token / facts.width / max(facts.layers, 1)
    one_layer = _KEPT_PER_OUTPUT * outputs * value_bytes
    if not settings.trains or settings.freeze_encoder:
        per_token = one_layer
    elif settings.gradient_checkpointing:
        # Each layer's input, and one layer with its gradients.
        per_token = value_bytes * facts.width * facts.layers + 2 * one_layer
    else:
        per_token = one_layer * facts.layers
    # Measuring a layer's geometry takes its covariance in double precision, and several copies of its 4,000 points.
    geometry = 16 * facts.width**2 + 28 * 4000 * facts.width
    return MemoryNeed(weights, max(sequences * length * per_token, geometry))


def check_memory(recipe: str, spec: RunSpec, facts: ModelFacts, machine: Machine) -> Note | None:
    """Refuse a run whose weights alone cannot fit the GPU. Return a note if it may run out of memory."""
    need = memory_need(spec, facts)
    if machine.cluster:
        least = _least_bytes(spec, facts)
        is_large = "cuda" in machine.devices and least > _COMMON_GPU_BYTES
        return Note.of("needs_large_gpu", recipe=recipe, least=_gigabytes(least)) if is_large else None
    gpu = max(machine.gpus.values(), key=lambda gpu: gpu.memory, default=None)
    if gpu is None or need.total + CONTEXT_BYTES <= gpu.memory:
        return None

    has = f"the {gpu.name} has {_gigabytes(gpu.memory)}"
    if need.weights + CONTEXT_BYTES > gpu.memory:
        advice = next(_what_would_fit(spec, facts, gpu.memory), Message("Take a smaller model or a larger GPU."))
        least = _least_bytes(spec, facts)
        raise EvalcoreError(Message("'{}' needs at least {}, and {}. {}", recipe, _gigabytes(least), has, advice))
    sizes = {"recipe": recipe, "need": _gigabytes(need.total + CONTEXT_BYTES), "gpu": gpu.name}
    sizes["has"] = _gigabytes(gpu.memory)
    if _least_bytes(spec, facts) > gpu.memory:
        advice = next(_what_would_fit(spec, facts, gpu.memory), Message("Lower {batch_size} or {max_length}."))
        return Note.of("may_not_fit", **sizes, advice=str(advice))
    how = "in micro-batches" if spec.training.gradient_checkpointing else "with gradient checkpointing"
    return Note.of("may_run_out_of_memory", **sizes, how=how)


def _least_bytes(spec: RunSpec, facts: ModelFacts) -> int:
    """Return what a run needs once it saves all the memory that it can."""
    batch_size = spec.training.batch_size if spec.whole_batch_methods else 1
    frugal = spec.with_settings(gradient_checkpointing=True, batch_size=batch_size)
    return memory_need(frugal, facts).total + CONTEXT_BYTES


def _what_would_fit(spec: RunSpec, facts: ModelFacts, available: int) -> Iterator[Message]:
    """Yield the changes to a recipe with which it would fit, the smallest first."""
    settings = spec.training
    half: dict[str, object] = {"precision": "auto" if settings.trains else "bf16"}
    changes = [(Message("{precision}: {}", half["precision"]), half)]
    if settings.trains and not settings.freeze_encoder:
        with_lora = half | {"lora": settings.methods.get("lora", {})}
        changes.append((Message("{lora}"), with_lora))
        if not spec.editing_methods:
            changes.append((Message("{lora} and {quantize}: 4bit"), with_lora | {"quantize": "4bit"}))
    for words, change in changes:
        least = _least_bytes(spec.with_settings(**change), facts)
        if least <= available:
            yield Message("With {} it would need about {}.", words, _gigabytes(least))


def _gigabytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GB"
