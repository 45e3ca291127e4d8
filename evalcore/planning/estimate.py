"""Estimate a run's time from its arithmetic. The queue corrects this by how long recent runs took."""

import math

from evalcore.config.model_facts import ModelFacts
from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.runs.machine import Machine
from evalcore.runs.snapshot_schedule import DURING, is_measured_during
from evalcore.runs.spec import RunSpec

_CHARACTERS_PER_TOKEN = 4.5
_SNAPSHOT_ROWS = 500


def run_seconds(spec: RunSpec, facts: ModelFacts, machine: Machine) -> float:
    settings = spec.training
    data = spec.data
    length = data.mean_characters / _CHARACTERS_PER_TOKEN + 3
    length = length if kind_of(data.task).has_windows else min(length, settings.max_length or length)
    folds = data.task.folds
    classes = len(data.task.labels) if kind_of(data.task).draws_by_class else 1
    rows = data.rows["train"] * (1 - settings.holdout) * (1 - 1 / folds if folds else 1)
    rows = min(rows, settings.max_train_rows or (settings.shots or math.inf) * classes)
    trained = 0 if spec.trained_as else settings.epochs * rows * spec.trainings
    sizes = [
        count
        for source in (data, *(one.data for one in spec.evaluation_sets.values()))
        for count in _scored_rows(source)
    ]
    scored = sum(min(count, settings.max_eval_rows or count) for count in sizes) + (rows if settings.probe else 0)
    if settings.prompt:
        row_length = length + 20
        length = min(row_length * (1 + (settings.shots or 0) * classes), settings.max_length or math.inf)
        # The examples are run once. After that, a row costs only its own share of the prompt.
        scored = 1 + scored * min(row_length / length, 1)
    scored += sum(spec.test_sets.rows.values()) if spec.test_sets else 0
    # Count in forward passes. A backward pass costs two.
    passes = trained * (1.1 if settings.freeze_encoder else 3)
    passes += trained * sum(info.extra_passes for info in spec.method_infos.values())
    weights = facts.parameters_per_token + facts.vocabulary * facts.width * (
        spec.uses_language_model and not settings.prompt
    )
    # The last snapshot is part of the scoring, and a short training has none on the way.
    sample = min(_SNAPSHOT_ROWS, data.rows.get(data.task.main_split, 0), settings.max_eval_rows or _SNAPSHOT_ROWS)
    measures_during = not settings.freeze_encoder and is_measured_during("all", sample, trained)
    snapshots = sample * (1 + len(DURING) * measures_during) if settings.measures_geometry else 0
    # Scoring is in fp32 unless bf16 is asked for, and geometry always is.
    work = [
        (passes, settings.precision),
        (scored if spec.run_type.has_scores else 0, "fp32" if settings.precision == "auto" else settings.precision),
        (snapshots, "fp32"),
    ]
    per_pass = 2 * weights * length * facts.sequences_per_example(data.task)
    seconds = sum(arithmetic_seconds(per_pass * count, facts.width, precision, machine) for count, precision in work)
    on_cpu = machine.devices[0] == "cpu"
    seconds *= machine.threads if on_cpu and spec.small else 1
    # On a CPU, each step goes over every weight several times. On a GPU, each step waits for Python.
    step_seconds = facts.parameters * 2e-9 * (not settings.freeze_encoder) if on_cpu else 0.002 * facts.layers
    return 2 + seconds + trained / settings.batch_size * step_seconds


def _scored_rows(data: Dataset) -> list[int]:
    return [count for split, count in data.rows.items() if split != "train"]


def arithmetic_seconds(operations: float, width: int, precision: str, machine: Machine) -> float:
    if machine.devices[0] != "cpu":
        return operations / (0.25 * machine.flops[precision])
    # The work outside matrix products grows linearly with the width, and gains nothing from half precision.
    return operations * (0.9 / machine.flops[precision] + 130 / width / machine.flops["fp32"])
