"""Defaults that fit a user's own data: the unit of a score, the length of the texts, and a model's own pooling."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from evalcore.config.training import Training
from evalcore.data.sources import load_and_store_user_data
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network
from evalcore.models.facts import inspect_checkpoint
from evalcore.planning.checkpoints import local_checkpoint
from evalcore.runners.predicting import predict_file
from evalcore.training.checks.probe import check_model_on_task
from tests.support import TINY, make_spec, read, run, small_dataset

ROOMS = np.arange(40) % 7


def own(tmp_path, labels, texts=None):
    texts = texts or [f"a house with {rooms} rooms, number {index}" for index, rooms in enumerate(ROOMS)]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "a.csv", index=False)
    return load_and_store_user_data("mine", DatasetConfig(train=str(tmp_path / "a.csv")), tmp_path / "data")


def predicted(folder, data, tmp_path):
    data.read("validation")[["text"]].to_csv(tmp_path / "new.csv", index=False)
    return predict_file(local_checkpoint(folder), DatasetConfig(train=str(tmp_path / "new.csv")))[0][
        "prediction"
    ].tolist()


def stock_inputs(folder, data):
    texts = data.read("validation")["text"].tolist()
    return transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_regression_is_the_same_in_any_unit_and_predicts_in_the_users_unit(tmp_path, shrunken, family):
    said = {}
    for name, labels in {"rooms": ROOMS + 0.5, "dollars": 250_000.5 + 40_000 * (ROOMS + 0.5)}.items():
        data = own(tmp_path, labels)
        run(make_spec(data, shrunken(family), keep_weights=True), tmp_path / name)
        said[name] = read(tmp_path / name)["prediction"].tolist()
    assert said["dollars"] == pytest.approx(250_000.5 + 40_000 * np.array(said["rooms"]), rel=1e-5)
    folder = tmp_path / "dollars/weights"
    if family == "bert":
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        assert model(**stock_inputs(folder, data)).logits[:, 0].tolist() == pytest.approx(said["dollars"], rel=1e-5)
    assert predicted(folder, data, tmp_path) == pytest.approx(said["dollars"], rel=1e-5)


@pytest.mark.parametrize(
    ("words", "given", "expected"),
    [(126, None, (128, 0)), (127, None, (160, 0)), (600, None, (512, 0.1)), (200, 64, (64, 0.1))],
)
def test_max_length_covers_the_texts_as_far_as_the_model_takes_them(tmp_path, words, given, expected):
    texts = [f"{'so ' * (words - 1 if index < 4 else 3)}{index}" for index in range(40)]
    spec = make_spec(own(tmp_path, ROOMS % 2, texts), TINY)
    found = check_model_on_task(spec.model, spec.data, Training(max_length=given), set())
    assert (found.max_length, found.cut_share) == expected


def sentence_model(tmp_path, source, mode):
    folder = shutil.copytree(source, tmp_path / mode)
    (folder / "1_Pooling").mkdir()
    modes = {f"pooling_mode_{name}": name == mode for name in ("cls_token", "mean_tokens", "max_tokens", "lasttoken")}
    (folder / "1_Pooling/config.json").write_text(json.dumps(modes))
    modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "config.json").write_text((folder / "config.json").read_text() + " " * len(mode))
    return folder


@pytest.mark.parametrize("mode", ["mean_tokens", "cls_token", "lasttoken"])
def test_a_sentence_transformers_model_is_read_through_its_own_pooling(tmp_path, shrunken, mode):
    texts = [f"{'very ' * rooms}large house {index}" for index, rooms in enumerate(ROOMS)]
    data, source = own(tmp_path, ROOMS % 3, texts), sentence_model(tmp_path, shrunken("bert"), mode)
    spec = make_spec(data, source, keep_weights=True)
    facts = inspect_checkpoint(spec.model)
    written = Training(**spec.training.as_written())
    assert facts.fit(small_dataset(tmp_path).task, written).pooling is None
    assert facts.fit(data.task, Training(pooling="head")).pooling is None
    spec = spec.model_copy(update={"training": facts.fit(data.task, written)})
    assert run(spec, tmp_path / "run").provenance.path != "stock"
    kept = transformers.AutoModelForTokenClassification.from_pretrained(folder := tmp_path / "run/weights")
    inputs = stock_inputs(folder, data)
    states, mask = kept.base_model(**inputs).last_hidden_state, inputs["attention_mask"]
    vectors = {
        "mean_tokens": (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True),
        "cls_token": states[:, 0],
        "lasttoken": states[torch.arange(len(mask)), mask.sum(dim=1) - 1],
    }
    stored = read(tmp_path / "run")
    np.testing.assert_allclose(np.stack(stored["logits"]), kept.classifier(vectors[mode]).detach(), atol=1e-5)
    assert predicted(folder, data, tmp_path) == stored["prediction"].map(str).tolist()
    assert build_network(make_spec(data, folder)).head.pooling is None  # a new head drops the old one's


def test_an_unsupported_pooling_is_asked_about(tmp_path, shrunken):
    spec = make_spec(own(tmp_path, ROOMS % 2), sentence_model(tmp_path, shrunken("bert"), "max_tokens"))
    with pytest.raises(EvalcoreError, match=r"its own pooling is max_tokens.*`pooling: head`"):
        inspect_checkpoint(spec.model).fit(spec.data.task, Training())
