"""What a run does each time that it runs out of memory. None of it changes the experiment.

1. Gradient checkpointing comes first. It gives the same gradients and draws the same dropout.
2. Each further time halves the examples that go through the model at once. A step keeps its examples and its loss.

A method whose loss needs the whole batch, such as I-STAR, rules out the second. Such a run stops, and says why.
A run that does not train only halves its batches, and so does a pre-training.
"""

import math
from dataclasses import dataclass

from evalcore.runs.spec import RunSpec

MAX_HALVINGS = 7
_MIN_HALVINGS = 3
"""Scoring has larger batches than a small `batch_size`, so it gains from this many in any case."""


@dataclass(frozen=True)
class MemorySaving:
    gradient_checkpointing: bool
    halvings: int


def memory_saving(spec: RunSpec, oom_count: int) -> MemorySaving:
    """Return how a run saves memory after it has run out of it this many times."""
    settings = spec.training
    if not settings.trains:
        return MemorySaving(False, oom_count)
    gradient_checkpointing = settings.gradient_checkpointing or oom_count > 0
    if spec.whole_batch_methods:
        return MemorySaving(gradient_checkpointing, 0)
    return MemorySaving(gradient_checkpointing, max(oom_count - _checkpointing_tries(spec), 0))


def max_oom_count(spec: RunSpec) -> int:
    """Return how often a run may run out of memory and still be tried again."""
    if not spec.run_type.uses_transformer:
        return 1  # It has no batches to halve, and only gains from having the machine to itself.
    if spec.whole_batch_methods:
        return 1  # With checkpointing on already, that try still gets the device to itself.
    halvings = math.ceil(math.log2(spec.training.batch_size))
    return _checkpointing_tries(spec) + min(max(halvings, _MIN_HALVINGS), MAX_HALVINGS)


def _checkpointing_tries(spec: RunSpec) -> int:
    return int(spec.training.trains and not spec.training.gradient_checkpointing)


def final_oom_message(spec: RunSpec | None) -> str:
    """`spec` is None for a pre-training."""
    if spec and not spec.run_type.uses_transformer:
        return "Out of memory, even with the machine to itself. Lower max_train_rows, or take a larger machine."
    whole_batch_methods = spec.whole_batch_methods if spec else []
    if whole_batch_methods:
        return (
            "Out of memory, even with gradient checkpointing. The batch cannot be split, because that would change "
            f"the loss of {' and '.join(whole_batch_methods)}. Lower batch_size or max_length, or take a smaller model "
            "or a larger device."
        )
    return (
        "Out of memory, even with the smallest micro-batches. Lower max_length, or take a smaller model or a larger "
        "device."
    )
