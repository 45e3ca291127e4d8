"""A checkpoint scores what stock transformers scores with it, or is refused at the launch."""

import shutil

import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import evalcore
from evalcore.analysis.series import by_any_step
from evalcore.config.training import Training
from evalcore.data.sources import load_and_store_user_data
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.models.facts import inspect_checkpoint
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.results.loading import Results
from evalcore.runs.spec import RunSpec
from evalcore.training.checks.probe import check_model_on_task
from tests.families.suite import dataset
from tests.families.tiny import save_tiny, tokenizer_for
from tests.support import TINY, questions, read, run

Classifier = transformers.AutoModelForSequenceClassification
LABELS = ["Good News", "bad_news", "Other"]


def own(root, text="{}", pair=True):
    rows = [(text.format(q), context, LABELS[i % 3]) for i, (q, context, *_) in enumerate(questions(24))]
    frame = pd.DataFrame(rows, columns=["text", "text2", "label"])
    (frame if pair else frame.assign(text=frame["text2"]).drop(columns="text2")).to_csv(root / "own.csv", index=False)
    return load_and_store_user_data(
        "own", DatasetConfig(train=str(root / "own.csv"), validation=str(root / "own.csv")), root
    )


def launched(folder, data, **settings):
    """Checked as at a launch, but in this process."""
    model, training = resolve_checkpoint(str(folder)), Training(**{"epochs": 0, "max_length": 32} | settings)
    texts = check_model_on_task(model, data, training, set())
    training = inspect_checkpoint(model).fit(data.task, training)
    return RunSpec(model=model, data=data, training=training, seed=1, keeps_special_tokens=bool(texts.special_tokens))


def logits(folder, data, **settings):
    run(launched(folder, data, **settings), out := folder.parent / f"run-of-{folder.name}")
    return np.stack(read(out)["logits"])


def stock(model, tokenizer, data, **options):
    """In the order of the task's labels."""
    rows = data.read("validation").filter(["text", "text2"]).to_numpy()
    order = [[name.lower() for name in model.config.id2label.values()].index(label) for label in data.task.labels]
    with torch.no_grad():
        inputs = (tokenizer(*row, truncation=True, return_tensors="pt", **options) for row in rows)
        return np.stack([model.eval()(**one).logits[0, order] for one in inputs])


def assert_like_stock(folder, data, reference=None):
    model = Classifier.from_pretrained(reference or folder)
    expected = stock(model, transformers.AutoTokenizer.from_pretrained(reference or folder), data, max_length=32)
    np.testing.assert_allclose(logits(folder, data), expected, atol=1e-4)


@pytest.fixture
def base(tmp_path):
    save_tiny("bert", "classification", LABELS, tmp_path / "base")
    return tmp_path / "base"


@pytest.mark.parametrize("text", ["<e1> {} </e1>", "{} </s> a <mask>"])
def test_special_tokens_in_a_text_reach_a_trained_head_whole(base, tmp_path, text):
    tokenizer = tokenizer_for("bert")
    tokenizer.add_tokens(["<e1>", "</e1>"], special_tokens=True)
    tokenizer.save_pretrained(base)
    assert_like_stock(base, own(tmp_path, text))


@pytest.mark.parametrize("beside_its_model", [False, True])
@pytest.mark.parametrize("options", [{}, {"use_dora": True}, {"use_rslora": True, "target_modules": "all-linear"}])
def test_an_adapter_gives_the_logits_of_peft(base, tmp_path, beside_its_model, options):
    config = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False, **options)
    adapted, folder, data = peft.get_peft_model(Classifier.from_pretrained(base), config), tmp_path / "a", own(tmp_path)
    torch.nn.init.normal_(adapted.classifier.modules_to_save["default"].weight)
    if beside_its_model:
        shutil.copytree(base, folder)
    adapted.save_pretrained(folder)
    expected = stock(adapted, tokenizer_for("bert"), data, max_length=32)
    np.testing.assert_allclose(logits(folder, data), expected, atol=1e-3)
    assert not np.allclose(logits(base, data), expected, atol=0.1)
    assert launched(folder, data).id != launched(base, data).id


def test_an_adapter_that_cannot_be_merged_or_has_lost_its_model_is_refused(base, tmp_path):
    prompt = peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)
    peft.get_peft_model(Classifier.from_pretrained(base), prompt).save_pretrained(tmp_path / "prompt")
    with pytest.raises(EvalcoreError, match=r"PROMPT_TUNING\) cannot be merged"):
        launched(tmp_path / "prompt", own(tmp_path))
    shutil.rmtree(base)
    with pytest.raises(EvalcoreError, match=r"an adapter for .*base.* no such folder"):
        resolve_checkpoint(str(tmp_path / "prompt"))


def with_prefix(base, prefix):
    folder = shutil.copytree(base, base.parent / "prefixed")
    weights = load_file(base / "model.safetensors")
    save_file({prefix + name: weight for name, weight in weights.items()}, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "module._orig_mod."])
def test_the_weight_prefixes_of_torch_wrappers_are_removed(base, tmp_path, prefix):
    assert_like_stock(with_prefix(base, prefix), own(tmp_path), reference=base)


@pytest.mark.parametrize("epochs", [0, 1])
def test_any_other_prefix_is_named_at_the_launch(base, tmp_path, epochs):
    with pytest.raises(EvalcoreError, match=r"start with 'student\.'"):
        launched(with_prefix(base, "student."), own(tmp_path), epochs=epochs)


def test_offsets_that_miss_their_tokens_are_refused_for_spans(tmp_path, monkeypatch):
    save_tiny("bert", "span", ["start", "end"], tmp_path / "model")
    data, call = dataset("span", tmp_path), transformers.PreTrainedTokenizerFast.__call__
    launched(tmp_path / "model", data, max_length=48)

    def shifted(self, *args, **options):
        found = call(self, *args, **options)
        if "offset_mapping" in found:
            found["offset_mapping"] = [np.add(row, [1, 0]) if row else row for row in found["offset_mapping"]]
        return found

    monkeypatch.setattr(transformers.PreTrainedTokenizerFast, "__call__", shifted)
    with pytest.raises(EvalcoreError, match="offsets"):
        launched(tmp_path / "model", data, max_length=48)


def test_a_tokenizer_in_python_classifies_and_is_refused_for_spans(base, tmp_path):
    save_tiny("bert", "span", ["start", "end"], tmp_path / "reader")
    for folder in (base, tmp_path / "reader"):
        for file in folder.glob("tokenizer*"):
            file.unlink()
        (folder / "vocab.txt").write_text("\n".join(["<cls>", "<pad>", "<eos>", "<unk>", "<mask>", "a", "b", "Where"]))
        transformers.EsmTokenizer(str(folder / "vocab.txt")).save_pretrained(folder)
    assert_like_stock(base, own(tmp_path))
    with pytest.raises(EvalcoreError, match="offsets"):
        launched(tmp_path / "reader", dataset("span", tmp_path), max_length=48)


def test_the_launch_notices_inputs_and_logits_that_are_not_stocks(base, tmp_path, monkeypatch):
    data = own(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("evalcore.models.tokenizing._longest_first", lambda _, lengths, room: [1, room - 1])
        with pytest.raises(EvalcoreError, match="encodes row"):
            launched(base, data, max_length=16)
    # Otherwise a model that ignores its mask is noticed, and each sequence is rightly scored alone.
    monkeypatch.setattr("evalcore.models.encoder._padding_matters", lambda *_: False)
    forward = transformers.BertModel.forward
    monkeypatch.setattr(
        transformers.BertModel,
        "forward",
        lambda self, *args, **named: forward(self, *args, **named | {"attention_mask": None}),
    )
    with pytest.raises(EvalcoreError, match="logits here would be off"):
        launched(base, data)


@pytest.mark.parametrize(
    ("family", "pair"), [("bert", False), ("bert", True), ("t5", True), ("gpt2", True), ("llama", True)]
)
def test_a_kept_model_gives_the_runs_logits_in_stock_with_the_users_labels(tmp_path, family, pair, shrunken):
    folder = {"bert": TINY, "t5": tmp_path / "t5"}.get(family) or shrunken(family)
    if family == "t5":
        save_tiny("t5", "classification", ["x", "y"], folder)
    data = own(tmp_path, pair=pair)
    run(launched(folder, data, epochs=1, max_length=15, keep_weights=True, learning_rate=1e-3), tmp_path / "run")
    kept = tmp_path / "run" / "weights"
    model, tokenizer = Classifier.from_pretrained(kept), transformers.AutoTokenizer.from_pretrained(kept)
    assert (sorted(model.config.id2label.values()), tokenizer.model_max_length) == (sorted(LABELS), 15)
    np.testing.assert_allclose(np.stack(read(tmp_path / "run")["logits"]), stock(model, tokenizer, data), atol=1e-4)


def test_a_trainers_folders_are_a_sweep_by_step_with_the_tokenizer_beside_them_or_named(workspace, base, tmp_path):
    data, tokenizer, expected = own(tmp_path), tokenizer_for("bert"), {}
    for step in (1000, 500):
        torch.manual_seed(step)
        model = Classifier.from_config(transformers.AutoConfig.from_pretrained(base))
        model.save_pretrained(tmp_path / "out" / f"checkpoint-{step}")
        expected[step] = stock(model, tokenizer, data)
    shutil.copytree(tmp_path / "out", tmp_path / "bare")
    tokenizer.save_pretrained(tmp_path / "out")
    study = tmp_path / "study.yaml"
    start = "name: s\ndata: {own: {train: own.csv, validation: own.csv}}\ntraining: {epochs: 0}\nrecipes:\n"
    study.write_text(start + "- {model: bare/checkpoint-500}")
    with pytest.raises(EvalcoreError, match="`tokenizer"):
        evalcore.launch(study)
    study.write_text(
        start + "- {name: a, model: out/checkpoint-*}\n- {name: b, model: bare/checkpoint-*, tokenizer: base}"
    )
    evalcore.run(study)
    protocol_results = Results.load(workspace, ["s"]).read()
    found = by_any_step(protocol_results.results.runs, protocol_results.scores)
    gold = data.read("validation")["label"].to_numpy()
    accuracy = {step: 100 * np.mean(found.argmax(axis=1) == gold) for step, found in expected.items()}
    assert found[["variant", "step", "value"]].to_numpy().tolist() == [
        [name, step, pytest.approx(accuracy[step])] for name in "ab" for step in (500, 1000)
    ]
    for scored in protocol_results.runs:
        ours = np.stack(protocol_results.results.predictions(scored.run, "validation")["logits"])
        np.testing.assert_allclose(ours, expected[int(scored.model.rpartition("-")[2])], atol=1e-4)
