"""Per-example predictions."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from evalcore.config.training import Training
from evalcore.data.kind_scorer import with_labels
from evalcore.errors import EvalcoreError
from evalcore.models.inputs import Inputs
from evalcore.models.task_network import TaskNetwork
from evalcore.training.batches import batches_by_length, evaluating
from evalcore.training.devices import DeviceSetup


def predict(
    network: TaskNetwork,
    inputs: Inputs,
    rows: pd.DataFrame,
    compute: DeviceSetup,
    advance: Callable[[int], None] = lambda tokens: None,
    known: Mapping[int, np.ndarray] | None = None,
) -> pd.DataFrame:
    """Return one row per example, in order, with `row`, `label`, `prediction` and whatever else its kind stores.

    `known` has logits that were already computed, by row. Those rows do not go through the model again.
    """
    by_index = {index: known[row] for index, row in enumerate(rows.index) if known and row in known}
    advance(int(inputs.lengths[list(by_index)].sum()))
    items = _logits(network, inputs, compute, advance, np.setdiff1d(np.arange(len(inputs)), list(by_index)))
    frame = network.head.decode(_finite(itertools.chain(by_index.items(), items)), inputs, rows)
    return with_labels(frame, rows)


def predict_new_rows(
    network: TaskNetwork, settings: Training, compute: DeviceSetup, rows: pd.DataFrame, max_length: int | None = None
) -> tuple[pd.DataFrame, float]:
    """Encode and predict rows, at this `max_length` or else the run's. Also return the share of them that was cut."""
    inputs = network.encode(rows, settings.model_copy(update={"max_length": max_length or settings.max_length}))
    return predict(network, inputs, rows, compute), inputs.truncated


def _finite(items: Iterable[tuple[int, np.ndarray]]) -> Iterator[tuple[int, np.ndarray]]:
    """Refuse logits that are not finite. Only padding may be −∞."""
    for index, logits in items:
        if not np.isfinite(logits[0]).all() or np.isnan(logits).any():
            raise EvalcoreError("The model's outputs are not finite. Try a lower learning rate, or precision fp32.")
        yield index, logits


def _logits(
    network: TaskNetwork, inputs: Inputs, compute: DeviceSetup, advance: Callable[[int], None], items: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    for batch in batches_by_length(network.scoring_costs(inputs), compute.scoring_tokens, items):
        with evaluating(network), compute.autocast(scoring=True):
            logits = network(network.batch(inputs.sequences(batch))).logits.cpu().numpy()
        yield from zip(batch.tolist(), logits, strict=True)
        advance(int(inputs.lengths[batch].sum()))
