"""How long a run takes, from its arithmetic. The queue corrects this by how long recent runs took."""

import math

from evalcore.jobs.probing import Machine
from evalcore.spec.checkpoint import ModelFacts
from evalcore.spec.run import RunSpec

_CHARACTERS_PER_TOKEN = 4.5
_SNAPSHOT_ROWS = 200


def run_seconds(spec: RunSpec, facts: ModelFacts, machine: Machine) -> float:
    settings, data = spec.training, spec.data
    length = data.mean_characters / _CHARACTERS_PER_TOKEN + 3
    length = length if data.task.kind == "span" else min(length, settings.max_length or length)
    trained = settings.epochs * min(data.rows["train"] * (1 - settings.holdout), settings.max_train_rows or math.inf)
    scored = sum(min(rows, settings.max_eval_rows or rows) for split, rows in data.rows.items() if split != "train")
    # In forward passes: a backward pass costs two.
    passes = trained * (1.1 if settings.freeze_encoder else 3) + (0 if settings.geometry_only else scored)
    passes += _SNAPSHOT_ROWS * (4 if settings.trains else 1)
    if settings.istar:
        reference = settings.istar.reference_points / (1 if settings.istar.layer else facts.layers) / length
        passes += 0.3 * trained + settings.epochs * min(reference, data.rows["train"])
    steps = trained / settings.batch_size
    if machine.devices[0] == "cpu":
        # Narrow layers reach less of the matrix-multiply rate, and each step walks over every weight several times.
        efficiency = 0.75 * facts.width / (facts.width + 400)
        step_seconds = 0 if settings.freeze_encoder else facts.parameters * 3e-9
    else:
        efficiency, step_seconds = 0.25, 0.002 * facts.layers
    arithmetic = 2 * facts.parameters_per_token * length * passes
    return 1 + arithmetic / (machine.flops * efficiency) + steps * step_seconds
