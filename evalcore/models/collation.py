"""Collate token sequences into a batch, on the host."""

from dataclasses import dataclass

import numpy as np

from evalcore.models.batch import Batch, Layout
from evalcore.models.inputs import Tokens
from evalcore.models.packed.selection import selection_arrays

GRIDS = ("input_ids", "attention_mask", "token_type_ids", "scored")
"""The names of the [sequences, length] arrays."""


@dataclass(frozen=True)
class StaticShape:
    length: int
    tokens: int


def static_size(count: int, least_step: int) -> int:
    """Round up to one of four sizes between a power of two and the next. That adds a tenth on average."""
    step = max(2 ** (count.bit_length() - 3), least_step)
    return -(-count // step) * step


def length_cuts(lengths: np.ndarray, group_cost: float) -> list[int]:
    """Choose where to split descending lengths into groups. A split must save more padding than a group costs."""
    saved = (lengths[0] - lengths) * np.arange(len(lengths), 0, -1)
    cut = int(saved.argmax())
    if saved[cut] <= group_cost:
        return []
    later = length_cuts(lengths[cut:], group_cost)
    return [*length_cuts(lengths[:cut], group_cost), cut, *(cut + index for index in later)]


def collate(
    sequences: list[Tokens],
    layout: Layout,
    padding: int,
    read: int,
    group_cost: float | None = None,
    shape: StaticShape | None = None,
    also_read: list[np.ndarray] | None = None,
    min_length: int = 0,
) -> Batch:
    """Build the arrays of one batch.

    Args:
        sequences: The token sequences.
        layout: How the batch will go through the model.
        padding: The id of the padding token.
        read: The position in each sequence that the head reads.
        group_cost: The cost of one more group, in tokens. If given, sequences of similar length are grouped.
        shape: A static shape to pad to, for a CUDA graph.
        also_read: For each sequence, further positions whose last-layer states are needed.
        min_length: A length to pad to, if no sequence is longer.
    """
    lengths = np.array([len(sequence.ids) for sequence in sequences])
    back = np.arange(len(lengths))
    cuts = []
    if group_cost is not None:
        order = np.argsort(-lengths, kind="stable")
        sequences = [sequences[index] for index in order]
        lengths = lengths[order]
        back = np.argsort(order)
        cuts = length_cuts(lengths, group_cost)
    length, tokens = (
        (shape.length, shape.tokens) if shape else (max(int(lengths.max()), min_length), int(lengths.sum()))
    )
    real = np.arange(length) < lengths[:, None]
    starts = lengths.cumsum() - lengths
    arrays = _grids(sequences, real, padding) | selection_arrays("tokens", real.ravel(), tokens if shape else None)
    groups = [(len(lengths), length)]
    if group_cost is not None:
        arrays["back"] = back
    if cuts:
        masks = [np.arange(group[0]) < group[:, None] for group in np.split(lengths, cuts)]
        groups = [mask.shape for mask in masks]
        arrays |= selection_arrays("groups", np.concatenate([mask.ravel() for mask in masks]))
    if layout == "trimmed":
        further = [start + places for start, places in zip(starts[back], also_read or [], strict=False)]
        needed = np.concatenate([starts + read % lengths, *further])
        arrays |= selection_arrays("read", np.isin(np.arange(tokens), needed))
    if layout in ("packed", "trimmed"):
        # `bounds` marks where each packed sequence ends. For a static shape, the filler becomes extra sequences. Their
        # number depends only on the shape, so most of them are empty.
        filler = np.minimum(lengths.sum() + length * np.arange(1, -(-tokens // length) + 1), tokens) if shape else []
        arrays["bounds"] = np.r_[0, lengths.cumsum(), filler].astype(np.int32)
    return Batch(layout, tuple(groups), starts[back], tokens, shape is not None, also_read is None, arrays)


def _grids(sequences: list[Tokens], real: np.ndarray, padding: int) -> dict[str, np.ndarray]:
    grids = {"input_ids": np.full(real.shape, padding, np.int64), "attention_mask": real.astype(np.int64)}
    grids["input_ids"][real] = np.concatenate([sequence.ids for sequence in sequences])
    types = [sequence.types for sequence in sequences if sequence.types is not None]
    if types:
        grids["token_type_ids"] = np.zeros(real.shape, np.int64)
        grids["token_type_ids"][real] = np.concatenate(types)
    if any(sequence.scored is not None for sequence in sequences):
        unscored = real.sum(axis=1) - [sequence.scored or 0 for sequence in sequences]
        grids["scored"] = real & (np.arange(real.shape[1]) >= unscored[:, None])
    return grids
