"""The pooled states of a model that is not trained. A worker computes each text's once, for all of its runs."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from evalcore.config.run import RunSpec
from evalcore.models.task_network import TaskNetwork
from evalcore.training.batches import batches_by_length, evaluating
from evalcore.training.devices import DeviceSetup

_CACHE_BYTES = 2 * 10**9
Texts = tuple[str, ...]
"""One input: a text, or a pair that is read together."""


@dataclass
class _Known:
    states: dict[int, np.ndarray]
    """By layer. Only those that were asked for are kept."""
    layers: int
    seconds: float


_cache: dict[Hashable, dict[Texts, _Known]] = {}


class FrozenStates:
    def __init__(self, network: TaskNetwork, spec: RunSpec, compute: DeviceSetup) -> None:
        assert spec.training.probe is not None
        self._network, self._settings, self._probe, self._compute = network, spec.training, spec.training.probe, compute
        if sum(_size(known) for of_model in _cache.values() for known in of_model.values()) > _CACHE_BYTES:
            _cache.clear()
        use = (self._probe.pooling, spec.training.max_length, spec.keeps_special_tokens, spec.data.task.symmetric)
        self._known = _cache.setdefault((spec.model.identity, compute.device, *use), {})

    def features(
        self, rows: pd.DataFrame, layers: Sequence[int] | None = None, cached: bool = True
    ) -> list[np.ndarray]:
        """Return [rows, features] for each of these layers, or for all.

        A pair that is read apart gives both vectors, their absolute difference and their product.
        """
        sides, known = self._inputs(rows), self._known if cached else {}
        distinct = dict.fromkeys(texts for side in sides for texts in side)
        if missing := [texts for texts in distinct if not _has(known.get(texts), layers)]:
            self._compute_states(missing, rows, layers, known)
        found = []
        for layer in layers or range(known[sides[0][0]].layers):
            parts = [np.stack([known[texts].states[layer % known[texts].layers] for texts in side]) for side in sides]
            found.append(
                np.hstack([*parts, np.abs(parts[0] - parts[1]), parts[0] * parts[1]]) if parts[1:] else parts[0]
            )
        return found

    def seconds(self, rows: pd.DataFrame) -> float:
        """Return how long the states of these rows took when they were computed."""
        return sum(self._known[texts].seconds for side in self._inputs(rows) for texts in side)

    def truncated(self, rows: pd.DataFrame) -> float:
        frames = (self._as_rows(side, rows) for side in self._inputs(rows))
        return max(self._network.encode(frame, self._settings).truncated for frame in frames)

    def _inputs(self, rows: pd.DataFrame) -> list[list[Texts]]:
        columns = [rows[name].tolist() for name in ("text", "text2") if name in rows]
        if self._probe.pairs == "apart":
            return [[(text,) for text in column] for column in columns]
        return [list(zip(*columns, strict=True))]

    @staticmethod
    def _as_rows(inputs: list[Texts], rows: pd.DataFrame) -> pd.DataFrame:
        """Return rows that a network can encode. Their label is a placeholder."""
        frame = pd.DataFrame(inputs, columns=["text", "text2"][: len(inputs[0])])
        return frame.assign(label=rows["label"].iloc[[0] * len(inputs)].tolist())

    def _compute_states(
        self, missing: list[Texts], rows: pd.DataFrame, layers: Sequence[int] | None, known: dict[Texts, _Known]
    ) -> None:
        network, inputs = self._network, self._network.encode(self._as_rows(missing, rows), self._settings)
        for items in batches_by_length(inputs, self._compute.scoring_tokens, np.arange(len(inputs))):
            started, sequences = time.perf_counter(), inputs.sequences(items)
            batch, each = network.batch(sequences), len(sequences) // len(items)
            with evaluating(network):
                states = network(batch, with_states=True).states
            wanted = [layer % len(states) for layer in layers or range(len(states))]
            tokens = torch.stack([states[layer] for layer in wanted]).cpu().numpy()
            seconds = (time.perf_counter() - started) / len(items)
            for item, start, sequence in zip(items, batch.starts[::each], sequences[::each], strict=True):
                own = tokens[:, start : start + len(sequence.ids)]
                pooled = {"first": own[:, 0], "last": own[:, -1]}.get(self._probe.pooling or "", own.mean(axis=1))
                entry = known.setdefault(missing[item], _Known({}, len(states), seconds))
                entry.states |= zip(wanted, pooled.copy(), strict=True)


def _has(known: _Known | None, layers: Sequence[int] | None) -> bool:
    return known is not None and all(layer % known.layers in known.states for layer in layers or range(known.layers))


def _size(known: _Known) -> int:
    return sum(state.nbytes for state in known.states.values())
