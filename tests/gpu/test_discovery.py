"""Which devices a launch finds, and what it says of those that torch cannot use."""

import re
from types import SimpleNamespace

import pytest
import torch

from evalcore.errors import EvalcoreError
from evalcore.system import limits, nvidia
from evalcore.system.disk import write_text
from evalcore.training import discovery
from evalcore.training.checks.probe import measure_machine

A100, V100 = {"name": "NVIDIA A100-SXM4-80GB"}, {"name": "Tesla V100-PCIE-32GB", "capability": [7, 0]}


def machine():
    return measure_machine()


@pytest.fixture(autouse=True)
def _every_device(monkeypatch):
    monkeypatch.delenv("EVALCORE_WORKERS")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_the_launch_names_the_gpus_and_the_precision_also_if_they_are_full(simulate):
    simulate(A100 | {"others": 2**40}, A100)
    found = machine()
    assert (found.describe(), found.describe(["fp32"]), found.warning) == ("2 × A100, bf16", "2 × A100, fp32", "")
    simulate(A100, {"name": "Tesla T4", "capability": [7, 5]})
    assert machine().describe() == "1 × A100 and 1 × T4, bf16 and fp16"


def test_a_gpu_without_kernels_is_left_out_and_named(simulate):
    simulate(V100, A100)
    found = machine()
    assert found.devices == ["sim:1"]
    assert "has no kernels for this machine's V100, so it is left out" in found.warning
    assert found.warning.endswith("+cu126 --index-url https://download.pytorch.org/whl/cu126")
    simulate(V100)
    with pytest.raises(EvalcoreError, match=r"EVALCORE_DEVICE is sim, and torch finds no such GPU\. .* no kernels"):
        machine()


@pytest.mark.parametrize(
    ("built_for", "gpu", "cause", "remedy"),
    [
        (None, A100, "built without CUDA", "Install a torch that fits: .* torch==2.13.0\\+cu130 "),
        (None, V100, "built without CUDA", "Install a torch that fits: .* torch==2.13.0\\+cu126 "),
        ("13.0", A100 | {"driver": "535.104.05"}, "535.104.05, is too old", "Install a torch .*\\+cu126 "),
        ("13.0", A100 | {"driver": "470.82"}, "too old", "Update the driver to 525 or later, and install .*cu126 "),
        ("13.0", {"driver": "570.1", "capability": [12, 0]}, "too old", "Update the driver to 580 .*cu130 "),
        ("13.0", A100, "cannot start CUDA", "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_gpu_that_torch_does_not_see_is_named_with_its_remedy(simulate, monkeypatch, built_for, gpu, cause, remedy):
    simulate(gpu)
    monkeypatch.setenv("EVALCORE_DEVICE", "auto")
    monkeypatch.setattr(torch.version, "cuda", built_for)
    monkeypatch.setattr(torch, "__version__", "2.13.0+some")
    warning = discovery.unused_gpu_warning()
    assert re.search(f"{cause}.*{remedy}", warning), warning
    assert ("runs go to the CPU" in warning, discovery.worker_devices()[0]) == (True, "cpu")
    for name, value in (("CUDA_VISIBLE_DEVICES", ""), ("EVALCORE_DEVICE", "cpu")):
        with monkeypatch.context() as chosen:
            chosen.setenv(name, value)
            assert discovery.unused_gpu_warning() == ""


@pytest.mark.parametrize(("mps", "device"), [(True, "mps"), (False, "cpu")])
def test_without_a_gpu_runs_go_to_mps_or_the_cpu(monkeypatch, mps, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert set(discovery.worker_devices()) == {"cpu"}  # EVALCORE_DEVICE, as every test has it
    monkeypatch.delenv("EVALCORE_DEVICE")
    assert set(discovery.worker_devices()) == {device}


@pytest.mark.parametrize("variable", ["EVALCORE_WORKERS", "EVALCORE_DEVICE", "EVALCORE_PATH"])
def test_a_wrong_setting_is_named_at_the_launch(monkeypatch, variable):
    monkeypatch.setenv(variable, "many")
    with pytest.raises(EvalcoreError, match=f"{variable} must be .*, not 'many'"):
        machine()


@pytest.mark.parametrize(
    ("name", "short"),
    [("NVIDIA H100 80GB HBM3", "H100"), ("NVIDIA GeForce RTX 4090", "RTX 4090"), ("NVIDIA RTX A6000", "RTX A6000")],
)
def test_a_gpu_is_shown_by_its_usual_name(name, short):
    assert nvidia.short_gpu_name(name) == short


@pytest.mark.parametrize(
    ("version", "gpu", "package"),
    [
        ("2.16.0+cu132", V100, "2.14.1+cu126"),
        ("2.15.0", A100 | {"driver": "535.1"}, "2.14.1+cu126"),
        ("2.16.0+cpu", A100, "2.14.1+cu130"),
        ("2.11.0a0+abc.nv26", V100, "2.11.0+cu126"),
    ],
)
def test_only_a_build_that_exists_is_advised(simulate, version, gpu, package):
    simulate(gpu)
    assert f" torch=={package} " in nvidia.suggest_torch_build(version)


@pytest.mark.parametrize(
    ("membership", "files", "variables"),
    [
        ("0::/job/step", {"job/memory.max": 8 * 2**30, "job/step/memory.max": "max"}, {}),
        ("0::/", {"memory.max": 8 * 2**30}, {}),
        ("4:memory:/docker/id\n3:cpu,cpuacct:/docker/id", {"memory/memory.limit_in_bytes": 8 * 2**30}, {}),
        ("", {}, {"SLURM_MEM_PER_NODE": "8192"}),
        ("", {}, {"SLURM_MEM_PER_CPU": "512", "SLURM_CPUS_ON_NODE": "16"}),
    ],
)
def test_16_cpus_and_8_gb_of_a_large_node_take_three_small_runs(monkeypatch, tmp_path, membership, files, variables):
    for name, content in (files | {"membership": membership}).items():
        write_text(tmp_path / name, str(content))
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(total=512 * 2**30))
    monkeypatch.setattr(discovery, "usable_cores", lambda: 16)
    for name, value in (variables | {"EVALCORE_WORKERS": "", "EVALCORE_THREADS": ""}).items():
        monkeypatch.setenv(name, value)
    assert (discovery.worker_devices(), discovery.runs_per_device(["cpu"])) == (["cpu"], 3)
