"""The pooled states of a model that is not trained.

A text's state depends on the other texts in its batch, by rounding. So runs share states, through the disk, only
where a run asks for exactly the texts that an earlier one asked for. A run then gives the same bits whatever ran first.
"""

import copy
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from evalcore.models.sentence_model import SentenceModel
from evalcore.models.task_network import TaskNetwork
from evalcore.runs.spec import RunSpec
from evalcore.system.array_cache import Arrays, cached_arrays
from evalcore.system.code_version import code_version
from evalcore.training.batches import batches_by_length, evaluating
from evalcore.training.cost import describe_cpu
from evalcore.training.devices import DeviceSetup

Texts = tuple[str, ...]
"""One input: a text, or a pair that is read together."""


@dataclass(frozen=True)
class _Known:
    states: dict[int, np.ndarray]
    """By layer. Only those that were asked for are kept."""
    layers: int
    seconds: float


class FrozenStates:
    def __init__(self, network: TaskNetwork, spec: RunSpec, compute: DeviceSetup, folder: Path | None = None) -> None:
        """With a `folder`, the states are kept there for other folds, seeds and studies."""
        assert spec.training.probe is not None
        self._network = network
        self._settings = spec.training
        self._probe = spec.training.probe
        self._compute = compute
        self.layer = self._probe.layer
        self._known: dict[Texts, _Known] = {}
        self.sentences = SentenceModel.of(spec.model) if self._probe.modules else None
        """The sentence-transformers model whose modules follow the last layer, if any."""
        if self.sentences and self.sentences.lowers_case:
            self._settings = spec.training.changed(prefix=(spec.training.prefix or "").lower())
        reading = (self._probe.pooling, spec.training.max_length, spec.keeps_special_tokens, spec.data.task.symmetric)
        own_way = (spec.training.prefix, self._probe.modules and spec.model.other_files, self._probe.modules)
        rounding = (compute.provenance(), describe_cpu(torch.get_num_threads()), compute.scoring_tokens)
        self._cache_key = (spec.model.identity, code_version()["code"], *reading, *own_way, *rounding)
        self._folder = folder

    def afresh(self, max_length: int | None) -> "FrozenStates":
        """Return a copy that knows no text and shares nothing, and reads at this length or else the run's."""
        fresh = copy.copy(self)
        fresh._known = {}
        fresh._folder = None
        fresh._settings = self._settings.model_copy(update={"max_length": max_length or self._settings.max_length})
        return fresh

    def features(self, rows: pd.DataFrame, layers: Sequence[int] | None = None) -> list[np.ndarray]:
        """Return [rows, features] for each of these layers, or for all.

        A pair that is read apart gives both vectors, their absolute difference and their product.
        """
        sides = self._inputs(rows)
        known = self._known
        distinct = dict.fromkeys(texts for side in sides for texts in side)

        # Only texts that this run has not embedded yet go through the model.
        missing = [texts for texts in distinct if not _has(known.get(texts), layers)]
        if missing:
            known |= self._shared_states(missing, rows, layers)

        found = []
        for layer in layers or range(known[sides[0][0]].layers):
            parts = [np.stack([known[texts].states[layer % known[texts].layers] for texts in side]) for side in sides]
            found.append(
                np.hstack([*parts, np.abs(parts[0] - parts[1]), parts[0] * parts[1]]) if parts[1:] else parts[0]
            )
        return found

    def first_vectors(self, rows: pd.DataFrame) -> list[np.ndarray]:
        """Return each layer's [rows, width] vectors. Of a pair that is read apart, they are the first text's."""
        return self.features(rows.drop(columns="text2", errors="ignore") if self._probe.pairs == "apart" else rows)

    def seconds(self, rows: pd.DataFrame) -> float:
        """Return how long the states of these rows took when they were computed."""
        return sum(self._known[texts].seconds for side in self._inputs(rows) for texts in side)

    def truncated(self, rows: pd.DataFrame) -> float:
        frames = (self._as_rows(side, rows) for side in self._inputs(rows))
        return max(self._network.encode(frame, self._settings).truncated for frame in frames)

    def _inputs(self, rows: pd.DataFrame) -> list[list[Texts]]:
        lowers_case = self.sentences and self.sentences.lowers_case
        texts = [rows[name] for name in ("text", "text2") if name in rows]
        columns = [list(map(str.lower, column)) if lowers_case else column.tolist() for column in texts]
        if self._probe.pairs == "apart":
            return [[(text,) for text in column] for column in columns]
        return [list(zip(*columns, strict=True))]

    @staticmethod
    def _as_rows(inputs: list[Texts], rows: pd.DataFrame) -> pd.DataFrame:
        """Return rows that a network can encode. Their label is a placeholder."""
        frame = pd.DataFrame(inputs, columns=["text", "text2"][: len(inputs[0])])
        return frame.assign(label=rows["label"].iloc[[0] * len(inputs)].tolist())

    def _shared_states(
        self, missing: list[Texts], rows: pd.DataFrame, layers: Sequence[int] | None
    ) -> dict[Texts, _Known]:
        compute = partial(self._compute_states, missing, rows, layers)
        key = (self._cache_key, missing, layers)
        arrays = cached_arrays(self._folder, key, compute) if self._folder else compute()
        by_layer = {int(name): array for name, array in arrays.items() if name.isdecimal()}
        layer_count = int(arrays["layers"])
        return {
            missing[item]: _Known({layer: states[place] for layer, states in by_layer.items()}, layer_count, seconds)
            for place, (item, seconds) in enumerate(zip(arrays["items"], arrays["seconds"].tolist(), strict=True))
        }

    def _compute_states(self, missing: list[Texts], rows: pd.DataFrame, layers: Sequence[int] | None) -> Arrays:
        """Return the number of `layers`, the `items` in their new order, and their `seconds` and states by layer."""
        parts: dict[str, list[np.ndarray]] = defaultdict(list)
        network = self._network
        inputs = self._network.encode(self._as_rows(missing, rows), self._settings)
        for items in batches_by_length(inputs.lengths, self._compute.scoring_tokens, np.arange(len(inputs))):
            started = time.perf_counter()
            sequences = inputs.sequences(items)
            batch = network.batch(sequences)
            each = len(sequences) // len(items)
            with evaluating(network):
                states = network(batch, with_states=True).states
            wanted = [layer % len(states) for layer in layers or range(len(states))]
            tokens = torch.stack([states[layer] for layer in wanted]).cpu().numpy()
            seconds = (time.perf_counter() - started) / len(items)
            starts_and_sequences = zip(batch.starts[::each], sequences[::each], strict=True)
            pooled = [self._pool(tokens[:, start : start + len(one.ids)]) for start, one in starts_and_sequences]
            by_layer = dict(zip(wanted, np.stack(pooled, axis=1), strict=True))
            last = len(states) - 1
            if self.sentences and last in by_layer:
                by_layer[last] = self.sentences.finish(torch.from_numpy(by_layer[last])).detach().numpy()
            for layer, of_layer in by_layer.items():
                parts[str(layer)].append(of_layer)
            parts["items"].append(items)
            parts["seconds"].append(np.full(len(items), seconds))
        return {name: np.concatenate(parts.pop(name)) for name in list(parts)} | {"layers": np.array(len(states))}

    def _pool(self, tokens: np.ndarray) -> np.ndarray:
        """Turn one input's [layers, tokens, width] states into [layers, width]."""
        tokens = tokens[:, min(self._unpooled_tokens, tokens.shape[1] - 1) :]
        return {"first": tokens[:, 0], "last": tokens[:, -1]}.get(self._probe.pooling or "", tokens.mean(axis=1))

    @cached_property
    def _unpooled_tokens(self) -> int:
        """Return the length of the prefix with the tokens before it, if the model leaves those out of its pooling."""
        if not self._settings.prefix or not self.sentences or self.sentences.pools_the_prompt:
            return 0
        tokenizer = self._network.tokenizer
        ids = tokenizer(self._settings.prefix)["input_ids"]
        return len(ids) - (ids[-1] in tokenizer.all_special_ids)


def _has(known: _Known | None, layers: Sequence[int] | None) -> bool:
    return known is not None and all(layer % known.layers in known.states for layer in layers or range(known.layers))
