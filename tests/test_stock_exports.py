"""An exported model gives its run's predictions without evalcore, by the code in its own card."""

import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import expit, softmax

from evalcore.data.sources import SAMPLE
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.kinds.classification import head as classification
from evalcore.kinds.multilabel import head as multilabel
from evalcore.planning.checkpoints import local_checkpoint, resolve_checkpoint
from evalcore.pretraining.training.run import pretrain
from evalcore.report import model_export
from evalcore.runners.predicting import load_predictor, predict_file
from evalcore.runs.input_format import INPUT_FORMAT_FILE, InputFormat
from tests import inline
from tests.support import questions, read, small_pretraining, tagged_sentences, topic_rows

TRAINING = {"epochs": 2, "batch_size": 8, "learning_rate": 3e-3, "max_length": 16, "keep_weights": True}
THRESHOLD = {"holdout": 0.3, "pick_threshold": True}


def sample(name):
    return pd.read_csv(SAMPLE / name / "train.tsv", sep="\t", quoting=3)[:80]


def data_of(kind):
    if kind == "symmetric":
        return {"tasks": ["sample_similarity"]}
    if kind == "tagging":
        return {"data": {"own": pd.DataFrame(tagged_sentences(60), columns=["words", "tags"])}}
    if kind == "span":
        rows = [(asked, context, answers[0]) for asked, context, answers, _ in questions(60, unanswerable=False)]
        return {"data": {"own": pd.DataFrame(rows, columns=["question", "context", "answer"])}}
    reviews = sample("reviews").set_axis(["text", "label"], axis=1)
    reviews["label"] = (reviews["label"] == "positive").astype(int)
    frames = {
        "one text": reviews,
        "pair": reviews.assign(text2=reviews["text"][::-1].tolist()),
        "regression": reviews.assign(label=50.5 + reviews["text"].str.len() / 7),
        "multilabel": topic_rows(80),
        "choice": reviews.rename(columns={"text": "context"}).assign(
            options=[["Good.", "Not at all."]] * 80, label=reviews["label"].map({0: "B", 1: "A"})
        ),
    }
    return {"data": {"own": frames[kind]}}


def exported(workspace, folder, kind, model, as_adapter=False, **settings):
    """Train and export. Return the scored rows, the run's predictions, and the names that the card's code defines."""
    recipe = {"name": "r", "model": str(model)} | TRAINING | {"max_train_rows": 48, "max_eval_rows": 16} | settings
    results = inline.run(workspace, seeds=[1], recipes=[recipe], **data_of(kind))
    chosen = model_export.choose_run(results.read(), None, None, None)
    with mock.patch.object(model_export, "in_subprocess", lambda function: function):
        chosen.write(folder, as_adapter)
    predictions = read(results.files[chosen.run.run].folder).query("split == 'validation'")
    names = {"THIS_FOLDER": str(folder)}
    for code in re.findall("```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL):
        exec(code, names)
    return chosen.spec.data.read("validation").loc[predictions["row"]], predictions, names


def assert_the_pipeline_predicts(rows, predictions, classifier):
    inputs = [{"text": row.text, "text_pair": row.text2} if "text2" in rows else row.text for row in rows.itertuples()]
    answers = classifier(inputs, batch_size=4)
    if "label_logits" in predictions:
        chosen = [{label["label"] for label in answer if label["score"] > 0.5} for answer in answers]
        assert chosen == list(map(set, predictions["prediction"]))
    elif "logits" in predictions:
        assert [classifier.model.config.label2id[answer["label"]] for answer in answers] == list(
            predictions["prediction"]
        )
    else:
        assert [answer["score"] for answer in answers] == pytest.approx(list(predictions["prediction"]), abs=1e-3)
    return answers


@pytest.mark.parametrize(
    ("family", "kind", "settings", "is_stock"),
    [
        ("bert", "pair", {}, True),
        ("bert", "regression", {"lora": {}}, True),
        ("bert", "one text", {"pooling": "mean"}, False),
        ("bert", "one text", {"freeze_encoder": True, "precision": "bf16"}, True),
        ("bert", "pair", {"prefix": "query: "}, False),
        ("gpt2", "one text", {"prefix": "It was: "}, False),
        ("gpt2", "one text", {}, True),
        ("gpt2", "pair", {"max_length": 15}, True),
        ("gpt2", "regression", {}, False),
        ("gpt2", "symmetric", {}, False),
        ("llama", "multilabel", {"lora": {}}, True),
        ("llama", "one text", {"lora": {}, "quantize": "4bit"}, True),
    ],
    ids=str,
)
def test_the_pipeline_gives_the_runs_predictions(shrunken, workspace, tmp_path, family, kind, settings, is_stock):
    rows, predictions, names = exported(workspace, tmp_path / "out", kind, shrunken(family), **settings)
    answers = assert_the_pipeline_predicts(rows, predictions, names["classifier"])
    if "logits" in predictions:
        probabilities = softmax(np.stack(predictions["logits"]), axis=1).max(axis=1)
        tolerance = 0.01 if "precision" in settings else 1e-4
        assert [answer["score"] for answer in answers] == pytest.approx(probabilities, abs=tolerance)
    assert (type(names["classifier"]) is transformers.TextClassificationPipeline) == is_stock
    if not is_stock:  # It must not run without the folder's code, since it would predict something else.
        with pytest.raises(ValueError, match="trust_remote_code"):
            transformers.pipeline("text-classification", tmp_path / "out")


@pytest.mark.parametrize("kind", ["one text", "multilabel"])
@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_a_picked_threshold_is_in_the_model(shrunken, workspace, tmp_path, monkeypatch, family, kind):
    def pick_a_quantile(head, holdout, wanted_precision):
        """That one splits the predictions even of a model that has learnt little."""
        if "logits" in holdout:
            head.threshold = float(np.median(softmax(np.stack(holdout["logits"]), axis=1)[:, 1]))
        else:
            head.threshold = float(np.quantile(expit(np.stack(holdout["label_logits"])), 0.8))
        return {"threshold": head.threshold}

    for module in (classification, multilabel):
        monkeypatch.setattr(module.Head, "pick_threshold", pick_a_quantile)
    rows, predictions, names = exported(workspace, tmp_path / "out", kind, shrunken(family), **THRESHOLD)
    logits = np.stack(predictions["logits" if kind == "one text" else "label_logits"])
    at_one_half = logits.argmax(axis=1) if kind == "one text" else (logits > 0).sum(axis=1)
    picked = predictions["prediction"] if kind == "one text" else predictions["prediction"].map(len)
    assert (at_one_half != picked).any(), "The threshold must change some prediction."
    assert_the_pipeline_predicts(rows, predictions, names["classifier"])
    assert (type(names["classifier"]) is transformers.TextClassificationPipeline) == (family != "gpt2")

    rows[["text"]].to_csv(tmp_path / "new.csv", index=False)
    predicted, _ = predict_file(local_checkpoint(tmp_path / "out"), DatasetConfig(train=str(tmp_path / "new.csv")))
    if kind == "one text":
        assert list(map(int, predicted["prediction"])) == list(picked)
        assert list(predicted["confidence"]) == pytest.approx(
            softmax(logits, axis=1)[range(len(rows)), picked], abs=1e-4
        )


def test_the_pipeline_cleans_text_as_a_decoders_pre_training_did(workspace, tmp_path):
    pretrain(small_pretraining(tmp_path, steps=2, split_words=True), tmp_path / "pre")
    rows, predictions, names = exported(workspace, tmp_path / "out", "one text", tmp_path / "pre/step-2")
    answers = assert_the_pipeline_predicts(rows, predictions, names["classifier"])
    probabilities = softmax(np.stack(predictions["logits"]), axis=1).max(axis=1)
    assert [answer["score"] for answer in answers] == pytest.approx(probabilities, abs=1e-5)


def test_the_pipeline_gives_the_runs_tags(shrunken, workspace, tmp_path):
    rows, predictions, _ = exported(workspace, tmp_path / "out", "tagging", shrunken("bert"), lora={}, max_length=64)
    tagger = transformers.pipeline("token-classification", tmp_path / "out", ignore_labels=[])
    for words, tags in zip(rows["words"], predictions["prediction"], strict=True):
        pieces = tagger(" ".join(words))
        assert [piece["entity"] for piece in pieces if not piece["word"].startswith("##")] == list(tags)


def test_stock_classes_give_the_runs_choices_and_spans(shrunken, workspace, tmp_path):
    """transformers has no pipeline for either."""
    rows, predictions, _ = exported(workspace, tmp_path / "choice", "choice", shrunken("bert"), lora={}, max_length=64)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "choice")
    model = transformers.AutoModelForMultipleChoice.from_pretrained(tmp_path / "choice").requires_grad_(False)
    for row, expected in zip(rows.itertuples(), predictions["logits"], strict=True):
        pairs = tokenizer([row.text] * 2, list(row.options), padding=True, return_tensors="pt")
        np.testing.assert_allclose(
            model(**{name: ids[None] for name, ids in pairs.items()}).logits[0], expected, atol=1e-4
        )

    settings = {"lora": {}, "max_length": 64, "stride": 8, "epochs": 8, "learning_rate": 0.03}
    rows, predictions, _ = exported(workspace, tmp_path / "span", "span", shrunken("bert"), **settings)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(tmp_path / "span")
    for row, expected in zip(rows.itertuples(), predictions["prediction"], strict=True):
        inputs = tokenizer(row.text, row.text2, return_tensors="pt")
        output = model(**inputs)
        in_context = torch.tensor([part == 1 for part in inputs.sequence_ids()])
        scores = output.start_logits[0, :, None] + output.end_logits[0]
        is_allowed = (in_context[:, None] & in_context).triu().tril(29)
        start, end = divmod(int(scores.masked_fill(~is_allowed, -torch.inf).argmax()), len(scores))
        assert row.text2[inputs.token_to_chars(start).start : inputs.token_to_chars(end).end] == expected


@pytest.mark.parametrize(
    ("family", "settings", "tolerance"),
    [
        ("roberta", {"lora": {"targets": "all-linear"}}, 1e-4),
        ("gpt2", {}, 1e-4),
        ("llama", {"precision": "bf16"}, 0.05),
        ("llama", {"quantize": "4bit"}, 1e-4),
        ("distilbert", {"quantize": "4bit"}, 1e-4),
    ],
    ids=str,
)
@pytest.mark.usefixtures("plain_four_bits")
def test_peft_loads_an_exported_adapter(shrunken, workspace, tmp_path, family, settings, tolerance):
    folder = tmp_path / "out"
    rows, predictions, names = exported(
        workspace, folder, "one text", shrunken(family), True, **{"lora": {}} | settings
    )
    assert sum(path.stat().st_size for path in folder.glob("*.safetensors")) < 50_000
    with torch.no_grad():
        found = names["model"](
            **names["tokenizer"](list(rows["text"]), padding=True, truncation=True, return_tensors="pt")
        )
    expected = np.stack(predictions["logits"])
    np.testing.assert_allclose(found.logits.float(), expected, atol=tolerance)

    rows[["text"]].to_csv(tmp_path / "new.csv", index=False)
    predicted, _ = predict_file(resolve_checkpoint(str(folder)), DatasetConfig(train=str(tmp_path / "new.csv")))
    assert list(predicted["confidence"]) == pytest.approx(softmax(expected, axis=1).max(axis=1), abs=tolerance)


def test_only_a_lora_run_exports_an_adapter(shrunken, workspace, tmp_path):
    with pytest.raises(EvalcoreError, match="does not use LoRA"):
        exported(workspace, tmp_path / "out", "one text", shrunken("bert"), as_adapter=True)


@pytest.mark.parametrize(
    ("family", "kind", "settings"),
    [
        ("bert", "pair", {"pooling": "mean"}),
        ("bert", "one text", THRESHOLD),
        ("bert", "tagging", {}),
        ("bert", "span", {"max_length": 48}),
        ("bert", "choice", {}),
        ("gpt2", "symmetric", {}),
        ("llama", "multilabel", THRESHOLD),
    ],
    ids=str,
)
def test_a_long_file_is_packed_and_gets_the_stock_paths_predictions(
    shrunken, workspace, tmp_path, monkeypatch, family, kind, settings
):
    rows, _, _ = exported(workspace, tmp_path / "out", kind, shrunken(family), **settings)
    rows = pd.concat([rows] * 12, ignore_index=True)
    usage = InputFormat.model_validate_json((tmp_path / "out" / INPUT_FORMAT_FILE).read_bytes())
    found = {}
    for path in ("stock", "packed"):
        monkeypatch.setenv("EVALCORE_PATH", path)
        _, predict = load_predictor(local_checkpoint(tmp_path / "out"), usage, "cpu", may_pack=True)
        found[path] = predict(rows, None)[0]
        assert predict.args[0].layout in ({"stock"} if path == "stock" else {"packed", "trimmed"})
    pd.testing.assert_frame_equal(found["packed"], found["stock"], atol=1e-4)
