"""Cards that are full, busy or broken, with real schedulers and workers."""

import subprocess
import sys

import pandas as pd
import pytest

import evalcore
from evalcore.executors.local import gpu_status
from evalcore.scheduler.progress import study_state
from evalcore.store import files, studies
from evalcore.store.cache import known_machine
from tests.gpu.support import home_made_model
from tests.scheduler.test_running import finished, study
from tests.support import processes, small_dataset, until

CLI, GIB = [sys.executable, "-m", "evalcore"], 2**30
BUSY = {"error": "CUDA error: CUDA-capable device(s) is/are busy or unavailable"}


@pytest.fixture
def model(tmp_path, workspace, monkeypatch):
    workspace.cache.unlink()  # each test has a machine of its own
    monkeypatch.delenv("EVALCORE_WORKERS")
    return home_made_model(small_dataset(tmp_path), tmp_path / "model")


def troubles(workspace):
    return {gpu.device: gpu.problem for gpu in gpu_status.read(workspace) if gpu.problem}


@pytest.mark.slow
def test_a_full_gpu_fails_no_run_and_the_other_takes_them_all(simulate, workspace, model):
    simulate({"others": 16 * GIB}, {})
    evalcore.launch(study(recipes=[model], seeds=range(10)))
    assert until(lambda: troubles(workspace)) == {"sim:0": "Other programs hold nearly all of its memory."}
    assert finished(workspace).counts == {"done": 10}
    assert {(run.device, run.result.micro_batch) for run in studies.members(workspace, "s")} == {("sim:1", None)}


@pytest.mark.slow
def test_runs_wait_for_the_only_gpu_while_it_is_full_busy_or_broken(simulate, workspace, model, monkeypatch):
    monkeypatch.setenv("EVALCORE_IDLE_SECONDS", "0.1")
    simulate(BUSY)
    evalcore.launch(study(recipes=[model], seeds=[1, 2], training={"epochs": 1, "batch_size": 256}))
    until(lambda: "exclusive mode" in troubles(workspace).get("sim:0", ""))
    printed = subprocess.run([*CLI, "status"], capture_output=True, text=True, check=True).stderr
    assert "Sim (sim:0) is set aside. It is busy" in printed
    simulate({"error": "CUDA error: uncorrectable ECC error encountered"})
    until(lambda: "ECC error" in troubles(workspace).get("sim:0", ""))
    simulate({"others": 16 * GIB - 12 * 2**20})  # the self-check fits, and the run does not
    until(lambda: "Other programs hold 97%" in troubles(workspace).get("sim:0", ""))
    assert study_state(workspace, "s").counts.keys() <= {"queued", "running"}
    assert len(processes(workspace, "scheduler")) == 1
    simulate({})
    assert finished(workspace).counts == {"done": 2}
    assert [run.result.micro_batch for run in studies.members(workspace, "s")] == [None, None]
    until(lambda: not processes(workspace))
    assert not workspace.gpu_status_file.exists()


@pytest.mark.slow
def test_runs_that_other_programs_crowd_out_go_on_with_checkpointing(simulate, workspace, model, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALCORE_RETRY_SECONDS", "0.2")
    rows = pd.DataFrame({"text": [f"{n} " + "a " * 600 for n in range(40)], "label": [0, 1] * 20})
    rows.to_csv(tmp_path / "long.csv", index=False)
    simulate({"others": 16 * GIB - 120 * 2**20})
    training = {"epochs": 1, "max_length": 512, "batch_size": 32}
    evalcore.launch(study(data={"long": tmp_path / "long.csv"}, tasks=["long"], recipes=[model], training=training))
    assert finished(workspace).counts == {"done": 1}
    result = studies.members(workspace, "s")[0].result
    assert (result.provenance.checkpointed_after_oom, result.micro_batch) == (True, None)
    assert "gpu full" in workspace.log("scheduler").read_text()


@pytest.mark.slow
def test_after_a_sticky_error_the_worker_is_replaced_and_the_run_says_that_it_fell_back(
    simulate, workspace, model, monkeypatch
):
    monkeypatch.setenv("EVALCORE_SAVE_SECONDS", "0.001")
    error = "CUDA error: an illegal memory access was encountered\nCompile with TORCH_USE_CUDA_DSA"
    simulate({"faulty": {"replay": {"after": 12, "error": error, "sticky": True}}})
    evalcore.launch(study(recipes=[model], training={"epochs": 1}))
    (first,) = until(lambda: processes(workspace, "worker"))
    assert finished(workspace).counts == {"done": 1}
    assert not first.is_running()
    (member,) = studies.members(workspace, "s")
    assert "Resuming after step 8" in files.log_tail(workspace, member.run)
    assert member.result.provenance.path == "stock"
    assert "fell back from a faster path to stock" in subprocess.check_output([*CLI, "table", "s"], text=True)


@pytest.mark.slow
def test_runs_come_to_share_a_gpu(simulate, workspace, model):
    evalcore.launch(study(recipes=[model], seeds=[1, 2, 3], training={"epochs": 1000}))
    if known_machine(workspace).runs_per_device < 2:
        pytest.skip("This machine has one core.")
    until(lambda: sum(run.phase == "training" for run in study_state(workspace, "s").with_status("running")) == 2)
    assert [gpu.runs for gpu in gpu_status.read(workspace)] == [2]


@pytest.mark.slow
def test_the_doctor_trains_in_each_precision_and_path_with_no_network(simulate, workspace, model, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    simulate({"name": "Tesla T4", "capability": [7, 5], "faulty": {"capture": {"error": "It has no graphs."}}})
    done = subprocess.run([*CLI, "doctor", "--train"], capture_output=True, text=True)
    lines = [line.split(maxsplit=2) for line in done.stdout.splitlines() if "(sim:0)" in line]
    assert [(level, text.partition(": ")[0].removeprefix("T4 (sim:0), ")) for level, _, text in lines] == [
        *(
            ("warning" if path == "graphed" else "ok", f"{precision}, {path}")
            for precision in ("fp16", "fp32")
            for path in ("stock", "packed", "graphed")
        ),
        ("ok", "fp16, packed"),
    ], done.stdout
    assert ("It has no graphs" in lines[2][2], "resumed to identical files" in lines[-1][2]) == (True, True)
    assert (done.returncode, "Runs go to 1 × T4, fp16" in done.stdout) == (0, True)


@pytest.mark.slow
def test_the_doctor_fails_a_gpu_that_is_slightly_wrong(simulate, workspace, model):
    simulate({"scale": 1.05})
    done = subprocess.run([*CLI, "doctor", "--train"], capture_output=True, text=True)
    assert (done.returncode, "Do not train on it" in done.stdout) == (1, True), done.stdout
