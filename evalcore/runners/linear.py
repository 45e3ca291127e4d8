"""A linear model on TF-IDF features. It uses the same rows as a fine-tuning, and `models/tfidf.py` has the model."""

import math
import time
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

import pandas as pd

from evalcore.config.checkpoint import TFIDF
from evalcore.config.run import Cost, Progress, Provenance, RunContext, RunOutput, RunResult, RunSpec
from evalcore.config.run_type import RunType
from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.runners.scoring import common_provenance, predict_test_sets, select_rows

if TYPE_CHECKING:
    from evalcore.models.head import TaskHead
    from evalcore.models.tfidf import LinearModel

_CHARACTERS_PER_SECOND = 100_000


class Linear(RunType):
    result_flags = {"trained": False, "linear": True}
    uses_transformer = False
    settings = (
        "max_train_rows",
        "max_eval_rows",
        "holdout",
        "class_weights",
        "pick_threshold",
        "predict_test",
        "keep_weights",
    )
    description = "a linear model"
    task_requirement = "a task with classes, several labels or a score"
    mark = ("untrained", "a linear model on TF-IDF, which no seed changes")

    def matches(self, model: str, training: Training) -> bool:
        return model == TFIDF

    def suits(self, task: Task) -> bool:
        return kind_of(task).has_linear_model

    def estimate_seconds(self, spec: RunSpec) -> float:
        rows = min(spec.data.rows["train"], spec.training.max_train_rows or math.inf)
        return 1 + rows * spec.data.mean_characters / _CHARACTERS_PER_SECOND

    def methods_sentence(self, recipes: str, result: RunResult) -> str:
        return (
            f"For {recipes}, scikit-learn {result.provenance.versions['scikit-learn']} fits a logistic regression "
            "(C = 10), or for scores a ridge regression, to TF-IDF weights of word 1- and 2-grams and character 2- to "
            "5-grams."
        )

    def run(self, spec: RunSpec, context: RunContext) -> RunOutput:
        from evalcore.models.head import head_of
        from evalcore.models.tfidf import LinearModel, fit_vectorizers, tfidf_features
        from evalcore.training.cost import TIMED_ROWS, describe_cpu
        from evalcore.training.devices import prepare_device

        started, settings, kind = time.perf_counter(), spec.training, kind_of(spec.data.task)
        compute, head, rows = prepare_device("cpu", small=True), head_of(kind.task), select_rows(spec)
        context.report(Progress("fitting", 0))

        fitting_started, labels = time.perf_counter(), kind.as_array(rows["train"]["label"])
        class_weights = kind.class_weights(settings.class_weights, labels) if settings.class_weights else None
        vectorizers = fit_vectorizers(rows["train"])
        model = LinearModel(
            vectorizers, *head.fit_linear(tfidf_features(vectorizers, rows["train"]), labels, class_weights)
        )
        training_seconds = time.perf_counter() - fitting_started

        predict = partial(predict_linear, model, head)
        threshold = head.pick_threshold(predict(rows["holdout"])) if settings.pick_threshold else {}
        predictions = {split: predict(frame) for split, frame in rows.items() if split != "train"}

        timed_rows, timing_started = rows[kind.task.main_split][:TIMED_ROWS], time.perf_counter()
        predict(timed_rows)
        cost = Cost(
            examples_per_second=len(timed_rows) / (time.perf_counter() - timing_started),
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
        )


def predict_linear(model: "LinearModel", head: "TaskHead", rows: pd.DataFrame) -> pd.DataFrame:
    return head.predictions(model.logits(rows)).assign(row=rows.index.to_numpy(), label=rows["label"].to_numpy())
