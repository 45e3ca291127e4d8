"""What a step asks of the host."""

import numpy as np
import pytest
import torch

from evalcore.models.packed import varlen
from evalcore.pretraining.training.run import pretrain
from evalcore.training import curve
from evalcore.training.devices import DeviceSetup, prepare_device
from evalcore.training.hooks import Epoch
from evalcore.training.step import STOCK, ExecutionPath, Stepper
from tests.gpu.support import FAMILIES, counting_waits, home_made_model
from tests.simulated import backend
from tests.support import make_spec, run, small_dataset, small_pretraining, workload

PACKED, GRAPHED = ExecutionPath("packed"), ExecutionPath("packed", graphed=True)
STEPS = np.split(np.arange(32), 4)


def warm_stepper(spec, device, path, precision=None):
    compute = prepare_device(device)
    compute = DeviceSetup(compute.device, precision) if precision else compute
    work = workload(spec, compute=compute)
    for method in work.methods.values():
        method.start_epoch(Epoch(0, work.network, work.inputs, compute, 1))
    stepper = Stepper(work, path).__enter__()
    for items in STEPS:
        stepper(items, 1)
    return stepper


@pytest.mark.parametrize("path", [PACKED, GRAPHED], ids=str)
@pytest.mark.parametrize(
    ("family", "task", "precision", "settings"),
    [
        *((family, "sample_entailment", None, {}) for family in FAMILIES),
        ("bert", "sample_similarity", "fp16", {"istar": {"weight": 1}, "cosreg": {"weight": 1}}),
        ("bert", "squad_v2", "fp32", {"batch_size": 4, "gradient_accumulation": 2}),
        ("bert", "race", None, {"lora": {"dropout": 0.1}, "label_smoothing": 0.1}),
        ("bert", "sample_reviews", None, {"class_weights": "balanced"}),
        ("gpt2", "sample_similarity", None, {"aux_lm": {}}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_step_never_waits_for_the_device(tmp_path, device, path, family, task, precision, settings):
    data = small_dataset(tmp_path, task)
    spec = make_spec(data, home_made_model(data, tmp_path / "model", family), **settings)
    stepper = warm_stepper(spec, device, path, precision)
    with counting_waits(device) as waits:
        found = [stepper(items, 0.5) for items in STEPS]
        assert waits() == 0
        assert torch.stack(found).isfinite().all()
        assert waits() == 1  # so the counting works
    stepper.__exit__()


@pytest.mark.parametrize("job", ["fine-tuning", "pre-training"])
def test_a_job_waits_in_few_of_its_steps(tmp_path, monkeypatch, device, job):
    """Only to read losses, at an epoch's end, and to measure."""
    monkeypatch.setattr(curve, "READ_SECONDS", 1000)
    monkeypatch.setenv("EVALCORE_PATH", "packed")
    seen = {}
    with counting_waits(device) as waits:

        def report(progress):
            if progress.phase == "training":
                seen.setdefault(progress.fraction, waits())

        if job == "fine-tuning":
            data = small_dataset(tmp_path, train=120)
            run(
                make_spec(data, home_made_model(data, tmp_path / "model"), batch_size=2),
                tmp_path / "run",
                report,
                device,
            )
        else:
            pretrain(
                small_pretraining(tmp_path, clean=False, steps=60, checkpoints=1), tmp_path / "run", report, device
            )
    counts = list(seen.values())[-60:]
    steps_that_wait = [step for step in range(2, 61) if counts[step - 1] > counts[step - 2]]
    assert steps_that_wait == ([20, 40, 60] if job == "fine-tuning" else list(range(6, 61, 6)))


@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_a_step_takes_one_copy_and_fewer_launches_than_stock(simulate, tmp_path, precision):
    data, launches = small_dataset(tmp_path, "sample_entailment"), {}
    spec = make_spec(data, home_made_model(data, tmp_path / "model", num_hidden_layers=6))
    for path in (STOCK, PACKED, GRAPHED):
        stepper = warm_stepper(spec, "sim:0", path, precision)
        with backend.counting() as counts:
            stepper(STEPS[0], 1)
        assert counts.copies == 1
        assert not [name for name in counts.operations if "index_add" in name or "index_put" in name]  # they sort
        launches[path] = counts.operations.total()
    assert launches[GRAPHED] == 3
    assert launches[PACKED] < launches[STOCK]


def test_a_run_needs_few_graphs(simulate, tmp_path):
    data = small_dataset(tmp_path, "sample_entailment", train=480)
    stepper = warm_stepper(make_spec(data, home_made_model(data, tmp_path / "model"), batch_size=32), "sim:0", GRAPHED)
    for items in np.split(np.random.RandomState(0).permutation(480), 15):
        stepper(items, 1)
    assert 1 <= len(stepper._graphs._graphs) <= 3


@pytest.mark.parametrize(("causal", "is_grouped"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize(("precision", "drop"), [("auto", 0.1), ("fp32", 0.0)], ids=["training", "scoring"])
def test_both_defaults_have_a_variable_length_kernel(device, precision, drop, causal, is_grouped):
    compute = prepare_device(device, precision)
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}[compute.precision]
    expected = varlen.flash if compute.precision == "bf16" else varlen.efficient
    assert varlen.checked_kernel(compute.device, dtype, 64, causal, drop, is_grouped) in (expected, varlen.flash)
