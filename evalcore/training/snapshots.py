"""Record a network's geometry during training, always on the same tokens."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from cachetools import LRUCache, cached
from torch import Tensor

from evalcore.config.geometry_columns import SIMILARITY
from evalcore.errors import EvalcoreError
from evalcore.hidden_states.measures import PROJECTED_POINTS, SCALARS, measure_geometry
from evalcore.hidden_states.similarity import cka
from evalcore.models.encoder import Encoder
from evalcore.models.task_network import TaskNetwork
from evalcore.runs.kept_states import STATES_TABLE, pack_states, unpack_states, what_to_keep
from evalcore.runs.spec import RunSpec
from evalcore.system.devices import is_gpu
from evalcore.training.devices import DeviceSetup, release_memory
from evalcore.training.state_sample import StateSample

_PROJECTION = ("rows", "x", "y")
_KEPT = ("centre", "scale", "values")
_Records = list[dict[str, Any]]
PooledStates = Callable[[pd.DataFrame], list[np.ndarray]]
"""Maps rows to each layer's [rows, width] vectors, for a run whose head does not read the network's own."""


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
    reading = (settings.max_eval_rows, network.head.pooling, settings.probe, spec.model.other_files)
    inputs = (spec.keeps_special_tokens, network.head.auto_class, settings.trains and network.head.adds_prefix_space)
    return (
        spec.model.identity,
        *points,
        settings.prefix,
        *inputs,
        repr(reading),
        network.layout,
        network.weight_format,
        compute.device,
        compute.scoring_tokens,
        compute.gradient_checkpointing,
        torch.get_num_threads(),
    )


class Snapshots:
    """A run's geometry snapshots."""

    def __init__(
        self, network: TaskNetwork, spec: RunSpec, compute: DeviceSetup, pooled_states: PooledStates | None = None
    ) -> None:
        self._network = network
        self._spec = spec
        self._compute = compute
        self._pooled_states = pooled_states
        self.sample = StateSample(network, spec, compute)
        self._records: _Records = []
        self.logits: dict[int, np.ndarray] = {}
        """The logits of the last snapshot, by row of the main split. Scoring reuses them."""
        self._is_frozen = spec.training.freeze_encoder and not _is_edited(spec)

    def take(self, moment: str, progress: float, with_pooled: bool = True) -> None:
        """Take a snapshot `before`, `during` or `after` training. `after` is the model whose scores are reported.

        Without its pooled states, a snapshot takes fewer rows.
        """
        is_during = moment == "during"
        is_untrained = moment == "before" or self._is_frozen
        records = self._untrained if is_untrained else self._measure(not is_during, with_pooled)
        if is_untrained:  # The measures may be cached from another run, whose head differs.
            self.logits = {}
        at_start = {(one["tokens"], one["layer"]): one for one in self._kept("before")}
        for record in records:
            start = at_start.get((record["tokens"], record["layer"]))
            similarity = cka(unpack_states(start), unpack_states(record)) if start else math.nan
            kept = {name: value for name, value in record.items() if not (is_during and name in (*_PROJECTION, *_KEPT))}
            self._records.append({"moment": moment, "progress": progress} | kept | {SIMILARITY: similarity})

    def _kept(self, moment: str) -> _Records:
        return [record for record in self._records if record["moment"] == moment and "values" in record]

    @cached_property
    def _untrained(self) -> _Records:
        start = _shared_start(self._network, self._spec, self._compute)
        return self._measure(project=True) if start is None else self._measure_once(start)

    @cached(LRUCache(24), key=lambda self, start: start)
    def _measure_once(self, start: tuple[Any, ...]) -> _Records:
        """Measure once for all the later seeds and recipes in this process."""
        return self._measure(project=True)

    def _measure(self, project: bool, with_pooled: bool = True) -> _Records:
        self._release_host_memory()
        sample = self.sample
        items = len(sample.inputs) if with_pooled and not self._pooled_states else sample.token_items
        states = sample.run(items, self._release_host_memory)
        self.logits = states.logits
        layers, _, width = states.tokens.shape
        kept_points, kept_layers = what_to_keep(layers, width)
        clouds: dict[str, Iterable[Tensor]] = {"all": states.tokens}
        if self._pooled_states:
            clouds["pooled"] = map(torch.from_numpy, self._pooled_states(sample.rows))
        elif items == len(sample.inputs):
            clouds["pooled"] = states.pooled

        records = []
        for tokens, of_layers in clouds.items():
            for layer, points in enumerate(of_layers):
                if not points.isfinite().all():
                    raise EvalcoreError(f"Layer {layer}'s states are not finite. Try a lower learning rate.")
                record = {"tokens": tokens, "layer": layer}
                record |= pack_states(points[:kept_points].numpy()) if layer in kept_layers else {}
                record |= {"rows": sample.row_of_item[:PROJECTED_POINTS]} if project and tokens == "pooled" else {}
                if is_gpu(self._network.device):  # MPS has no double precision.
                    points = points.to(self._network.device)
                records.append(record | measure_geometry(points, "rows" in record))
        del states, clouds, of_layers, points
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

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the table `geometry`, and the states of the model whose scores are reported."""
        geometry = pd.DataFrame(self._records).drop(columns=list(_KEPT), errors="ignore")
        for name in _PROJECTION:
            geometry[name] = [record.get(name) for record in self._records]
        states = []
        for record in self._kept("after") or self._kept("before"):
            count = len(unpack_states(record))
            origins: dict[str, Any] = {"rows": self.sample.row_of_item[:count], "positions": None, "token_ids": None}
            origins = self.sample.token_origins(count) if record["tokens"] == "all" else origins
            states.append({name: record[name] for name in ("tokens", "layer", *_KEPT)} | origins)
        return {"geometry": geometry} | ({STATES_TABLE: pd.DataFrame(states)} if states else {})

    def details(self) -> dict[str, Any]:
        """Return the fields of `TransformerDetails`."""
        last_layer = {
            record["tokens"]: {name: None if math.isnan(record[name]) else record[name] for name in SCALARS}
            for record in self._records
        }
        # A run that an earlier evalcore began has its first snapshot from then.
        return {"geometry": last_layer, "has_states": bool(self._kept("before"))}
