"""Recording a network's geometry, always on the same points."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from evalcore.errors import EvalcoreError
from evalcore.geometry.measures import SCALARS, measure
from evalcore.models.network import Network
from evalcore.models.windows import Windows
from evalcore.spec.run import RunSpec
from evalcore.training.batches import by_length, evaluating
from evalcore.training.devices import Compute
from evalcore.training.rows import sample, shuffled

ROWS = 200
TOKENS = 4000
DURING = (1 / 3, 2 / 3, 1.0)
"""The shares of training after which a snapshot is taken."""


class Snapshots:
    """The points are tokens of a fixed sample of the whole validation split, whatever the seed and row limits."""

    def __init__(self, network: Network, spec: RunSpec, compute: Compute) -> None:
        self._network, self._compute, task = network, compute, spec.data.task
        rows = sample(spec.data.read(task.main_split), ROWS // (len(task.labels) if task.kind == "choice" else 1))
        self._inputs = inputs = network.encode(rows, spec.training)
        row_of_item = [window.row for window in inputs.windows] if isinstance(inputs, Windows) else range(len(rows))
        self._rows = rows.index.to_numpy()[list(row_of_item)]
        self._first_token = np.cumsum(inputs.lengths) - inputs.lengths
        self._rank = shuffled(int(inputs.lengths.sum()))
        self._records: list[dict[str, Any]] = []

    def take(self, moment: str, progress: float) -> None:
        """`moment` is `before`, `during` or `after` training; `after` is the model whose scores are reported."""
        for tokens, layers in self._points().items():
            for layer, points in enumerate(layers):
                if not points.isfinite().all():
                    raise EvalcoreError(f"Layer {layer}'s states are not finite. Try a lower learning rate.")
                project = tokens == "pooled" and moment != "during"
                record = {"moment": moment, "progress": progress, "tokens": tokens, "layer": layer}
                self._records.append(record | measure(points, project) | ({"rows": self._rows} if project else {}))

    def state_dict(self) -> dict[str, Any]:
        """Arrays as tensors, because torch will not load NumPy's safely."""
        return {
            "records": [
                {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in r.items()} for r in self._records
            ]
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._records = [{k: v.numpy() if isinstance(v, Tensor) else v for k, v in r.items()} for r in state["records"]]

    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self._records)
        for name in ("rows", "x", "y"):
            frame[name] = [record.get(name) for record in self._records]
        return frame

    def summary(self) -> dict[str, dict[str, float | None]]:
        """The last layer's measures in the last snapshot."""
        return {
            record["tokens"]: {name: None if math.isnan(record[name]) else record[name] for name in SCALARS}
            for record in self._records
        }

    def _points(self) -> dict[str, list[Tensor]]:
        """Per layer, the sampled tokens in random order, and the pooled token of each item in order."""
        network, inputs = self._network, self._inputs
        parts: dict[str, list[Tensor]] = {"all": [], "pooled": []}
        order: dict[str, list[np.ndarray]] = {"all": [], "pooled": []}
        for batch in by_length(inputs, self._compute):
            items = [inputs.item(index) for index in batch]
            sequences = [sequence for item in items for sequence in item]
            with evaluating(network):  # in fp32: half precision would blur near neighbours
                output = network(sequences, with_states=True)
            places = [start + np.arange(len(s.ids)) for start, s in zip(output.starts, sequences, strict=True)]
            ranks = np.concatenate([self._rank[self._first_token[i] :][: inputs.lengths[i]] for i in batch])
            first_sequences = np.cumsum([0] + [len(item) for item in items[:-1]])
            chosen = {
                "all": np.concatenate(places)[ranks < TOKENS],
                "pooled": np.array([places[index][network.pooled_position] for index in first_sequences]),
            }
            order["all"].append(ranks[ranks < TOKENS])
            order["pooled"].append(batch)
            for tokens, rows in chosen.items():
                points = torch.stack([layer[torch.from_numpy(rows)] for layer in output.states])
                parts[tokens].append(points if points.is_cuda else points.cpu())  # MPS has no double precision
        return {
            tokens: list(torch.cat(parts[tokens], dim=1)[:, torch.from_numpy(np.concatenate(order[tokens]).argsort())])
            for tokens in parts
        }
