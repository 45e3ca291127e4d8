"""What each family does on a GPU with little memory: half precision, frozen weights and gradient checkpointing."""

import os
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import torch

from evalcore.models.build import build_network
from evalcore.models.loading import load_config
from evalcore.training.devices import prepare_device
from tests.simulated import backend, gpus
from tests.simulated.tensor import State
from tests.support import run, workload
from tests.training.test_methods import first_gradients

TRIALS = ("fine-tuning in fp16", "LoRA in bf16")
CAPABILITIES = {"bf16": [8, 0], "fp16": [7, 5]}


def check_checkpointing(spec):
    if load_config(spec.model).model_type == "reformer":
        return  # It seeds its dropout from the system, so no two of its steps are the same.
    expected, found = (
        first_gradients(workload(spec, build_network(spec), replace(prepare_device("cpu"), gradient_checkpointing=on)))
        for on in (False, True)
    )
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-6)


@contextmanager
def simulated_gpu(precision, folder):
    backend.install()
    gpus.write(folder / "gpus.json", {"capability": CAPABILITIES[precision]})
    with mock.patch.dict(os.environ, {gpus.VARIABLE: str(folder / "gpus.json"), "EVALCORE_PATH": "stock"}):
        State.reset()
        yield "sim:0"
    State.reset()


def trials_that_take_fp32(spec, folder):
    """Check a family's checkpointing. Then train it in half precision, and return the trials that fell back."""
    check_checkpointing(spec)
    with_lora = spec.with_settings(lora={"rank": 2, "alpha": 8, "dropout": 0, "targets": None})
    failures = []
    for name, precision, tried in zip(TRIALS, ("fp16", "bf16"), (spec, with_lora), strict=True):
        with simulated_gpu(precision, folder) as device:
            provenance = run(tried, folder / precision, device=device).provenance
        assert provenance.precision == ("fp32" if provenance.precision_fallback else precision)
        if provenance.precision_fallback:
            failures.append(name)
    return failures
