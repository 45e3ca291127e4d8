"""Per-example predictions."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.models.inputs import Inputs
from evalcore.models.task_network import TaskNetwork
from evalcore.models.windows import Windows
from evalcore.training.batches import by_length, evaluating
from evalcore.training.devices import Compute
from evalcore.training.spans import Answers


def predict(
    network: TaskNetwork,
    inputs: Inputs,
    rows: pd.DataFrame,
    compute: Compute,
    advance: Callable[[int], None] = lambda tokens: None,
    known: Mapping[int, np.ndarray] | None = None,
) -> pd.DataFrame:
    """A row per example, in order: `row`, `label`, `prediction`, and what else its kind keeps.

    The rows whose logits are `known`, by their number, do not go through the model again.
    """
    by_index = {index: known[row] for index, row in enumerate(rows.index) if known and row in known}
    advance(int(inputs.lengths[list(by_index)].sum()))
    items = _logits(network, inputs, compute, advance, np.setdiff1d(np.arange(len(inputs)), list(by_index)))
    if isinstance(inputs, Windows):
        answers = Answers(inputs, rows)
        for index, item_logits in items:
            answers.add(index, _finite(item_logits[None])[0])
        frame = answers.frame(network.task.unanswerable)
    else:
        by_index |= items
        logits = _finite(np.stack([by_index[index] for index in range(len(inputs))]))
        is_score = network.task.kind == "regression"
        frame = pd.DataFrame(
            {"prediction": logits[:, 0]} if is_score else {"prediction": logits.argmax(axis=1), "logits": list(logits)}
        )
    return frame.assign(
        row=rows.index.to_numpy(), **{name: rows[name].to_numpy() for name in ("label", "part") if name in rows}
    )


def _finite(logits: np.ndarray) -> np.ndarray:
    """Only a span task's padding may be −∞."""
    if not np.isfinite(logits[:, 0]).all() or np.isnan(logits).any():
        raise EvalcoreError("The model's outputs are not finite. Try a lower learning rate, or precision fp32.")
    return logits


def _logits(
    network: TaskNetwork, inputs: Inputs, compute: Compute, advance: Callable[[int], None], items: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    for batch in by_length(inputs, compute, items):
        with evaluating(network), compute.autocast(scoring=True):
            logits = network(network.batch(inputs.sequences(batch))).logits.cpu().numpy()
        yield from zip(batch.tolist(), logits, strict=True)
        advance(int(inputs.lengths[batch].sum()))
