"""Record a network's geometry during training, always on the same tokens."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from cachetools import LRUCache, cached
from torch import Tensor

from evalcore.data.kind import kind_of
from evalcore.data.sampling import fixed_permutation, sample_rows
from evalcore.errors import EvalcoreError
from evalcore.geometry.measures import SCALARS, measure_geometry
from evalcore.models.batch import to_device
from evalcore.models.encoder import Encoder
from evalcore.models.packed.packing import layer_stack
from evalcore.models.task_network import TaskNetwork
from evalcore.runs.spec import RunSpec
from evalcore.system.devices import is_gpu
from evalcore.training.batches import batches_by_length, evaluating
from evalcore.training.devices import DeviceSetup, release_memory

ROWS = 200
TOKENS = 4000
DURING = (1 / 3, 2 / 3)
"""The shares of training at which a snapshot is taken, besides the start and the end."""
_STATES_AT_ONCE = 2**24
"""How many values of hidden states one batch may give, over all layers. A large model then takes smaller batches."""
_PROJECTION = ("rows", "x", "y")


def _is_edited(spec: RunSpec) -> bool:
    return any("edit" in info.hooks for info in spec.method_infos.values())


def _shared_start(network: TaskNetwork, spec: RunSpec, compute: DeviceSetup) -> tuple[Any, ...] | None:
    """Return a key for everything that decides the states before training. None if the seed affects them."""
    settings = spec.training
    if (
        not isinstance(network, Encoder)
        or _is_edited(spec)
        or settings.initial_weights != "checkpoint"
        or settings.transfer_layers is not None
    ):
        return None
    points = (spec.data.fingerprint, spec.data.task.model_dump_json(), settings.max_length, settings.stride)
    inputs = (spec.keeps_special_tokens, network.head.auto_class, settings.trains and network.head.adds_prefix_space)
    return (
        spec.model.identity,
        *points,
        settings.prefix,
        *inputs,
        network.layout,
        network.weight_format,
        compute.device,
        compute.scoring_tokens,
        compute.gradient_checkpointing,
        torch.get_num_threads(),
    )


class Snapshots:
    """A run's geometry snapshots. They use one sample of the validation split, whatever the seed and row limits."""

    def __init__(self, network: TaskNetwork, spec: RunSpec, compute: DeviceSetup) -> None:
        self._network = network
        self._compute = compute
        task = spec.data.task
        rows = sample_rows(spec.data.read(task.main_split), ROWS // kind_of(task).sequences_per_example)
        self.inputs = inputs = network.encode(rows, spec.training)
        self._rows = rows.index.to_numpy()[inputs.row_of_item]
        self._first_token = np.cumsum(inputs.lengths) - inputs.lengths
        self._rank = fixed_permutation(int(inputs.lengths.sum()))
        self._records: list[dict[str, Any]] = []
        self.logits: dict[int, np.ndarray] = {}
        """The logits of the last snapshot, by row of the main split. Scoring reuses them."""
        self._spec = spec
        self._is_frozen = spec.training.freeze_encoder and not _is_edited(spec)

    def take(self, moment: str, progress: float) -> None:
        """Take a snapshot `before`, `during` or `after` training. `after` is the model whose scores are reported."""
        is_during = moment == "during"
        records = self._untrained if moment == "before" or self._is_frozen else self._measure(project=not is_during)
        if moment == "before" or self._is_frozen:  # The measures may be cached from another run, whose head differs.
            self.logits = {}
        for record in records:
            kept = {name: value for name, value in record.items() if not (is_during and name in _PROJECTION)}
            self._records.append({"moment": moment, "progress": progress} | kept)

    @cached_property
    def _untrained(self) -> list[dict[str, Any]]:
        start = _shared_start(self._network, self._spec, self._compute)
        return self._measure(project=True) if start is None else self._measure_once(start)

    @cached(LRUCache(64), key=lambda self, start: start)
    def _measure_once(self, start: tuple[Any, ...]) -> list[dict[str, Any]]:
        """Measure once for all the later seeds and recipes in this process."""
        return self._measure(project=True)

    def _measure(self, project: bool) -> list[dict[str, Any]]:
        self._release_host_memory()
        records = []
        for tokens, layers in self._points().items():
            for layer, points in enumerate(layers):
                if is_gpu(self._network.device):  # MPS has no double precision.
                    points = points.to(self._network.device)
                if not points.isfinite().all():
                    raise EvalcoreError(f"Layer {layer}'s states are not finite. Try a lower learning rate.")
                rows = {"rows": self._rows} if project and tokens == "pooled" else {}
                records.append({"tokens": tokens, "layer": layer} | measure_geometry(points, bool(rows)) | rows)
        del layers, points
        self._release_host_memory()
        return records

    def _release_host_memory(self) -> None:
        """The heap keeps what a step or a batch has freed. A large model's sample would come on top of that."""
        if self._network.device.type == "cpu" and not self._spec.small:
            release_memory(self._network.device)

    def state_dict(self) -> dict[str, Any]:
        """Store arrays as tensors, because torch's safe loader refuses NumPy arrays."""
        return {
            "records": [
                {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in r.items()} for r in self._records
            ]
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The final snapshot is taken again after the loop.
        records = [record for record in state["records"] if record["progress"] != 1]
        self._records = [{k: v.numpy() if isinstance(v, Tensor) else v for k, v in r.items()} for r in records]

    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self._records)
        for name in _PROJECTION:
            frame[name] = [record.get(name) for record in self._records]
        return frame

    def summary(self) -> dict[str, dict[str, float | None]]:
        """Return the last layer's measures in the last snapshot."""
        return {
            record["tokens"]: {name: None if math.isnan(record[name]) else record[name] for name in SCALARS}
            for record in self._records
        }

    def _points(self) -> dict[str, Tensor]:
        """Return the sampled tokens in random order, and each item's pooled token in order.

        Both are [layers, points, width], on the host. At 8 billion weights they would take 2 GB of a GPU.
        """
        network = self._network
        inputs = self.inputs
        counts = {"all": min(len(self._rank), TOKENS), "pooled": len(inputs)}
        points: dict[str, Tensor] = {}
        for batch in batches_by_length(inputs.lengths, self._tokens_at_once(), np.arange(len(inputs))):
            items = [inputs.item(index) for index in batch]
            sequences = [sequence for item in items for sequence in item]

            # Each token has a fixed random rank. Those with the lowest ranks are the sample, in that order.
            ranks = np.concatenate([self._rank[self._first_token[i] :][: inputs.lengths[i]] for i in batch])
            ends = np.cumsum([len(sequence.ids) for sequence in sequences])
            sampled = [np.flatnonzero(part < TOKENS) for part in np.split(ranks, ends[:-1])]

            (collated,) = to_device([network.collate(sequences, also_read=sampled)], network.device)
            with evaluating(network):  # In fp32, because half precision would blur near neighbours.
                output = network(collated, with_states=True)
            if not kind_of(network.task).has_windows:
                self.logits |= zip(self._rows[batch].tolist(), output.logits.cpu().numpy(), strict=True)

            pooled = [
                start + network.pooled_position % len(sequence.ids)
                for start, sequence in zip(collated.starts, sequences, strict=True)
            ]
            rows_of_states = {
                "all": np.concatenate([start + places for start, places in zip(collated.starts, sampled, strict=True)]),
                "pooled": np.array(pooled)[np.cumsum([0] + [len(item) for item in items[:-1]])],
            }
            places_in_sample = {"all": ranks[ranks < TOKENS], "pooled": batch}
            for tokens, rows in rows_of_states.items():
                index = torch.from_numpy(rows).to(network.device)
                places = torch.from_numpy(places_in_sample[tokens])
                if tokens not in points:
                    points[tokens] = torch.empty(len(output.states), counts[tokens], output.states[0].shape[1])
                for of_layer, states in zip(points[tokens], output.states, strict=True):
                    of_layer[places] = states.index_select(0, index).cpu().float()
            del output, states  # Otherwise they would stay through the next batch.
            self._release_host_memory()
        return points

    def _tokens_at_once(self) -> int:
        model = self._network.model
        values_per_token = len(layer_stack(model)) * model.get_input_embeddings().weight.shape[1]
        # A checkpointed step keeps one state for each layer, as this does, but in half precision.
        tokens = self._compute.scoring_tokens // (2 if self._compute.gradient_checkpointing else 1)
        return min(tokens, _STATES_AT_ONCE // values_per_token)
