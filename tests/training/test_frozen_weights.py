"""LoRA on frozen weights in half precision or in 4 bits, against plain peft."""

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network
from evalcore.models.merging import write_merged
from evalcore.runs.checkpoint import trained_checkpoint
from evalcore.training import saving
from evalcore.training.batches import epoch_steps
from evalcore.training.checks import user_code
from evalcore.training.devices import prepare_device
from tests import inline
from tests.support import ROOT, make_spec, read, run, small_dataset, workload
from tests.training.test_methods import first_gradients

SAMPLE_DEV = ROOT / "evalcore/data/sample/reviews/dev.tsv"
FOUR_BITS = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}


def logits(folder, split="validation"):
    return np.stack(read(folder).query("split == @split")["logits"])


@pytest.mark.parametrize("quantize", [None, "4bit"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.03)])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.usefixtures("plain_four_bits")
def test_logits_and_gradients_are_those_of_plain_peft(shrunken, tmp_path, family, precision, tolerance, quantize):
    settings = {"precision": precision, "quantize": quantize, "dropout": 0, "clip": 0}
    spec = make_spec(small_dataset(tmp_path), shrunken(family), lora={"targets": "all-linear"}, **settings)
    compute = prepare_device("cpu", precision)
    work = workload(spec, build_network(spec, "cpu", precision), compute)
    ours = dict(work.network.model.named_parameters())

    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision]
    four_bits = transformers.BitsAndBytesConfig(**FOUR_BITS, bnb_4bit_compute_dtype=dtype) if quantize else None
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(
        shrunken(family), dtype=dtype, quantization_config=four_bits, pad_token_id=0, device_map="cpu"
    )
    stock.resize_token_embeddings(work.network.model.config.vocab_size, mean_resizing=False)
    theirs = peft.get_peft_model(stock, peft.LoraConfig(task_type="SEQ_CLS", target_modules="all-linear")).eval()

    def our_name(name):
        return name.removeprefix("base_model.model.").replace(".modules_to_save.default", "")

    with torch.no_grad():
        stock.get_input_embeddings().weight[-3:] = work.network.model.get_input_embeddings().weight[-3:]
        for name, weights in theirs.named_parameters():
            if weights.requires_grad:
                weights.data = ours[our_name(name)].normal_(std=0.1).clone()

    items = epoch_steps(32, 8, 1, 0)[0]
    batch = work.network.batch(work.inputs.sequences(items))
    input_ids = batch["input_ids"] * batch["attention_mask"]
    with compute.autocast():
        found = work.network(batch).logits
        output = theirs(input_ids, batch["attention_mask"])
    assert (found - output.logits).norm() <= tolerance * output.logits.norm()

    cross_entropy(output.logits.float(), torch.from_numpy(work.inputs.targets[items]).long()).backward()
    expected = {our_name(name): weights.grad for name, weights in theirs.named_parameters() if weights.requires_grad}
    gradients = first_gradients(work, "packed")
    assert gradients.keys() == expected.keys()
    found, wanted = (torch.cat([each[name].flatten() for name in expected]) for each in (gradients, expected))
    assert (found - wanted).norm() <= 2 * tolerance * wanted.norm()


@pytest.fixture
def loaded_types(monkeypatch):
    """The type of the token embeddings in every model that transformers loads."""
    types = []
    real = transformers.PreTrainedModel.from_pretrained.__func__

    def from_pretrained(cls, *args, **kwargs):
        loaded = real(cls, *args, **kwargs)
        types.append((loaded[0] if isinstance(loaded, tuple) else loaded).get_input_embeddings().weight.dtype)
        return loaded

    monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", classmethod(from_pretrained))
    return types


def study_fields(model, **recipe):
    training = {"epochs": 1, "max_train_rows": 16, "max_eval_rows": 8, "batch_size": 8, "learning_rate": 0.01}
    recipes = [{"name": "a", "model": str(model), "lora": {}} | recipe]
    return {"tasks": ["sample_reviews"], "seeds": [1], "training": training, "recipes": recipes}


def test_neither_the_launch_nor_the_run_loads_frozen_weights_in_fp32(shrunken, workspace, loaded_types):
    model = shrunken("llama")
    workspace.cache.unlink()
    planned = inline.plan(workspace, **study_fields(model, precision="bf16", keep_weights=True))
    checks = len(loaded_types)
    inline.run(workspace, planned)
    assert 0 < checks < len(loaded_types)
    assert set(loaded_types) == {torch.bfloat16}


def test_the_launch_tries_lora_on_a_large_model_without_loading_it(shrunken, tmp_path, monkeypatch, loaded_types):
    monkeypatch.setattr(user_code, "MAX_LOADED_PARAMETERS", 0)
    data = small_dataset(tmp_path)
    user_code.try_run(make_spec(data, shrunken("llama"), lora={}, quantize="4bit"))
    with pytest.raises(EvalcoreError, match=r"no layer 'q_prj'\. Did you mean 'q_proj'"):
        user_code.try_run(make_spec(data, shrunken("llama"), lora={"targets": ["q_prj"]}))
    assert loaded_types == []


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_new_tokens_and_the_head_are_the_same_in_every_precision(shrunken, tmp_path, family):
    """A saved state lacks the new tokens, and a run may resume on another kind of device."""
    spec = make_spec(small_dataset(tmp_path), shrunken(family), lora={})
    full, *halves = (build_network(spec, precision=precision).model for precision in ("fp32", "bf16", "fp16"))
    for half in halves:
        rows = half.get_input_embeddings().weight[-3:]
        assert rows.equal(full.get_input_embeddings().weight[-3:].to(rows.dtype))
        assert half.score.weight.equal(full.score.weight)


@pytest.mark.parametrize("settings", [{}, {"precision": "bf16", "quantize": "4bit"}], ids=["fp32", "4bit"])
def test_a_saved_state_lacks_the_frozen_weights_and_resumes_exactly(shrunken, tmp_path, monkeypatch, settings):
    spec = make_spec(small_dataset(tmp_path), shrunken("llama"), lora={}, epochs=2, pick_epoch="best", **settings)
    run(spec, tmp_path / "whole")
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)

    def stop(progress):
        if progress.fraction > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(spec, tmp_path / "resumed", stop, state_file=tmp_path / "state.pt")
    state = torch.load(tmp_path / "state.pt")
    assert state["best"]["weights"].keys() == state["network"].keys()
    assert [name for name in state["network"] if ".lora_" not in name] == ["model.score.weight"]
    run(spec, tmp_path / "resumed", state_file=tmp_path / "state.pt")
    assert np.array_equal(logits(tmp_path / "whole"), logits(tmp_path / "resumed"))


def test_a_folder_that_is_overwritten_during_the_run_changes_no_weight(shrunken, tmp_path):
    folder = tmp_path / "model"
    transformers.AutoModel.from_pretrained(shrunken("bert")).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(shrunken("bert")).save_pretrained(folder)
    network = build_network(make_spec(small_dataset(tmp_path), folder, lora={}))
    before = torch.nn.utils.parameters_to_vector(network.parameters()).clone()
    with (folder / "model.safetensors").open("r+b") as file:
        file.write(bytes((folder / "model.safetensors").stat().st_size))
    assert torch.nn.utils.parameters_to_vector(network.parameters()).equal(before)


@pytest.mark.parametrize("quantize", [None, "4bit"])
def test_a_kept_adapter_serves_children_students_and_later_evaluation_sets(shrunken, workspace, quantize):
    fields = study_fields(shrunken("gpt2"), quantize=quantize, keep_weights=True)
    parent = fields["recipes"][0]
    fields["methods"] = {"distil": f"{ROOT}/examples/distillation.py:Distillation"}
    fields["recipes"] += [
        parent | {"name": "child", "start_from": "a", "learning_rate": 1e-9},
        {"name": "student", "model": parent["model"], "distil": {"teacher": "run:a"}},
    ]
    results = inline.run(workspace, **fields)
    folders = {run.recipe: results.files[run.run].folder for run in results.runs}
    assert [run.status for run in results.runs] == ["done"] * 3
    assert sum(path.stat().st_size for path in (folders["a"] / "weights").glob("*.safetensors")) < 20_000

    # A child's base is another run's weights, so it keeps a whole model. It has learnt nothing more.
    write_merged(
        trained_checkpoint(folders["a"] / "weights", results.resolved["s"].models[parent["model"]]),
        merged := workspace.root / "merged",
    )
    parents, childs = (load_file(folder / "model.safetensors") for folder in (merged, folders["child"] / "weights"))
    name = "transformer.h.0.attn.c_attn.weight"
    assert (childs[name] - parents[name]).norm() <= (0.15 if quantize else 1e-5) * parents[name].norm()
    kept = make_spec(
        small_dataset(workspace.root, validation=200), folders["child"] / "weights", epochs=0, max_eval_rows=8
    )
    run(kept, workspace.root / "scored")
    np.testing.assert_allclose(logits(workspace.root / "scored"), logits(folders["child"]), atol=1e-4)

    fields |= {"recipes": [parent], "evaluate_on": {"sample_reviews": {"again": {"file": str(SAMPLE_DEV)}}}}
    planned = inline.plan(workspace, **fields)
    assert planned.specs[0].trained_as
    results = inline.run(workspace, planned)
    folder = results.files[results.runs[0].run].folder
    np.testing.assert_allclose(logits(folder, results.runs[0].stored_splits["again"]), logits(folder), atol=1e-5)


def test_quantize_is_refused_where_it_would_be_ignored_or_wrong(shrunken, workspace):
    class Peek(evalcore.Method):
        def edit(self, model):
            pass

    for recipe, methods, message in [
        ({"lora": None}, {}, "quantize is for a recipe that trains with lora"),
        ({"from_scratch": True}, {}, "this recipe draws new ones"),
        ({"peek": {}}, {"peek": Peek}, "because peek edits the model"),
    ]:
        with pytest.raises(EvalcoreError, match=message):
            inline.plan(workspace, methods=methods, **study_fields(shrunken("llama"), quantize="4bit", **recipe))
