"""Predict a user's file with a trained model. Call this in a subprocess."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from safetensors.numpy import load_file

from evalcore import registry
from evalcore.config.training import Training
from evalcore.data.kind import kind_named, kind_of
from evalcore.data.kind_display import display_of
from evalcore.data.sources import empty_dataset
from evalcore.data.task import Task
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.unlabelled import read_unlabelled
from evalcore.errors import EvalcoreError, Message, unused_name
from evalcore.models.build import build_network
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.head import TaskHead, head_of
from evalcore.models.loading import load_config, load_tokenizer
from evalcore.models.task_network import TaskNetwork
from evalcore.models.tfidf import VOCABULARY_FILE, LinearModel
from evalcore.notes import Note
from evalcore.runners.linear import predict_linear
from evalcore.runners.probe import PROBE_FILE, predict_with_probe
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.context import Predict
from evalcore.runs.input_format import INPUT_FORMAT_FILE, InputFormat
from evalcore.runs.spec import RunSpec
from evalcore.training.acceleration.paths import choose_path
from evalcore.training.devices import DeviceSetup, prepare_device
from evalcore.training.discovery import worker_devices
from evalcore.training.evaluation import predict, predict_new_rows
from evalcore.training.frozen_states import FrozenStates
from evalcore.training.step import Workload

_ROWS_AT_ONCE = 10_000
_LONGEST_ROWS_TO_PACK = 50
"""Checking a faster path costs five of the longest rows, which is then a tenth of the work."""


def _input_format_from_config(model: Checkpoint) -> InputFormat:
    """Infer the input format of a model that evalcore did not export."""
    facts = inspect_checkpoint(model)
    config = load_config(model)
    problem = config.problem_type if config.problem_type != "single_label_classification" else None
    problem = "regression" if config.num_labels == 1 else problem
    kinds = [name for name in registry.KINDS if kind_named(name).auto_class == facts.head]
    kind = next((name for name in kinds if kind_named(name).problem_type == problem), next(iter(kinds), None))
    if kind is None:
        raise EvalcoreError("it has no trained head to predict with. `evalcore export-model` writes one that has.")
    task = Task(name="file", title="the file", kind=kind, metrics=(), labels=facts.head_labels)
    length = min(load_tokenizer(model).model_max_length, facts.max_length, 8192)
    return InputFormat(
        task=task, max_length=length, threshold=getattr(config, "threshold", None), prefix=facts.prefix or None
    )


def load_predictor(
    model: Checkpoint,
    usage: InputFormat,
    device: str,
    precision: str = "fp32",
    heartbeat: Callable[[], None] = lambda: None,
    may_pack: bool = False,
) -> tuple[TaskHead, Predict]:
    """Load a saved model. Return its head, and a function from rows to their predictions."""
    if model.local and Path(model.source, VOCABULARY_FILE).is_file():
        head = head_of(usage.task)
        head.threshold = usage.threshold or head.threshold
        linear = LinearModel.load(Path(model.source))
        return head, lambda rows, max_length: (predict_linear(linear.logits, head, rows), 0.0)
    settings = Training(
        epochs=0, max_length=usage.max_length, stride=usage.stride, probe=usage.probe, prefix=usage.prefix
    )
    data = empty_dataset(usage.task, Path())
    compute = prepare_device(device, precision)
    spec = RunSpec(model=model, data=data, training=settings, seed=0, keeps_special_tokens=usage.keeps_special_tokens)
    network = build_network(spec, compute.device)
    network.head.threshold = usage.threshold or network.head.threshold
    network.register_forward_hook(lambda *_: heartbeat())
    if usage.is_threshold_in_bias:  # Take it out again, so that the confidence is the model's own probability.
        offsets = torch.tensor(usage.threshold_logits(), dtype=torch.float32, device=compute.device)
        network.register_forward_hook(lambda _module, _args, output: replace(output, logits=output.logits - offsets))
    if usage.probe:
        saved = load_file(Path(model.source, PROBE_FILE))
        states = FrozenStates(network, spec, compute)
        return network.head, partial(predict_with_probe, states, network.head, saved["weights"], saved["biases"])
    if may_pack:
        return network.head, partial(_predict_on_fastest_path, network, spec, compute)
    return network.head, partial(predict_new_rows, network, settings, compute)


def _predict_on_fastest_path(
    network: TaskNetwork, spec: RunSpec, compute: DeviceSetup, rows: pd.DataFrame, max_length: int | None
) -> tuple[pd.DataFrame, float]:
    settings = spec.training.model_copy(update={"max_length": max_length or spec.training.max_length})
    inputs = network.encode(rows, settings)
    longest = min(int(inputs.lengths.max()), settings.max_length or sys.maxsize)
    may_pack = network.may_pack and inputs.lengths.sum() > _LONGEST_ROWS_TO_PACK * longest
    as_checked = settings.model_copy(update={"max_length": longest})
    work = Workload(spec.model.identity, network, inputs, as_checked, compute, may_pack=may_pack)
    network.layout = choose_path(work).path.layout
    return predict(network, inputs, rows, compute), inputs.truncated


def predict_file(model: Checkpoint, source: DatasetConfig) -> tuple[pd.DataFrame, list[Note]]:
    """Return the file's columns with a prediction and a confidence for each row, and notes for the user."""
    file = Path(model.source, INPUT_FORMAT_FILE)
    try:
        usage = (
            InputFormat.model_validate_json(file.read_bytes())
            if model.local and file.is_file()
            else _input_format_from_config(model)
        )
    except EvalcoreError as error:
        raise EvalcoreError(Message("Cannot use the model '{}': {}", model.source, error)) from error
    kind = kind_of(usage.task)
    table, rows, notes = read_unlabelled(source, kind, usage.is_pair, usage.columns)
    head, predict_rows = load_predictor(model, usage, worker_devices()[0], may_pack=True)
    parts = (rows[first : first + _ROWS_AT_ONCE].reset_index(drop=True) for first in range(0, len(rows), _ROWS_AT_ONCE))
    predictions = pd.concat((predict_rows(part, None)[0] for part in parts), ignore_index=True)
    frame = pd.DataFrame(table)
    if "words" in rows:  # The tags are for these, which need not be what stood between the spaces.
        frame[unused_name("tagged_words", frame, "_")] = rows["text"]
    frame[unused_name("prediction", frame, "_")] = display_of(usage.task).written_answers(predictions["prediction"])
    confidence = head.confidence(predictions)
    frame[unused_name("confidence", frame, "_")] = None if confidence is None else confidence.tolist()
    return frame, notes
