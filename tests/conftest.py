import os
import sys
from contextlib import nullcontext
from functools import cache

import pytest

# Tests run side by side, one core each.
os.environ.setdefault("EVALCORE_THREADS", "1")
os.environ.setdefault("EVALCORE_WORKERS", "1")
os.environ.setdefault("OMP_NUM_THREADS", os.environ["EVALCORE_THREADS"])
# Workers are compared with runs on the CPU, also on a machine with a GPU. tests/gpu asks for that.
os.environ["EVALCORE_DEVICE"] = "cpu"
os.environ.pop("EVALCORE_DATA_DIR", None)
os.environ.pop("EVALCORE_PATH", None)

from evalcore.store.workspace import Workspace
from tests.support import DATA, FAMILIES, stop_processes
from tests.warm import fork_server


def pytest_addoption(parser):
    parser.addoption("--pin", action="store_true", help="Record the cases that tests/pinned lacks.")


@pytest.fixture(scope="session")
def data_dir():
    if not DATA.is_dir():
        pytest.skip(f"The real data is not in {DATA}.")
    return DATA


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def workspace(tmp_path, monkeypatch, shared_cache):
    place = Workspace.at(tmp_path / "workspace")
    place.cache.symlink_to(shared_cache)  # so that a model is probed once, not in every test
    monkeypatch.setenv("EVALCORE_WORKSPACE", str(place.root))
    yield place
    stop_processes(place)


@pytest.fixture(autouse=True, scope="session")
def _never_the_real_findings(tmp_path_factory):
    os.environ["EVALCORE_CACHE_DIR"] = str(tmp_path_factory.mktemp("findings"))


@pytest.fixture(autouse=True, scope="session")
def _shared_imports():
    with fork_server.running() if sys.platform == "linux" else nullcontext():
        yield


@pytest.fixture(autouse=True, scope="module")
def _fixed_path_where_numbers_are_compared(request):
    """Tests take the path that a user gets, which a clock chooses. These hold the packed one to exact numbers."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name in ("families", "laws", "models", "pinned", "training"):
            patch.setenv("EVALCORE_PATH", "packed")
        yield


@pytest.fixture(autouse=True)
def _no_variable_left_by_a_library():
    """lm-evaluation-harness sets an HF_ variable when it is imported. Every later child would then start cold."""
    before = fork_server.library_variables(os.environ)
    yield
    for name in fork_server.library_variables(os.environ).keys() - before.keys():
        del os.environ[name]


@pytest.fixture
def cold_starts(monkeypatch):
    """Child processes start as they do for a user, and not as forks. For tests that limit a process or its files."""
    monkeypatch.delenv(fork_server.SOCKET_VARIABLE, raising=False)


@pytest.fixture(autouse=True)
def _never_the_real_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALCORE_WORKSPACE", str(tmp_path / "workspace"))


@pytest.fixture(scope="session")
def shrunken(tmp_path_factory):
    """A family's real architecture and a real tokenizer, with small random weights, saved as a folder."""
    import torch
    import transformers

    @cache
    def build(family):
        source = FAMILIES.get(family, "distilbert/distilgpt2")
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        if family in ("openai-gpt", "llama", "gemma2"):
            config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), initializer_range=0.2)
        else:
            config = transformers.AutoConfig.from_pretrained(source)
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        sizes |= {
            "intermediate_size": 64,
            "hidden_dim": 64,
            "embedding_size": 16,
            "num_key_value_heads": 1,
            "head_dim": 16,
            "sliding_window": 8,
        }
        for name, size in sizes.items():
            if hasattr(config, name) and not (family == "modernbert" and name == "sliding_window"):
                setattr(config, name, size)
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:2]
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp(family)
        auto_class = transformers.AutoModel if family in FAMILIES else transformers.AutoModelForCausalLM
        auto_class.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return build


@pytest.fixture
def plain_four_bits(monkeypatch):
    """On a CPU with bf16 instructions, bitsandbytes' own layers take a kernel without gradients or narrow layers."""
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: False)
