"""Try a user's code on the CPU before the launch. Call this in a subprocess."""

import contextlib
import copy
import io
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import transformers

from evalcore.data.sampling import sample_rows
from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.loading import has_custom_code, load_config
from evalcore.runs.files import WEIGHTS_FOLDER
from evalcore.runs.spec import RunSpec
from evalcore.training.batches import EpochSampler
from evalcore.training.checks.precision import MAX_LOADED_PARAMETERS, check_in_least_memory
from evalcore.training.devices import prepare_device
from evalcore.training.evaluation import predict
from evalcore.training.keeping import weights_saver
from evalcore.training.loop import train
from evalcore.training.methods import around_scoring, build_methods, prepare_work
from evalcore.training.step import STOCK

_LARGE_MODELS_BATCH = 4


def try_in_an_empty_folder(spec: RunSpec, source: RunSpec | None) -> bool:
    """A real run does not start in the launch's folder either, so a relative path in the code must fail here too."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if source:
            try_run_with_stand_in(spec, source)
        else:
            try_run(spec)
    return True


def try_run_with_stand_in(spec: RunSpec, source: RunSpec) -> None:
    """Try a run whose method names another run. That has not trained yet, so its untrained model stands in."""
    with tempfile.TemporaryDirectory() as folder:
        build_network(source.with_settings(quantize=None)).save(Path(folder, WEIGHTS_FOLDER))
        try_run(spec.model_copy(update={"source_folder": Path(folder)}))


def try_run(spec: RunSpec) -> None:
    """Try a run's methods. A large model is not loaded for the built-in ones, and not quantized for a user's."""
    if inspect_checkpoint(spec.model).parameters <= MAX_LOADED_PARAMETERS:
        check_in_least_memory(spec, partial(_try_steps, spec))
    elif spec.methods:
        unquantized = spec.with_settings(quantize=None)
        check_in_least_memory(unquantized, partial(_try_steps, unquantized))
    else:
        _try_edits_without_weights(spec)


def _try_edits_without_weights(spec: RunSpec) -> None:
    config = copy.deepcopy(load_config(spec.model))
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config, trust_remote_code=has_custom_code(spec.model))
        for method in build_methods(spec).values():
            method.edit(model)


def _try_steps(spec: RunSpec, frozen_precision: str) -> None:
    """Train two steps, then repeat the second after a resume. Then call everything else that uses a hook."""
    size = spec.training.batch_size if spec.small else min(spec.training.batch_size, _LARGE_MODELS_BATCH)
    settings = spec.training.model_copy(update={"batch_size": size, "gradient_accumulation": 1, "epochs": 1})
    rows = sample_rows(spec.data.read("train"), 2 * size)
    compute = replace(prepare_device("cpu"), gradient_checkpointing=settings.gradient_checkpointing)
    saved = io.BytesIO()
    second_losses = []
    for resumes in (False, True):
        network = build_network(spec, precision=frozen_precision, may_map_files=True)
        inputs = network.encode(rows, settings)
        work = replace(prepare_work(spec, network, inputs, compute), settings=settings)
        state = torch.load(io.BytesIO(saved.getvalue()), weights_only=True) if resumes else {}
        for step in train(work, STOCK, EpochSampler(min(len(inputs), 2 * size), settings, spec.seed), state):
            for name, loss in zip(step.names, step.losses, strict=True):
                if not loss.isfinite():
                    raise EvalcoreError(f"{'the loss' if name == 'loss' else f'the term of {name}'} is {loss}.")
            if step.number == 1:
                torch.save(step.state(), saved)
            else:
                second_losses.append(step.losses.clone())
    if second_losses and not torch.allclose(second_losses[0], second_losses[1], rtol=1e-4, atol=1e-7):
        raise EvalcoreError(
            "after a stop and a resume, its second step gives another loss. Keep its state in attributes of the "
            "method, and not in a class, a module or a closure. If it has a `state_dict`, put all of it there."
        )
    with around_scoring(work):
        predict(network, network.encode(rows[:2], settings), rows[:2], compute)
    if settings.keep_weights:
        with tempfile.TemporaryDirectory() as folder:
            weights_saver(spec, network, work)(Path(folder))
