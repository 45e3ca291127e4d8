"""Training on a GPU."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import evalcore
from evalcore.models.collation import StaticShape
from evalcore.models.packed import varlen
from evalcore.pretraining.training.run import pretrain
from evalcore.training import devices, saving
from tests.gpu.support import FAMILIES, NO_DROPOUT, home_made_model, logits, same_files
from tests.support import make_spec, quick_network, read, run, small_dataset, small_pretraining


@pytest.mark.parametrize("half", ["bf16", "fp16"])
def test_it_learns_under_mixed_precision(tmp_path, monkeypatch, device, half):
    data = small_dataset(tmp_path, train=480, validation=100)
    chosen = devices.DeviceSetup(devices.prepare_device(device).device, half)
    monkeypatch.setattr("evalcore.runners.transformer.prepare_device", lambda *_: chosen)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"), epochs=5, batch_size=16, learning_rate=1e-3)
    result = run(spec, tmp_path / "run", device=device)
    assert (result.provenance.device, result.provenance.precision) == (device.removesuffix(":0"), half)
    assert (result.provenance.path, result.provenance.fallback) == ("packed+graphed", "")
    assert result.splits["validation"].metrics["accuracy"] > 70


@pytest.mark.parametrize("task", ["sample_entailment", "sample_similarity", "squad_v2"])
def test_a_regularised_run_repeats_exactly(tmp_path, device, task):
    data = small_dataset(tmp_path, task)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"), istar={"weight": 1}, cosreg={"weight": 1})
    one, two = (run(spec, tmp_path / name, device=device) for name in "ab")
    assert one.provenance.precision in ("bf16", "fp16")
    assert one.details.geometry == two.details.geometry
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
    provenance = run(spec, tmp_path / "run", device=device).provenance
    assert provenance.path == result.provenance.path == f"{'stock' if architecture == 'lstm' else 'packed'}+graphed"
    curve = read(tmp_path / "run", "curve")
    assert (curve[["loss", "aux_lm"]][-4:].mean() < curve[["loss", "aux_lm"]][:4].mean()).all()


def test_weights_trained_here_score_the_same_on_the_cpu(tmp_path, device):
    data = small_dataset(tmp_path)
    run(make_spec(data, home_made_model(data, tmp_path / "model"), keep_weights=True), tmp_path / "a", device=device)
    run(make_spec(data, tmp_path / "a" / "weights", epochs=0), tmp_path / "b")
    np.testing.assert_allclose(logits(tmp_path / "a"), logits(tmp_path / "b"), atol=2e-6)


def test_zero_shot_is_not_rounded_where_the_logits_are_far_from_zero(tmp_path, device):
    """As GPT-2's are. The offset is the same for every token, and so changes no probability."""
    data = small_dataset(tmp_path, "race")
    folder = home_made_model(data, tmp_path / "model", "gpt2")
    model = transformers.AutoModel.from_pretrained(folder)
    model.ln_f.weight.data[0], model.ln_f.bias.data[0], model.wte.weight.data[:, 0] = 0, -1000, 0.125
    model.save_pretrained(tmp_path / "offset")
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path / "offset")
    run(make_spec(data, tmp_path / "offset", zero_shot=True), tmp_path / "cpu")
    for precision, used, tolerance in (("auto", "fp32", 1e-4), ("bf16", "bf16", 0.01)):
        spec = make_spec(data, tmp_path / "offset", zero_shot=True, precision=precision)
        assert run(spec, tmp_path / precision, device=device).provenance.precision == used
        np.testing.assert_allclose(logits(tmp_path / precision), logits(tmp_path / "cpu"), atol=tolerance)


def test_a_users_method_runs_on_the_device_and_is_never_graphed(tmp_path, device):
    class Anchor(evalcore.Method):
        def edit(self, model):
            self.scale = torch.nn.Parameter(torch.ones(()))
            self.weight, self.start = model.classifier.weight, model.classifier.weight.detach().clone()

        def parameters(self):
            return [self.scale]

        def term(self, step):
            step.log(step.progress)
            return (self.weight - self.start).square().sum() + self.scale * step.forward().pooled.square().mean()

    data = small_dataset(tmp_path)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"), methods={"anchor": Anchor})
    assert run(spec, tmp_path / "run", device=device).provenance.path == "packed"
    assert read(tmp_path / "run", "curve")["Anchor"].tolist() == [0.25, 0.5, 0.75, 1]


def test_a_stopped_run_resumes_to_the_very_same_files(tmp_path, monkeypatch, device):
    data = small_dataset(tmp_path)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"), epochs=3, istar={"weight": 1}, pick_epoch="best")
    run(spec, tmp_path / "whole", device=device)
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)
    seen = []

    def stop_halfway(progress):
        if progress.fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(spec, tmp_path / "resumed", stop_halfway, device, tmp_path / "state.pt")
    varlen.checked_kernel.cache_clear()  # as in a new process
    run(spec, tmp_path / "resumed", seen.append, device, tmp_path / "state.pt")
    assert min(progress.fraction for progress in seen if progress.phase == "training") > 0.5
    assert same_files(tmp_path / "whole", tmp_path / "resumed")


@pytest.mark.parametrize("to_the_gpu", [True, False])
def test_a_run_resumes_on_another_device_and_path_and_records_it(tmp_path, monkeypatch, device, to_the_gpu):
    data = small_dataset(tmp_path)
    spec = make_spec(data, home_made_model(data, tmp_path / "model", **NO_DROPOUT), epochs=3, precision="fp32")
    first, second = ("cpu", device) if to_the_gpu else (device, "cpu")
    run(spec, tmp_path / "whole", device=second)
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)

    def stop_halfway(progress):
        if progress.fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(spec, tmp_path / "moved", stop_halfway, first, tmp_path / "state.pt")
    provenance = run(spec, tmp_path / "moved", device=second, state_file=tmp_path / "state.pt").provenance
    assert [(used.device, used.until_step) for used in provenance.earlier_devices] == [(first.split(":")[0], 7)]
    assert (provenance.path == "packed+graphed") == to_the_gpu
    np.testing.assert_allclose(logits(tmp_path / "moved"), logits(tmp_path / "whole"), atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_packed_gradients_are_the_stock_ones(tmp_path, device, family):
    """This goes through the variable-length kernels."""
    data = small_dataset(tmp_path, "sample_entailment")
    spec = make_spec(data, home_made_model(data, tmp_path / "model", family))
    network = quick_network(spec, device).eval()
    sequences = network.encode(data.read("train"), spec.training).sequences(np.arange(32))
    assert network.layout == "packed"

    def gradient(layout, precision, shape=None):
        network.layout = layout
        with devices.prepare_device(device, precision).autocast():
            loss = network(network.batch(sequences, shape)).logits.logsumexp(dim=1).sum()
        each = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
        return torch.cat([own.flatten() for own in each])

    expected = gradient("stock", "fp32")
    for precision, tolerance in (("fp32", 1e-3), ("auto", 0.05)):
        for shape in (None, StaticShape(64, 1024)):
            assert (gradient("packed", precision, shape) - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("sample_entailment", {"istar": {"weight": 3}, "cosreg": {"weight": 1}}),
        ("sample_similarity", {"batch_size": 3, "gradient_accumulation": 2, "layer_decay": 0.5, "weight_decay": 0.1}),
        ("squad_v2", {"warmup": 0.3}),
        ("race", {"freeze_encoder": True}),
        ("tagging", {"batch_size": 3, "gradient_accumulation": 2, "label_smoothing": 0.1}),
        ("multilabel", {}),
    ],
    ids=["classification", "regression", "span", "choice", "tagging", "multilabel"],
)
def test_a_graphed_run_of_every_kind_has_the_losses_of_stock_on_the_cpu(tmp_path, monkeypatch, device, task, settings):
    data = small_dataset(tmp_path, task, train=30)
    model = home_made_model(data, tmp_path / "model", initializer_range=0.1, **NO_DROPOUT)
    spec = make_spec(data, model, epochs=3, learning_rate=1e-3, precision="fp32", **settings)
    provenance = run(spec, tmp_path / "device", device=device).provenance
    assert (provenance.path, provenance.fallback) == ("packed+graphed", "")
    monkeypatch.setenv("EVALCORE_PATH", "stock")
    assert run(spec, tmp_path / "cpu").provenance.path == "stock"
    found, expected = (read(tmp_path / own, "curve") for own in ("device", "cpu"))
    pd.testing.assert_frame_equal(found, expected, rtol=2e-3, atol=1e-4)


def test_graphed_pre_training_has_the_losses_of_packed_and_resumes(tmp_path, monkeypatch, device):
    """With dropout: a replay draws the very numbers that its kernels would."""
    spec = small_pretraining(tmp_path, clean=False, precision="fp32", gradient_accumulation=2)
    assert pretrain(spec, tmp_path / "graphed", device=device).provenance.path == "packed+graphed"

    def stop(progress):
        if progress.fraction > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pretrain(spec, tmp_path / "resumed", stop, device)
    pretrain(spec, tmp_path / "resumed", device=device)
    weights = {(tmp_path / name / "step-20" / "model.safetensors").read_bytes() for name in ("graphed", "resumed")}
    assert len(weights) == 1
    monkeypatch.setenv("EVALCORE_PATH", "packed")
    pretrain(spec, tmp_path / "packed", device=device)
    found, expected = (read(tmp_path / own, "curve")[["step", "loss", "perplexity"]] for own in ("graphed", "packed"))
    pd.testing.assert_frame_equal(found, expected, rtol=2e-3)
