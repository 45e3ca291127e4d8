"""Real schedulers and workers on a GPU."""

import json

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

import evalcore
from evalcore.scheduler.progress import study_state
from evalcore.store import files, queue, studies
from tests.gpu.support import home_made_model
from tests.scheduler.test_running import finished, is_training, study
from tests.simulated import gpus
from tests.support import processes, read, run, small_dataset, until

pytestmark = pytest.mark.slow


@pytest.fixture
def model(tmp_path):
    return home_made_model(small_dataset(tmp_path), tmp_path / "model", num_attention_heads=8)


def test_a_killed_worker_resumes_to_the_logits_of_a_direct_run(workspace, monkeypatch, tmp_path, model, device):
    monkeypatch.setenv("EVALCORE_SAVE_SECONDS", "0.2")
    evalcore.launch(study(recipes=[model], training={"epochs": 12}))
    run_id = study_state(workspace, "s").runs[0].run
    until(lambda: workspace.state_file(run_id).exists())
    (worker,) = processes(workspace, "worker")
    worker.kill()
    assert finished(workspace).counts == {"done": 1}
    assert "Resuming after step" in files.log_tail(workspace, run_id)
    run(queue.spec_of(workspace, run_id), tmp_path / "direct", device=device)
    folders = tmp_path / "direct", workspace.run_folder(run_id, False)
    assert np.array_equal(*(np.stack(read(folder)["logits"]) for folder in folders))
    assert json.loads((folders[1] / "result.json").read_text())["provenance"]["device"] == torch.device(device).type


def test_cancel_ends_the_process_that_holds_the_device(workspace, model, device):
    evalcore.launch(study(recipes=[model], training={"epochs": 1000}))
    until(lambda: is_training(workspace))
    (worker,) = processes(workspace, "worker")
    studies.cancel(workspace, "s")
    until(lambda: not psutil.pid_exists(worker.pid))
    assert finished(workspace).counts == {"cancelled": 1}


def test_a_run_that_fills_the_gpu_goes_on_in_less_memory(workspace, monkeypatch, tmp_path, model, device):
    if device == "sim:0":
        size = 32
        gpus.write(tmp_path / "gpus.json", {"memory": 120 * 2**20})
        monkeypatch.setenv(gpus.VARIABLE, str(tmp_path / "gpus.json"))
        monkeypatch.setattr("evalcore.planning.memory.CONTEXT_BYTES", 0)  # No real GPU is this small.
    else:
        size, share = 512, 600 * 2**20 / torch.cuda.get_device_properties(device).total_memory
        monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", f"per_process_memory_fraction:{share:.5f}")
    rows = pd.DataFrame(
        {"text": [f"{n} " + "a " * 600 for n in range(size * 5 // 4)], "label": [0, 1] * (size * 5 // 8)}
    )
    rows.to_csv(tmp_path / "long.csv", index=False)
    training = {"epochs": 1, "max_length": 512, "batch_size": size}
    evalcore.run(study(data={"long": tmp_path / "long.csv"}, tasks=["long"], recipes=[model], training=training))
    (member,) = studies.members(workspace, "s")
    assert "CUDA out of memory" in files.log_tail(workspace, member.run)
    assert member.result.provenance.checkpointed_after_oom
    assert read(workspace.run_folder(member.run, False), "curve")["step"].tolist() == [1]
