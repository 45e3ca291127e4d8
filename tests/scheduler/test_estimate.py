import pytest
from torch.utils.flop_counter import FlopCounterMode

from evalcore.models.facts import inspect_checkpoint
from evalcore.planning.estimate import run_seconds
from evalcore.runs.machine import Machine
from tests.support import make_spec, run, small_dataset


@pytest.mark.parametrize("settings", [{"epochs": 2}, {"epochs": 4, "freeze_encoder": True}, {"epochs": 4}])
def test_the_estimate_counts_the_arithmetic_that_torch_counts_in_a_real_run(tmp_path, monkeypatch, settings):
    monkeypatch.setenv("EVALCORE_PATH", "stock")
    data = small_dataset(tmp_path, train=96, validation=16)
    specs = [make_spec(data, batch_size=1, max_train_rows=rows, **settings) for rows in (4, 12)]
    for index, spec in enumerate(specs):  # A worker's first run also checks the model, and measures and times it.
        run(spec, tmp_path / f"warm {index}")
    counted = []
    for index, spec in enumerate(specs):
        with FlopCounterMode(display=False) as counter:
            run(spec, tmp_path / str(index))
        counted.append(counter.get_total_flops())

    # At this rate, a second of the estimate is one operation.
    machine = Machine(["cuda:0"], dict.fromkeys(["auto", "fp32"], 4))
    fewer, more = (run_seconds(spec, inspect_checkpoint(spec.model), machine) for spec in specs)
    assert more - fewer == pytest.approx(counted[1] - counted[0], rel=0.25)


def test_the_estimate_counts_a_prompts_examples_once(tmp_path, shrunken):
    data = small_dataset(tmp_path, train=96, validation=200)
    specs = [make_spec(data, model=shrunken("llama"), prompt="{text} It was", shots=shots) for shots in (1, 8)]
    machine = Machine(["cuda:0"], dict.fromkeys(["auto", "fp32"], 4))
    few, many = (run_seconds(spec, inspect_checkpoint(spec.model), machine) for spec in specs)
    assert few < many < 1.1 * few


def test_the_estimate_counts_a_prompts_geometry_only_if_it_is_asked_for(tmp_path, shrunken):
    data = small_dataset(tmp_path, train=96, validation=200)
    prompts = [{"template": "{text} It was", "geometry": geometry} for geometry in (False, True)]
    specs = [make_spec(data, model=shrunken("llama"), prompt=prompt) for prompt in prompts]
    machine = Machine(["cuda:0"], dict.fromkeys(["auto", "fp32"], 4))
    without, measured = (run_seconds(spec, inspect_checkpoint(spec.model), machine) for spec in specs)
    # Every scored row is run a second time.
    assert measured == pytest.approx(2 * without, rel=0.01)
