"""The stage that makes a run's evaluations, for every type of run. A runner only says how its model predicts."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from evalcore.data.kind import NEVER
from evalcore.data.task import Task
from evalcore.runs.context import RunOutput
from evalcore.runs.rows import evaluation_rows
from evalcore.runs.spec import RunSpec


def with_evaluations(spec: RunSpec, output: RunOutput, keys: Iterable[str]) -> RunOutput:
    """Add the predictions of these evaluations to a runner's output."""
    rows = dict(output.rows)
    predictions = dict(output.predictions)
    cut_shares = {}
    for key in keys:
        assert output.predict is not None
        output.heartbeat("scoring")
        evaluation = spec.evaluation_sets[key]
        rows[key] = evaluation_rows(spec, key)
        predictions[key], cut_shares[key] = output.predict(rows[key], evaluation.max_length)
        if evaluation.data.task.merged_labels or evaluation.data.task.labels != spec.data.task.labels:
            predictions[key] = _with_merged_classes(predictions[key], spec.data.task, evaluation.data.task)
    if not cut_shares:
        return output

    # A person who reads result.json knows a set by its name, and not by its key.
    cut_by_name = {spec.evaluation_sets[key].name: share for key, share in cut_shares.items()}
    provenance = output.provenance
    recorded = {
        "rows": provenance.rows | {key: len(rows[key]) for key in cut_shares},
        "truncated": cut_by_name | provenance.truncated | cut_shares,
    }
    return replace(output, rows=rows, predictions=predictions, provenance=provenance.model_copy(update=recorded))


def _with_merged_classes(predictions: pd.DataFrame, task: Task, merged: Task) -> pd.DataFrame:
    """Translate the class that was predicted, as HANS's authors do. The probabilities of merged classes are added.

    A class that only the set has gets none.
    """
    places = np.array([merged.labels.index(merged.merged_labels.get(label, label)) for label in task.labels])
    logits = np.stack(predictions["logits"].tolist())
    added = np.stack(
        [logsumexp(np.where(places == place, logits, -np.inf), axis=1) for place in range(len(merged.labels))], axis=1
    )
    added = added.clip(min=NEVER).astype(logits.dtype)
    return predictions.assign(prediction=places[predictions["prediction"]], logits=list(added))
