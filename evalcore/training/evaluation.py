"""Per-example predictions."""

from collections.abc import Callable, Iterator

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
) -> pd.DataFrame:
    """A row per example, in order: `row`, `label`, `prediction`, and what else its kind keeps."""
    items = _logits(network, inputs, compute, advance)
    if isinstance(inputs, Windows):
        answers = Answers(inputs, rows)
        for index, item_logits in items:
            answers.add(index, item_logits)
        frame = answers.frame(network.task.unanswerable)
    else:
        by_index = dict(items)
        logits = np.stack([by_index[index] for index in range(len(inputs))])
        is_score = network.task.kind == "regression"
        frame = pd.DataFrame(
            {"prediction": logits[:, 0]} if is_score else {"prediction": logits.argmax(axis=1), "logits": list(logits)}
        )
    return frame.assign(
        row=rows.index.to_numpy(), **{name: rows[name].to_numpy() for name in ("label", "part") if name in rows}
    )


def _logits(
    network: TaskNetwork, inputs: Inputs, compute: Compute, advance: Callable[[int], None]
) -> Iterator[tuple[int, np.ndarray]]:
    for batch in by_length(inputs, compute):
        with evaluating(network), compute.autocast(scoring=True):
            logits = network(network.batch(inputs.sequences(batch))).logits.cpu().numpy()
        if not np.isfinite(logits[:, 0]).all() or np.isnan(logits).any():
            raise EvalcoreError("The model's outputs are not finite. Try a lower learning rate, or precision fp32.")
        yield from zip(batch.tolist(), logits, strict=True)
        advance(int(inputs.lengths[batch].sum()))
