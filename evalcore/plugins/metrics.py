"""Compute a user's metric on a run's predictions.

The score and its bootstrap are stored beside the predictions, so that showing a study never runs a user's code.
"""

import contextlib
import hashlib
import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.optional_metrics import logits_column, probabilities_of
from evalcore.data.resampling import draw_weights, groups_of, seed_of
from evalcore.data.task import SPLIT_NAMES, Task
from evalcore.errors import EvalcoreError
from evalcore.plugins.loading import describe_with_location, load_user_code
from evalcore.runs.code import CopiedCode
from evalcore.runs.files import METRIC_PREFIX, RESULT_FILE
from evalcore.runs.kept_states import STATES_TABLE, unpack_states
from evalcore.runs.result import RunResult
from evalcore.system.disk import atomic_file
from evalcore.system.paths import safe_join

_NAMES_OF_LABELS = ("labels", "label", "y_true", "gold", "references", "targets")
_NAMES_OF_PROBABILITIES = ("probabilities", "probs", "y_score", "y_prob", "y_proba")


def table_name(code: CopiedCode) -> str:
    """Name the metric's file. It has a column for each split, with the score and then each draw, or else an `error`.

    That of a measure has its `value` for each of the `tokens` and each `layer`.
    """
    return METRIC_PREFIX + hashlib.sha256(code.identity.encode()).hexdigest()[:20]


def _caller(function: Any) -> Callable[[np.ndarray, np.ndarray], float]:
    """Wrap a metric. If its first argument has a name like `y_true`, as in scikit-learn, the labels go first."""
    labels_first = next(iter(inspect.signature(function).parameters), "") in _NAMES_OF_LABELS

    def call(predictions: np.ndarray, labels: np.ndarray) -> float:
        return 100 * _as_number(function(labels, predictions) if labels_first else function(predictions, labels))

    return call


def _probabilities(predictions: pd.DataFrame, task: Task) -> np.ndarray:
    """Return [examples, classes] probabilities. Of two classes, only that of class 1, as scikit-learn takes it."""
    if logits_column(task) not in predictions:
        raise EvalcoreError("they have no probabilities.")
    found = probabilities_of(predictions, task)
    return found[:, 1] if kind_of(task).has_one_class and len(task.labels) == 2 else found


def try_metric(function: Any, data: Dataset, takes_probabilities: bool = False) -> None:
    """Call a metric on made-up predictions, of which half are right."""
    kind = kind_of(data.task)
    names = list(inspect.signature(function).parameters)[:2]
    if names == ["states"]:
        raise EvalcoreError("it takes states, and would get predictions. Give it `states: true`.")
    if not takes_probabilities:
        asking = set(names) & set(_NAMES_OF_PROBABILITIES)
        if asking:
            raise EvalcoreError(f"it takes {min(asking)}, and would get classes. Give it `probabilities: true`.")
    if takes_probabilities and not (kind.has_one_class or kind.has_classes):
        raise EvalcoreError(f"it takes probabilities, and a {data.task.kind} task has none.")
    labels = kind.as_array(data.read(data.task.main_split)[kind.gold_column])
    predictions = scorer_of(data.task).right_answers(labels)
    if not kind.answers_fit_one_row:
        predictions[::2] = np.random.RandomState(0).permutation(predictions)[::2]
    if takes_probabilities:
        logits = np.random.RandomState(0).normal(size=(len(labels), len(data.task.labels)))
        predictions = _probabilities(pd.DataFrame({logits_column(data.task): list(logits)}), data.task)
    _caller(function)(predictions, labels.copy())


def try_measure(function: Any) -> None:
    _measured(function, np.random.RandomState(0).normal(size=(64, 32)).astype(np.float32))


def _measured(function: Any, states: np.ndarray) -> float:
    return _as_number(function(states))


def _as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise EvalcoreError(f"it must return one number, and not {repr(value)[:60]}.") from None


def is_computed_for(code: CopiedCode, result: RunResult) -> bool:
    has_its_input = result.has_geometry and not result.has_outdated_geometry if code.takes_states else result.splits
    return code.trusted and bool(has_its_input)


def store_metric(
    code: CopiedCode, root: Path, task: Task, folder: Path, heartbeat: Callable[[], None] = lambda: None
) -> None:
    """Compute and store a metric. If the user's code fails, store the error instead, because the run itself is fine."""
    name = STATES_TABLE if code.takes_states else "predictions"
    stored = pd.read_parquet(folder / f"{name}.parquet", page_checksum_verification=True)
    result = RunResult.model_validate_json((folder / RESULT_FILE).read_bytes())
    try:
        function = load_user_code(code, root)
        if code.takes_states:
            values = [_measured(function, unpack_states(record)) for record in stored.to_dict("records")]
            table = stored[["tokens", "layer"]].assign(value=values)
        else:
            table = pd.DataFrame(_scores_and_draws(function, code, root, task, result, stored, heartbeat))
    except (Exception, SystemExit) as error:
        table = pd.DataFrame({"error": [describe_with_location(error)]})
    with atomic_file(folder / f"{table_name(code)}.parquet") as output:
        table.to_parquet(output, index=False, write_page_checksum=True)


def _scores_and_draws(
    function: Any,
    code: CopiedCode,
    root: Path,
    task: Task,
    result: RunResult,
    every: pd.DataFrame,
    heartbeat: Callable[[], None],
) -> dict[str, list[float]]:
    table = {}
    call = _caller(function)
    kind = kind_of(task)
    for name, scored in result.splits.items():
        split, _, part = name.partition(":")
        if split not in SPLIT_NAMES:  # An evaluation set shows its task's own metric.
            continue
        rows = every[every["split"] == split]
        rows = rows[rows["part"] == part] if part else rows
        predictions, labels = (kind.as_array(rows[column]) for column in ("prediction", kind.gold_column))
        predictions = _probabilities(rows, task) if code.takes_probabilities else predictions
        table[name] = [call(predictions.copy(), labels.copy())]
        if not math.isfinite(table[name][0]):
            raise EvalcoreError(f"it is {table[name][0]} on the {name} split.")
        groups = None
        if task.has_groups or kind.context_column:
            frozen = "train" if split == "holdout" else split
            file = safe_join(root, f"{result.provenance.fingerprint}/{frozen}.parquet")
            groups = groups_of(pd.read_parquet(file).loc[rows["row"]], task)
        for weights in draw_weights(len(rows), seed_of(scored.fingerprint), groups=groups):
            for counts in weights:
                heartbeat()
                drawn = np.repeat(np.arange(len(rows)), counts.astype(int))
                value = call(predictions[drawn], labels[drawn])
                table[name].append(value if math.isfinite(value) else 0.0)
    return table


def store_metrics(root: Path, wanted: list[tuple[CopiedCode, Task, Path]]) -> None:
    """Add metrics to the folders of finished runs. A damaged run is skipped, because it is reported elsewhere."""
    for code, task, folder in wanted:
        with contextlib.suppress(OSError, ValueError):
            store_metric(code, root, task, folder)
