"""Gradient checkpointing and micro-batches leave the experiment as it is."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from evalcore.config.model_facts import ModelFacts
from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network
from evalcore.planning.memory import check_memory
from evalcore.results.loading import Results
from evalcore.runs.machine import GpuInfo, Machine
from evalcore.runs.out_of_memory import memory_saving
from evalcore.store import queue, studies
from evalcore.store.database import connect
from evalcore.training.devices import prepare_device
from tests import inline
from tests.families.tiny import save_tiny
from tests.support import made_up_job, make_spec, read, run, small_dataset, workload
from tests.training.test_methods import first_gradients


def saved_bytes_and_gradients(spec, layout, **compute):
    """Count what the forward pass keeps for the backward pass, apart from the weights."""
    work = workload(spec, build_network(spec), replace(prepare_device("cpu"), **compute))
    weights = {parameter.data_ptr() for parameter in work.network.parameters()}
    sizes = []

    def pack(tensor):
        sizes.append(0 if tensor.data_ptr() in weights else tensor.nbytes)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        gradients = first_gradients(work, layout)
    return sum(sizes), gradients


@pytest.mark.parametrize("layout", ["stock", "grouped", "packed", "trimmed"])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bert", {"istar": {"weight": 1}}),
        ("albert", {}),
        ("gpt2", {}),
        ("llama", {"lora": {"dropout": 0.1}, "quantize": "4bit"}),
    ],
)
def test_checkpointing_gives_the_same_gradients_under_dropout_and_keeps_less(
    shrunken, tmp_path, family, settings, layout
):
    spec = make_spec(small_dataset(tmp_path), shrunken(family), dropout=0.2, **settings)
    plain_bytes, expected = saved_bytes_and_gradients(spec, layout)
    kept_bytes, found = saved_bytes_and_gradients(spec, layout, gradient_checkpointing=True)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-6)
    assert kept_bytes < plain_bytes / 2


def test_the_setting_is_not_in_a_runs_id(shrunken, tmp_path):
    spec = make_spec(small_dataset(tmp_path), shrunken("bert"))
    assert spec.with_settings(gradient_checkpointing=True).id == spec.id


@pytest.mark.parametrize("oom_count", [1, 3])
def test_i_star_keeps_its_loss_however_often_it_runs_out_of_memory(shrunken, tmp_path, oom_count):
    spec = make_spec(small_dataset(tmp_path), shrunken("bert"), istar={"weight": 3}, learning_rate=3e-3)
    run(spec, tmp_path / "whole")
    result = run(spec, tmp_path / "frugal", oom_count=oom_count)
    assert (result.micro_batch, result.provenance.checkpointed_after_oom) == (None, True)
    np.testing.assert_allclose(read(tmp_path / "frugal", "curve"), read(tmp_path / "whole", "curve"), rtol=1e-4)


def test_micro_batches_keep_the_padding_of_a_model_that_sees_it(tmp_path):
    data = small_dataset(tmp_path)
    save_tiny("fnet", "classification", data.task.labels, tmp_path / "model")
    spec = make_spec(data, tmp_path / "model", dropout=0, max_length=48)
    _, expected = saved_bytes_and_gradients(spec, "stock")
    _, found = saved_bytes_and_gradients(spec, "stock", halvings=2)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("training", "tries", "cause"),
    [
        ({}, [(False, 0), *((True, count) for count in range(6))], "even with the smallest micro-batches"),
        ({"gradient_checkpointing": True, "aux_lm": {}}, [(True, count) for count in range(6)], "smallest micro"),
        ({"epochs": 0}, [(False, count) for count in range(6)], "even with the smallest micro-batches"),
        ({"istar": {"weight": 1}}, [(False, 0), (True, 0)], "would change the loss of I-STAR"),
    ],
)
def test_checkpointing_comes_first_and_a_batch_that_cannot_be_split_stops_the_run(workspace, training, tries, cause):
    studies.save(workspace, {"name": "a"}, {}, [], [made_up_job("x", training={"batch_size": 24} | training)])
    savings = []
    while job := queue.claim_next(workspace, lambda job: "cpu"):
        savings.append(memory_saving(job.spec, job.oom_count))
        queue.requeue_after_oom(workspace, "x", "CUDA out of memory.")
    assert [(saving.gradient_checkpointing, saving.halvings) for saving in savings] == tries
    assert queue.state_of(workspace, "x").status == "failed"
    assert cause in queue.state_of(workspace, "x").error


def test_a_stored_run_whose_method_took_micro_batches_is_outdated(shrunken, workspace):
    recipes = [{"name": "plain"}, {"name": "I-STAR", "istar": {"weight": 1}}]
    training = {"epochs": 1, "max_train_rows": 8, "max_eval_rows": 2}
    recipes = [recipe | {"model": str(shrunken("bert"))} for recipe in recipes]
    inline.run(workspace, tasks=["sample_reviews"], seeds=[1], recipes=recipes, training=training)
    with connect(workspace, write=True) as connection:
        connection.execute("UPDATE runs SET result = json_set(result, '$.details.micro_batch', 4)")
    assert [run.recipe for run in Results.load(workspace, ["s"]).runs if run.outdated] == ["I-STAR"]


LLAMA_8B = ModelFacts(
    family="llama",
    causal=True,
    kinds=("classification",),
    head=None,
    head_labels=(),
    max_length=8192,
    layers=32,
    width=4096,
    vocabulary=128_256,
    parameters=7_504_924_672,
    parameters_per_token=6_979_584_000,
)


def launch_says(gigabytes, cluster="", **training):
    gpus = {} if cluster else {"cuda:0": GpuInfo("card", "", "bf16", gigabytes * 2**30)}
    spec = made_up_job("x", training={"max_length": 128} | training).spec
    return str(check_memory("big", spec, LLAMA_8B, Machine(["cuda"], {}, gpus=gpus, cluster=cluster)) or "")


def test_the_launch_says_when_a_run_cannot_fit_and_what_would():
    with pytest.raises(
        EvalcoreError, match=r"needs at least 11\d\.\d GB, and the card has 80\.0 GB\. With lora it would"
    ):
        launch_says(80)
    with pytest.raises(EvalcoreError, match=r"With lora and quantize: 4bit it would need about 5\.\d GB"):
        launch_says(12, lora={})
    with pytest.raises(EvalcoreError, match="With precision: bf16 it would need about 15"):
        launch_says(24, prompt="{text}")
    with pytest.raises(EvalcoreError, match="Take a smaller model or a larger GPU"):
        launch_says(4, lora={}, quantize="4bit")
    assert "goes on with gradient checkpointing" in launch_says(24, lora={})
    assert "may not fit even with gradient checkpointing" in launch_says(16, lora={}, istar={"weight": 1})
    assert launch_says(24, lora={}, gradient_checkpointing=True) == launch_says(80, lora={}) == ""
    assert "needs a GPU with at least 11" in launch_says(0, cluster="slurm:{}")
