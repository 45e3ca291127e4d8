"""These need no network, Streamlit or `datasets`: `pytest tests/gpu` runs on a bare GPU machine."""

import re

import numpy as np
import pytest
import torch
import transformers

from evalcore.models.build import build_network
from evalcore.training import devices
from evalcore.training.pretraining.run import pretrain
from evalcore.training.run import run
from tests.support import make_spec, read, small_dataset, small_pretraining

CUDA = pytest.param(
    "cuda:0", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="No CUDA GPU.")]
)
# The CPU case keeps these tests themselves working on machines without a GPU.
pytestmark = pytest.mark.parametrize("device", [CUDA, "cpu"])


def home_made_model(data, folder):
    text = " ".join(data.read("train").filter(like="text").stack()).lower()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(re.findall(r"\w+|\S", text)) | {"a", "b"})]
    transformers.BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("half", ["bf16", "fp16"])
def test_it_learns_under_mixed_precision(tmp_path, monkeypatch, device, half):
    data = small_dataset(tmp_path, train=480, validation=100)
    chosen = devices.Compute(devices.prepare(device).device, half)
    monkeypatch.setattr("evalcore.training.run.prepare", lambda *_: chosen)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"), epochs=5, batch_size=16, learning_rate=1e-3)
    result = run(spec, tmp_path / "run", device=device)
    assert (result.provenance["device"], result.provenance["precision"]) == (device.removesuffix(":0"), half)
    assert result.splits["validation"].metrics["accuracy"] > 70


@pytest.mark.parametrize("task", ["sample_entailment", "sample_similarity", "squad_v2"])
def test_a_regularised_run_repeats_exactly(tmp_path, device, task):
    data = small_dataset(tmp_path, task)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"), istar={"weight": 1}, cosreg={"weight": 1})
    one, two = (run(spec, tmp_path / name, device=device) for name in "ab")
    assert one.provenance["precision"] in (("fp32",) if device == "cpu" else ("bf16", "fp16"))
    assert one.geometry == two.geometry
    assert read(tmp_path / "a", "curve").equals(read(tmp_path / "b", "curve"))
    assert read(tmp_path / "a")["prediction"].equals(read(tmp_path / "b")["prediction"])


@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
def test_a_decoder_pre_trains_and_then_fine_tunes_with_the_auxiliary_loss(tmp_path, device, architecture):
    result = pretrain(
        small_pretraining(tmp_path, architecture=architecture, clean=False), tmp_path / "pre", device=device
    )
    assert result.perplexity[20] < result.perplexity[0] / 2
    spec = make_spec(
        small_dataset(tmp_path, "race"),
        tmp_path / "pre" / "step-20",
        max_length=32,
        aux_lm={},
        epochs=4,
        learning_rate=3e-3,
    )
    run(spec, tmp_path / "run", device=device)
    curve = read(tmp_path / "run", "curve")
    assert (curve[["loss", "aux_lm"]][-4:].mean() < curve[["loss", "aux_lm"]][:4].mean()).all()


def test_weights_trained_here_score_the_same_on_the_cpu(tmp_path, device):
    data = small_dataset(tmp_path)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"), precision="fp32", keep_weights=True)
    run(spec, tmp_path / "a", device=device)
    run(make_spec(data, tmp_path / "a" / "weights", epochs=0), tmp_path / "b")
    np.testing.assert_allclose(*(np.stack(read(tmp_path / name)["logits"]) for name in "ab"), atol=1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.05)])
def test_packed_gradients_are_the_padded_ones(tmp_path, device, precision, tolerance):
    """In half precision on CUDA this goes through the variable-length kernel."""
    data, compute = small_dataset(tmp_path, "sample_entailment"), devices.prepare(device, precision)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"))
    network, gradients = build_network(spec, compute.device).eval(), []
    sequences = network.encode(data.read("train"), spec.training).batch(np.arange(32))
    assert network.path == "trimmed"
    for network.path in ("trimmed", "padded"):
        with compute.autocast():
            loss = network(sequences).logits.logsumexp(dim=1).sum()
        gradients.append(torch.cat([own.flatten() for own in torch.autograd.grad(loss, list(network.parameters()))]))
    assert (gradients[0] - gradients[1]).norm() < tolerance * gradients[1].norm()
