"""`precision: auto` on a GPU: models that cannot take half precision, and frozen weights that do."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network
from evalcore.training import saving
from tests.families.tiny import save_tiny
from tests.gpu.support import home_made_model, logits
from tests.support import make_spec, read, run, small_dataset

A100 = {}
T4 = {"name": "Tesla T4", "capability": [7, 5]}


def tiny_spec(tmp_path, family, **settings):
    data = small_dataset(tmp_path)
    save_tiny(family, "classification", data.task.labels, tmp_path / "model")
    return make_spec(data, tmp_path / "model", max_length=48, **settings)


@pytest.mark.parametrize("gpu", [A100, T4], ids=["bf16", "fp16"])
@pytest.mark.parametrize("family", ["deberta", "fnet"])
def test_a_family_that_fails_in_half_precision_gives_its_fp32_run(simulate, tmp_path, family, gpu):
    simulate(gpu)
    spec = tiny_spec(tmp_path, family)
    provenance = run(spec, tmp_path / "auto", device="sim:0").provenance
    assert provenance.precision == "fp32"
    assert provenance.precision_fallback.startswith(f"It failed in {'fp16' if gpu else 'bf16'}: ")
    run(spec.with_settings(precision="fp32"), tmp_path / "fp32", device="sim:0")
    assert np.array_equal(logits(tmp_path / "auto"), logits(tmp_path / "fp32"))


def test_bf16_that_was_asked_for_is_not_replaced(tmp_path, device):
    with pytest.raises(EvalcoreError, match=r"fails in bf16\. Set precision to auto or fp32"):
        run(tiny_spec(tmp_path, "deberta", precision="bf16"), tmp_path / "run", device=device)


def test_a_model_that_overflows_fp16_starts_over_in_fp32_and_resumes_in_it(simulate, tmp_path, monkeypatch):
    """Flan-T5's feed-forward layers give values above fp16's largest, which is 65,504."""
    spec = tiny_spec(tmp_path, "t5", epochs=2)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "model")
    model.transformer.encoder.block[0].layer[1].DenseReluDense.wo.weight.data *= 1e7
    model.save_pretrained(tmp_path / "large")
    transformers.AutoTokenizer.from_pretrained(tmp_path / "model").save_pretrained(tmp_path / "large")
    spec = make_spec(spec.data, tmp_path / "large", max_length=48, epochs=2)
    assert run(spec, tmp_path / "bf16", device="sim:0").provenance.precision == "bf16"

    simulate(T4)
    provenance = run(spec, tmp_path / "whole", device="sim:0").provenance
    assert (provenance.precision, provenance.precision_fallback) == ("fp32", "It failed in fp16: its loss overflowed.")
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)

    def stop(progress):
        if progress.fraction > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(spec, tmp_path / "resumed", stop, "sim:0", tmp_path / "state.pt")
    seen = []
    resumed = run(spec, tmp_path / "resumed", seen.append, "sim:0", tmp_path / "state.pt").provenance
    assert min(progress.fraction for progress in seen if progress.phase == "training") > 0.6
    assert (resumed.precision_fallback, resumed.earlier_devices) == (provenance.precision_fallback, [])
    assert np.array_equal(logits(tmp_path / "whole"), logits(tmp_path / "resumed"))


def test_an_error_that_fp32_has_too_is_the_runs_own(tmp_path, device):
    class Wrong(evalcore.Method):
        def term(self, step):
            return (step.logits @ step.logits).sum()

    data = small_dataset(tmp_path)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"), methods={"wrong": Wrong})
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        run(spec, tmp_path / "run", device=device)


@pytest.mark.parametrize("settings", [{}, {"gradient_checkpointing": True}, {"quantize": "4bit"}], ids=str)
def test_a_lora_decoder_learns_on_frozen_weights_in_half_precision(tmp_path, device, settings):
    if "quantize" in settings:
        pytest.importorskip("bitsandbytes")
    data = small_dataset(tmp_path, train=96)
    model = home_made_model(data, tmp_path / "model", "llama", initializer_range=0.1)
    lora = {"targets": "all-linear"}
    spec = make_spec(data, model, lora=lora, learning_rate=0.01, epochs=4, keep_weights=True, **settings)
    provenance = run(spec, tmp_path / "run", device=device).provenance
    assert (provenance.precision in ("bf16", "fp16"), provenance.scoring_precision) == (True, "fp32")
    assert provenance.path.startswith("packed")
    kept = load_file(tmp_path / "run" / "weights" / "adapter_model.safetensors")
    assert {weight.dtype for weight in kept.values()} == {torch.float32}
    losses = read(tmp_path / "run", "curve")["loss"]
    assert losses[-12:].mean() < 0.8 * losses[:12].mean()
    run(make_spec(data, tmp_path / "run" / "weights", epochs=0), tmp_path / "merged on the cpu")
    np.testing.assert_allclose(logits(tmp_path / "run"), logits(tmp_path / "merged on the cpu"), atol=2e-4)


def test_an_output_layer_that_is_never_used_stays_on_the_host(tmp_path, device):
    data = small_dataset(tmp_path)
    folder = home_made_model(data, tmp_path / "model", "llama")
    transformers.AutoModelForCausalLM.from_pretrained(folder).save_pretrained(folder)
    for methods, place in (({}, "cpu"), ({"aux_lm": {}}, torch.device(device).type)):
        model = build_network(make_spec(data, folder, lora={}, **methods), device, "bf16").model
        assert (model.lm_head.weight.device.type, model.lm_head.weight.dtype) == (place, torch.bfloat16)


def test_checkpointing_repeats_the_gpus_dropout(tmp_path, monkeypatch, device):
    monkeypatch.setenv("EVALCORE_PATH", "packed")
    data = small_dataset(tmp_path)
    spec = make_spec(data, home_made_model(data, tmp_path / "model"), dropout=0.3, learning_rate=3e-3, precision="fp32")
    run(spec, tmp_path / "plain", device=device)
    run(spec.with_settings(gradient_checkpointing=True), tmp_path / "frugal", device=device)
    np.testing.assert_allclose(logits(tmp_path / "plain"), logits(tmp_path / "frugal"), atol=1e-5)
