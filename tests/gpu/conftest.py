"""These tests run on a CUDA GPU where there is one, and on the simulated GPU where there is none."""

import pytest
import torch

from tests.simulated import backend, gpus
from tests.simulated.tensor import State

HAS_CUDA = torch.cuda.is_available()
if not HAS_CUDA:
    backend.install()


@pytest.fixture(
    params=[
        pytest.param("cuda:0", marks=[pytest.mark.gpu, pytest.mark.skipif(not HAS_CUDA, reason="No CUDA GPU.")]),
        pytest.param("sim:0", marks=pytest.mark.skipif(HAS_CUDA, reason="A process has one kind of GPU.")),
    ]
)
def device(request, monkeypatch):
    """Workers take it too. Runs are graphed, as a real GPU is expected to choose."""
    variables = gpus.environment() if request.param == "sim:0" else {"EVALCORE_DEVICE": "cuda"}
    for name, value in (variables | {"EVALCORE_PATH": "graphed"}).items():
        monkeypatch.setenv(name, value)
    return request.param


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    """Call it with the machine's GPUs, and again to change them. This process starts with no findings."""
    from evalcore.models.packed import varlen
    from evalcore.training.acceleration import paths
    from evalcore.training.checks import self_check

    if HAS_CUDA:
        pytest.skip("A process has one kind of GPU.")
    path = tmp_path / "gpus.json"
    own = {"EVALCORE_PATH": "graphed", "EVALCORE_CACHE_DIR": str(tmp_path / "findings"), "EVALCORE_RETRY_SECONDS": "1"}
    for name, value in (gpus.environment(path) | own).items():
        monkeypatch.setenv(name, value)

    def describe(*described):
        gpus.write(path, *described)
        State.reset()

    def start_anew():
        describe({})
        for forget in (
            varlen.checked_kernel.cache_clear,
            self_check._failure.cache_clear,
            paths._equivalence_failure.cache_clear,
        ):
            forget()
        self_check._trained.cache_clear()

    start_anew()
    describe.start_anew = start_anew
    yield describe
    start_anew()
