"""A quicker path is used only where it passes, is equal and is quicker, and a run outlives its failure."""

import pandas as pd
import pytest
import torch

from evalcore.data.dataset import store_dataset
from evalcore.models import device_trials
from evalcore.models.lstm import LstmConfig, LstmModel
from evalcore.models.packed import varlen
from evalcore.system import device_cache
from evalcore.system.device_errors import BrokenGpuError, StickyError, is_broken_gpu, is_device_fault
from evalcore.training import saving
from evalcore.training.acceleration import graphs, timing
from evalcore.training.checks import self_check
from evalcore.training.devices import prepare_device
from evalcore.training.step import ExecutionPath
from tests.gpu.support import NO_DROPOUT, home_made_model, logits, same_files
from tests.simulated import kernels
from tests.simulated.tensor import cuda_error
from tests.support import make_spec, run, small_dataset

FLASH = "aten._flash_attention_forward.default"
GRAPHED = ExecutionPath("packed", graphed=True)


@pytest.fixture
def spec(tmp_path):
    data = small_dataset(tmp_path)
    return make_spec(data, home_made_model(data, tmp_path / "model"), epochs=2)


def clock(monkeypatch, **seconds):
    """The trial steps are taken, and these stand in for their times."""
    timed, real = [], timing._seconds_per_step

    def seconds_per_step(work, path):
        real(work, path)
        timed.append(str(path))
        return seconds["graphed" if path.graphed else path.layout]

    monkeypatch.setenv("EVALCORE_PATH", "auto")
    monkeypatch.setattr(timing, "_seconds_per_step", seconds_per_step)
    return timed


@pytest.mark.parametrize(("winner", "name"), [("stock", "stock"), ("packed", "packed"), ("graphed", "packed+graphed")])
def test_the_fastest_path_is_chosen_once_and_its_trial_does_not_change_the_run(
    simulate, spec, tmp_path, monkeypatch, winner, name
):
    timed = clock(monkeypatch, **{"stock": 2, "packed": 2, "graphed": 2} | {winner: 1})
    assert run(spec, tmp_path / "first", device="sim:0").provenance.path == name
    assert timed == ["stock", "packed", "packed+graphed"]
    simulate.start_anew()
    timed = clock(monkeypatch, **{"stock": 1, "packed": 1, "graphed": 1} | {winner: 2})
    assert run(spec, tmp_path / "again", device="sim:0").provenance.path == name
    assert timed == []
    assert same_files(tmp_path / "first", tmp_path / "again")


def test_the_path_is_chosen_again_for_another_gpu(simulate, spec, tmp_path, monkeypatch):
    timed = clock(monkeypatch, stock=1, packed=2, graphed=2)
    run(spec, tmp_path / "one", device="sim:0")
    simulate({"name": "Another"})
    run(spec, tmp_path / "two", device="sim:0")
    assert timed.count("stock") == 2


def test_stock_can_be_forced_and_then_nothing_else_runs(simulate, spec, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALCORE_PATH", "stock")
    never = {"error": "CUDA error: an illegal memory access was encountered", "sticky": True}
    simulate({"faulty": dict.fromkeys([FLASH, "aten._efficient_attention_forward.default", "capture"], never)})
    provenance = run(spec, tmp_path / "run", device="sim:0").provenance
    assert (provenance.path, provenance.fallback) == ("stock", "")


def test_graphs_are_left_out_where_a_step_takes_much_of_the_gpu(simulate, spec, tmp_path, monkeypatch):
    timed = clock(monkeypatch, stock=3, packed=2, graphed=1)
    simulate({"memory": 2**30})
    assert run(spec, tmp_path / "run", device="sim:0").provenance.path == "packed"
    assert timed == ["stock", "packed"]


def test_a_model_that_waits_for_the_device_is_not_graphed_and_the_process_lives_on(simulate, tmp_path):
    data = small_dataset(tmp_path)
    spec = make_spec(data, home_made_model(data, tmp_path / "model", "mpnet"))
    provenance = run(spec, tmp_path / "run", device="sim:0").provenance
    assert provenance.path == "stock"
    assert "called a synchronizing CUDA operation" in provenance.fallback


@pytest.mark.parametrize("fault", ["its backward pass drops other weights", "it ignores dropout", "it is missing"])
def test_a_faulty_attention_kernel_falls_back_to_the_next(simulate, monkeypatch, fault):
    forward, backward = (
        torch.ops.aten._flash_attention_forward.default,
        torch.ops.aten._flash_attention_backward.default,
    )
    if fault == "it is missing":
        simulate({"faulty": {FLASH: {"error": "FlashAttention only supports Ampere GPUs or newer."}}})
    elif fault == "it ignores dropout":
        monkeypatch.setitem(kernels.KERNELS, forward, lambda *a, **k: kernels.flash_forward(*a[:7], 0.0, *a[8:], **k))
    else:
        monkeypatch.setitem(kernels.KERNELS, backward, lambda *a, **k: kernels.flash_backward(*a[:12], 7, a[13], **k))
    assert varlen.checked_kernel(torch.device("sim:0"), torch.bfloat16, 64, False, 0.1) is varlen.efficient


@pytest.mark.parametrize("operator", [FLASH, "aten._efficient_attention_forward.default", "capture"])
def test_running_out_of_memory_fails_no_trial(simulate, spec, tmp_path, operator):
    simulate({"faulty": {operator: {"error": "CUDA out of memory."}}})
    with pytest.raises(RuntimeError, match="out of memory"):
        run(spec, tmp_path / "run", device="sim:0")
    simulate({})
    provenance = run(spec, tmp_path / "run", device="sim:0").provenance
    assert (provenance.path, provenance.attention) == ("packed+graphed", "flash")


def test_a_path_that_crashes_in_its_trial_is_not_tried_again(simulate, spec, tmp_path):
    crash = {"faulty": {"capture": {"error": "CUDA error: an illegal memory access was encountered", "sticky": True}}}
    simulate(crash)
    with pytest.raises(StickyError):
        run(spec, tmp_path / "run", device="sim:0")
    simulate.start_anew()
    simulate(crash)
    provenance = run(spec, tmp_path / "run", device="sim:0").provenance
    assert (provenance.path, "It has crashed on this GPU" in provenance.fallback) == ("packed", True)


@pytest.mark.parametrize(("seconds_apart", "is_left_out"), [(60, True), (1, False)], ids=["crashes", "one cancel"])
def test_a_trial_in_which_two_processes_died_is_left_out(simulate, monkeypatch, seconds_apart, is_left_out):
    now, on_disk = [1000.0], {}
    monkeypatch.setattr(device_trials.time, "time", lambda: now[0])

    def dies():
        on_disk.update({path: path.read_bytes() for path in device_cache.cache_folder().rglob("*.json")})

    for _ in range(2):
        device_trials.run_trial("It", torch.device("sim:0"), dies)
        for path, content in on_disk.items():  # as a process that was killed leaves them
            path.write_bytes(content)
        now[0] += seconds_apart
    assert bool(device_trials.run_trial("It", torch.device("sim:0"), lambda: None)) == is_left_out


def test_the_self_check_refuses_a_gpu_that_computes_nonsense(simulate):
    simulate({"scale": 3})
    with pytest.raises(BrokenGpuError):
        self_check.check_device(prepare_device("sim:0"))


@pytest.mark.parametrize("stale", ["rates", "input_ids"])
def test_the_self_check_refuses_a_graph_that_keeps_its_first_inputs(simulate, monkeypatch, stale):
    first, real = {}, graphs.to_buffer

    def keeping_the_first(batches, device):
        batches[0].arrays[stale] = first.setdefault(batches[0].shape, batches[0].arrays[stale])
        return real(batches, device)

    monkeypatch.setattr(graphs, "to_buffer", keeping_the_first)
    assert "failed the self-check" in self_check.path_failure(prepare_device("sim:0"), GRAPHED)


@pytest.mark.parametrize("sticky", [False, True])
def test_a_path_that_fails_in_mid_run_falls_back_to_stock(simulate, tmp_path, monkeypatch, sticky):
    data, seen = small_dataset(tmp_path), []
    spec = make_spec(data, home_made_model(data, tmp_path / "model", **NO_DROPOUT), epochs=3, precision="fp32")
    run(spec, tmp_path / "whole", device="sim:0")
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)
    simulate({"faulty": {"replay": {"after": 6, "error": "CUDA error: misaligned address", "sticky": sticky}}})
    if sticky:
        with pytest.raises(StickyError):
            run(spec, tmp_path / "run", seen.append, "sim:0", tmp_path / "state.pt")
        simulate({})  # a new process
    provenance = run(spec, tmp_path / "run", seen.append, "sim:0", tmp_path / "state.pt").provenance
    assert (provenance.path, "misaligned address" in provenance.fallback) == ("stock", True)
    trained = [progress.fraction for progress in seen if progress.phase == "training"]
    assert trained == sorted(trained)  # no step is taken twice
    assert logits(tmp_path / "run") == pytest.approx(logits(tmp_path / "whole"), abs=1e-4)


def test_a_failed_capture_is_no_broken_gpu_whatever_the_driver_logged(simulate, spec, tmp_path):
    simulate({"faulty": {"capture": {"error": "CUDA error: operation failed due to a previous error during capture"}}})
    provenance = run(spec, tmp_path / "run", device="sim:0").provenance
    assert (provenance.path, "during capture" in provenance.fallback) == ("packed", True)


@pytest.mark.parametrize(
    ("text", "is_broken"),
    [
        ("CUDA driver initialization failed, you might not have a CUDA gpu.", True),
        ("Found no NVIDIA driver on your system.", True),
        ("The NVIDIA driver on your system is too old (found version 11040).", True),
        ("CUDA error: uncorrectable ECC error encountered", True),
        ("CUDA error: misaligned address", False),
        ("CUDA driver error: invalid argument", False),
        ("cuDNN error: CUDNN_STATUS_NOT_SUPPORTED\nThe CUDA driver logged these messages: out of memory", False),
    ],
)
def test_only_a_gpu_that_cannot_work_counts_as_broken(text, is_broken):
    assert is_broken_gpu(cuda_error(text)) == is_device_fault(cuda_error(text)) == is_broken


def test_a_t4_keeps_its_graphs_when_one_row_is_longer_than_a_whole_batch(simulate, tmp_path):
    simulate({"name": "Tesla T4", "capability": [7, 5]})
    rows = pd.DataFrame({"text": ["a " * 120, *(f"b {index}" for index in range(31))], "label": [0, 1] * 16})
    data = store_dataset(small_dataset(tmp_path).task, {"train": rows, "validation": rows}, "test", tmp_path)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"))
    provenance = run(spec, tmp_path / "run", device="sim:0").provenance
    assert (provenance.path, provenance.attention, provenance.fallback) == ("packed+graphed", "efficient", "")


def test_an_lstm_under_bf16_does_not_compute_in_fp16(device):
    """Without a loss scaler, fp16 would flush its small gradients to zero."""
    model = LstmModel(LstmConfig(vocab_size=10, hidden_size=8)).to(device)
    seen = []
    model.layers[0].register_forward_hook(lambda module, args, output: seen.append(output[0].dtype))
    with torch.autocast(torch.device(device).type, torch.bfloat16):
        model(torch.zeros(1, 3, dtype=torch.long, device=device))
    assert seen == [torch.float32]
