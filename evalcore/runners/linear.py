"""A linear model on TF-IDF features. It uses the same rows as a fine-tuning, and `models/tfidf.py` has the model."""

import platform
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from evalcore.config.run_details import LinearDetails
from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import with_labels
from evalcore.models.head import TaskHead, head_of
from evalcore.models.tfidf import LinearModel, fit_features, fit_one_vs_rest
from evalcore.runs.context import Progress, RunContext, RunOutput
from evalcore.runs.result import Provenance
from evalcore.runs.rows import select_rows
from evalcore.runs.scoring import common_provenance, predict_test_sets
from evalcore.runs.spec import RunSpec
from evalcore.system.code_version import library_versions
from evalcore.training.cost import describe_cpu, measure_cost


def run_linear(spec: RunSpec, context: RunContext) -> RunOutput:
    started = time.perf_counter()
    settings = spec.training
    task = spec.data.task
    head = head_of(task)
    rows = select_rows(spec)
    context.report(Progress("fitting", 0))

    fitting_started = time.perf_counter()
    vectorizers, features = fit_features(rows["train"], spec.data.read("train") if task.folds else None)
    model = LinearModel(vectorizers, *fit_head(head, features, rows["train"], settings, spec.is_one_vs_rest))
    training_seconds = time.perf_counter() - fitting_started

    predict = partial(predict_linear, model.logits, head)
    threshold, predictions = predict_splits(predict, head, rows, settings)
    cost = measure_cost(
        spec,
        context,
        predict,
        rows[task.main_split],
        parameters=model.weights.size + model.biases.size,
        size=len(model.vocabularies) + sum(array.nbytes for array in model.arrays.values()),
        training_seconds=training_seconds,
        device=describe_cpu(1),
    )
    provenance = Provenance(
        versions=library_versions() | {"scikit-learn": version("scikit-learn")},
        device="cpu",
        hardware=platform.machine(),
        threads=1,
        precision="fp32",
        **common_provenance(spec, rows),
        **threshold,
    )
    return RunOutput(
        rows,
        predictions,
        provenance,
        LinearDetails(is_one_vs_rest=spec.is_one_vs_rest),
        cost,
        seconds=time.perf_counter() - started,
        tables={"curve": pd.DataFrame()} | predict_test_sets(spec, predict),
        save_weights=model.save if settings.keep_weights else None,
        heartbeat=lambda phase: context.report(Progress(phase, 1)),
        predict=lambda frame, max_length: (predict(frame), 0.0),
    )


@threadpool_limits.wrap(1)  # More threads would change the order of sums, and are slower on these sizes.
def fit_head(
    head: TaskHead, features: Any, rows: pd.DataFrame, settings: Training, is_one_vs_rest: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the [features, outputs] weights and the [outputs] biases for these training rows."""
    kind = kind_of(head.task)
    labels = kind.as_array(rows["label"])
    class_weights = kind.class_weights(settings.class_weights, labels) if settings.class_weights else None
    if is_one_vs_rest:
        row_weights = None if class_weights is None else class_weights[labels]
        return fit_one_vs_rest(features, labels, len(head.task.labels), row_weights)
    return head.fit_linear(features, labels, class_weights)


def predict_linear(logits_of: Callable[[pd.DataFrame], np.ndarray], head: TaskHead, rows: pd.DataFrame) -> pd.DataFrame:
    return with_labels(head.predictions(logits_of(rows)), rows)


def predict_splits(
    predict: Callable[[pd.DataFrame], pd.DataFrame], head: TaskHead, rows: dict[str, pd.DataFrame], settings: Training
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Pick the threshold if asked. Return what the run records about it, and the predictions by split."""
    picks = settings.pick_threshold
    threshold = head.pick_threshold(predict(rows["holdout"]), settings.wanted_precision) if picks else {}
    return threshold, {split: predict(frame) for split, frame in rows.items() if split != "train"}
