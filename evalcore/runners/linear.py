"""A linear model on TF-IDF features. It uses the same rows as a fine-tuning, and `models/tfidf.py` has the model."""

import math
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evalcore.config.checkpoint import TFIDF
from evalcore.config.run import Cost, Progress, Provenance, RunContext, RunOutput, RunResult, RunSpec
from evalcore.config.run_rows import select_rows
from evalcore.config.run_type import RunType
from evalcore.config.training import LINEAR_SETTINGS, Training
from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import with_labels
from evalcore.data.task import Task
from evalcore.runners.scoring import common_provenance, predict_test_sets

if TYPE_CHECKING:
    from evalcore.models.head import TaskHead

_CHARACTERS_PER_SECOND = 100_000


class Linear(RunType):
    tag = "linear"
    uses_transformer = False
    makes_a_model = True
    settings = LINEAR_SETTINGS
    description = "a linear model"
    task_requirement = "a task with classes, several labels or a score"
    mark = ("untrained", "a linear model on TF-IDF, which no seed changes")

    def matches(self, model: str, training: Training) -> bool:
        return model == TFIDF

    def suits(self, task: Task) -> bool:
        return kind_of(task).has_linear_model

    def estimate_seconds(self, spec: RunSpec) -> float:
        rows = min(spec.data.rows["train"], spec.training.max_train_rows or math.inf)
        return 1 + spec.trainings * rows * spec.data.mean_characters / _CHARACTERS_PER_SECOND

    def methods_sentence(self, recipes: str, result: RunResult) -> str:
        return (
            f"For {recipes}, scikit-learn {result.provenance.versions['scikit-learn']} fits a logistic regression "
            "(C = 10), or for scores a ridge regression, to TF-IDF weights of word 1- and 2-grams and character 2- to "
            "5-grams."
        )

    def run(self, spec: RunSpec, context: RunContext) -> RunOutput:
        from evalcore.models.head import head_of
        from evalcore.models.tfidf import LinearModel, fit_vectorizers, tfidf_features
        from evalcore.training.cost import describe_cpu, time_predictions
        from evalcore.training.devices import prepare_device

        started, settings, task = time.perf_counter(), spec.training, spec.data.task
        compute, head, rows = prepare_device("cpu", small=True), head_of(task), select_rows(spec)
        context.report(Progress("fitting", 0))

        fitting_started, vectorizers = time.perf_counter(), fit_vectorizers(rows["train"])
        features = tfidf_features(vectorizers, rows["train"])
        model = LinearModel(vectorizers, *fit_head(head, features, rows["train"], settings))
        training_seconds = time.perf_counter() - fitting_started

        predict = partial(predict_linear, model.logits, head)
        threshold, predictions = predict_splits(predict, head, rows, settings)
        cost = Cost(
            **time_predictions(predict, rows[task.main_split]),
            parameters=model.weights.size + model.biases.size,
            size=len(model.vocabularies) + sum(array.nbytes for array in model.arrays.values()),
            training_seconds=training_seconds,
            device=describe_cpu(1),
        )
        provenance = Provenance(**compute.provenance(), **common_provenance(spec, rows), **threshold)
        provenance.versions["scikit-learn"] = version("scikit-learn")
        return RunOutput(
            rows,
            predictions,
            provenance,
            tables={"curve": pd.DataFrame()} | predict_test_sets(spec, predict),
            details={"cost": cost, "seconds": time.perf_counter() - started},
            save_weights=model.save if settings.keep_weights else None,
            heartbeat=lambda phase: context.report(Progress(phase, 1)),
            predict=lambda frame, max_length: (predict(frame), 0.0),
        )


def fit_head(head: "TaskHead", features: Any, rows: pd.DataFrame, settings: Training) -> tuple[np.ndarray, np.ndarray]:
    """Return the [features, outputs] weights and the [outputs] biases for these training rows."""
    kind = kind_of(head.task)
    labels = kind.as_array(rows["label"])
    class_weights = kind.class_weights(settings.class_weights, labels) if settings.class_weights else None
    return head.fit_linear(features, labels, class_weights)


def predict_linear(
    logits_of: Callable[[pd.DataFrame], np.ndarray], head: "TaskHead", rows: pd.DataFrame
) -> pd.DataFrame:
    return with_labels(head.predictions(logits_of(rows)), rows)


def predict_splits(
    predict: Callable[[pd.DataFrame], pd.DataFrame], head: "TaskHead", rows: dict[str, pd.DataFrame], settings: Training
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Pick the threshold if asked. Return what the run records about it, and the predictions by split."""
    picks = settings.pick_threshold
    threshold = head.pick_threshold(predict(rows["holdout"]), settings.wanted_precision) if picks else {}
    return threshold, {split: predict(frame) for split, frame in rows.items() if split != "train"}
