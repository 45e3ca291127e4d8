"""A trained model's predictions for a user's file. Runs as its own process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore import registry
from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.head import TaskHead, head_of
from evalcore.models.loading import load_config, load_tokenizer
from evalcore.models.tfidf import VOCABULARY_FILE, LinearModel
from evalcore.processes import answer
from evalcore.spec.checkpoint import Checkpoint
from evalcore.spec.run import RunSpec
from evalcore.spec.training import Training
from evalcore.spec.usage import USAGE_FILE, Usage
from evalcore.tasks.kind import kind_named, kind_of
from evalcore.tasks.own.unlabelled import read_unlabelled
from evalcore.tasks.sources import without_rows
from evalcore.tasks.task import Task
from evalcore.training.devices import prepare
from evalcore.training.discovery import worker_devices
from evalcore.training.evaluation import predict
from evalcore.training.linear import predict_linear

_ROWS_AT_ONCE = 10_000


def _usage_by_config(model: Checkpoint) -> Usage:
    """For a model that evalcore has not exported."""
    facts, config = inspect_checkpoint(model), load_config(model)
    problem = config.problem_type if config.problem_type != "single_label_classification" else None
    problem = "regression" if config.num_labels == 1 else problem
    kinds = [name for name in registry.KINDS if kind_named(name).auto_class == facts.head]
    kind = next((name for name in kinds if kind_named(name).problem_type == problem), next(iter(kinds), None))
    if kind is None:
        raise EvalcoreError("it has no trained head to predict with. `evalcore export-model` writes one that has.")
    task = Task(name="file", title="the file", kind=kind, metrics=(), labels=facts.head_labels)
    length = min(load_tokenizer(model).model_max_length, facts.max_length, 8192)
    return Usage(task=task, max_length=length, threshold=getattr(config, "threshold", None))


def _predictor(model: Checkpoint, usage: Usage) -> tuple[TaskHead, Callable[[pd.DataFrame], pd.DataFrame]]:
    if model.local and Path(model.source, VOCABULARY_FILE).is_file():
        linear, head = LinearModel.load(Path(model.source)), head_of(usage.task)
        return head, lambda rows: predict_linear(linear, head, rows)
    settings = Training(epochs=0, max_length=usage.max_length, stride=usage.stride)
    data, compute = without_rows(usage.task, Path()), prepare(worker_devices()[0], "fp32")
    spec = RunSpec(model=model, data=data, training=settings, seed=0, keeps_special_tokens=usage.keeps_special_tokens)
    network = build_network(spec, compute.device)
    return network.head, lambda rows: predict(network, network.encode(rows, settings), rows, compute)


def predict_file(question: dict[str, Any]) -> dict[str, Any]:
    model = Checkpoint(**question["model"])
    file = Path(model.source, USAGE_FILE)
    try:
        usage = (
            Usage.model_validate_json(file.read_bytes()) if model.local and file.is_file() else _usage_by_config(model)
        )
    except EvalcoreError as error:
        raise EvalcoreError(f"Cannot use the model '{model.source}': {error}") from error
    kind = kind_of(usage.task)
    table, rows, notes = read_unlabelled(question["file"], kind, usage.is_pair, usage.columns)
    head, predict_rows = _predictor(model, usage)
    if usage.threshold:
        head.threshold = usage.threshold
    parts = (rows[first : first + _ROWS_AT_ONCE].reset_index(drop=True) for first in range(0, len(rows), _ROWS_AT_ONCE))
    said = pd.concat(map(predict_rows, parts), ignore_index=True)
    confidence = head.confidence(said)
    return {
        "columns": table,
        "prediction": kind.written_answers(said["prediction"]),
        "confidence": None if confidence is None else confidence.tolist(),
        "notes": notes,
    }


if __name__ == "__main__":
    answer(predict_file)
