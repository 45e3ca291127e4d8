"""Run ids and predictions that must not move. `pytest tests/pinned --pin` adds those of new cases."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalcore.config.model_facts import ModelFacts
from evalcore.config.study import Study
from evalcore.config.study_file import PRESET_TITLES, preset
from evalcore.config.sweep import expand_study
from evalcore.data.catalogue import find_task
from evalcore.data.dataset import Dataset, fingerprint_rows
from evalcore.pretraining.training.run import pretrain
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.spec import RunSpec
from tests.support import make_spec, read, run, small_dataset, small_pretraining

SETTINGS = [
    {},
    {"learning_rate": 1e-4, "batch_size": 7, "gradient_accumulation": 2, "epochs": 5, "max_length": 64},
    {"warmup": 0.1, "schedule": "cosine", "weight_decay": 0.1, "clip": 0, "layer_decay": 0.9},
    {"max_train_rows": 50, "max_eval_rows": 20, "holdout": 0.1, "pick_epoch": "best", "stride": 32},
    {"precision": "bf16", "keep_weights": True, "predict_test": True},
    {"freeze_encoder": True, "aux_lm": {"weight": 1}},
    {"istar": {"weight": -3}},
    {"istar": {"weight": 0.5, "shrinkage": 0, "layer": 2, "reference_points": 1000}},
    {"istar": {"weight": 0, "layer": 1}, "cosreg": {"weight": 0}, "aux_lm": {"weight": 0}},
    {"istar": {"weight": 1}, "cosreg": {"weight": -1}, "aux_lm": {"weight": 0.5}},
    {"aux_lm": None},
    {"from_scratch": True, "transfer_layers": 1},
    {"transfer_layers": 0},
    {"lstm": True, "from_scratch": True},
    {"geometry_only": True, "istar": {"weight": 1}, "predict_test": True},
    {"geometry_only": True, "zero_shot": True},
    {"zero_shot": True, "max_train_rows": 9, "epochs": 2},
    {"epochs": 0, "head_labels": {"a": "entailment", "b": "not_entailment"}, "learning_rate": 0.1},
    {"lora": {}},
    {"lora": {"rank": 4, "targets": ["query", "value"]}, "dropout": 0.2, "adam_beta2": 0.98, "label_smoothing": 0.1},
]
RUNS = {
    "classification": ("bert", "sample_entailment", {}),
    "regression": ("bert", "sample_similarity", {"pick_epoch": "best", "holdout": 0.2}),
    "span": ("bert", "squad_v2", {"max_length": 24, "stride": 4}),
    "choice": ("bert", "race", {}),
    "istar": ("bert", "sample_reviews", {"istar": {"weight": 3}, "weight_decay": 0.1}),
    "cosreg": ("bert", "sample_reviews", {"cosreg": {"weight": 3}, "batch_size": 4, "gradient_accumulation": 2}),
    "aux_lm": ("gpt2", "sample_reviews", {"aux_lm": {"weight": 0.5}}),
    "decoder regression": ("gpt2", "sample_similarity", {"transfer_layers": 1}),
    "decoder choice": ("gpt2", "story_cloze", {"lstm": True}),
    "lora": ("bert", "sample_reviews", {"lora": {}}),
    "zero-shot": ("gpt2", "story_cloze", {"zero_shot": True}),
}


@pytest.fixture
def pinned(request):
    def value(file, key, found):
        path = Path(__file__).with_name(file)
        known = json.loads(path.read_text()) if path.exists() else {}
        if key not in known and request.config.getoption("--pin"):
            known[key] = found
            lines = (f"{json.dumps(name)}: {json.dumps(item)}" for name, item in known.items())
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return known[key]

    return value


def run_ids(study, causal, tasks=None, max_length=400):
    sizes = dict.fromkeys(("layers", "width", "vocabulary", "parameters", "parameters_per_token"), 12)
    kinds = ("classification", "regression", "span", "choice")
    head = "AutoModelForSequenceClassification"
    facts = ModelFacts(
        family="any", causal=causal, kinds=kinds, head=head, head_labels=("a", "b"), max_length=max_length, **sizes
    )
    for cell in expand_study(study, tasks):
        task = (tasks or {}).get(cell.task) or find_task(cell.task).task
        data = Dataset(task=task, fingerprint=cell.task, source="", rows={}, mean_characters=1, root=Path())
        model = Checkpoint(source="a/b", revision=cell.model, local=False)
        yield RunSpec(model=model, data=data, training=facts.fit(task, cell.written), seed=cell.seeds[-1]).id


@pytest.mark.parametrize("settings", SETTINGS, ids=json.dumps)
def test_run_ids(settings, pinned):
    tasks = ["rte"] if "head_labels" in settings else ["rte", "cola", "stsb", "squad_v2", "race", "mine"]
    own = {"mine": find_task("mrpc").task.model_copy(update={"name": "mine"})}
    found = []
    for protocol, causal in (("amos", True), ("gpt1", True), ("gpt1", False)):
        if causal or not settings.keys() & {"zero_shot", "lstm"}:
            recipes = [{"model": "m"} | settings]
            study = Study(name="s", protocol=protocol, data={"mine": "x.csv"}, tasks=tasks, recipes=recipes)
            found += run_ids(study, causal, own)
    assert found == pinned("ids.json", json.dumps(settings), found)


@pytest.mark.parametrize("name", PRESET_TITLES)
def test_run_ids_of_presets(name, pinned):
    ids = run_ids(preset(name), causal=name.startswith("gpt1"), max_length=512 if name == "amos-paper" else 400)
    found = fingerprint_rows(pd.DataFrame({"id": list(ids)}))
    assert found == pinned("ids.json", name, found)


@pytest.mark.parametrize("name", RUNS)
def test_predictions(name, shrunken, tmp_path, pinned):
    family, task, settings = RUNS[name]
    data = small_dataset(tmp_path, task, train=16, validation=6)
    run(make_spec(data, shrunken(family), epochs=2, learning_rate=3e-3, **settings), tmp_path / "run")
    predictions, curve = read(tmp_path / "run"), read(tmp_path / "run", "curve")
    column = next(column for column in ("logits", "null_margin", "prediction") if column in predictions)
    found = {column: np.hstack(predictions[column][:6]).tolist()} | curve.to_dict("list")
    expected = pinned("predictions.json", name, found)
    assert list(found) == list(expected)
    for key, values in found.items():  # another CPU rounds differently
        assert values == pytest.approx(expected[key], rel=1e-3, abs=2e-4), key


def test_pretraining(tmp_path, pinned):
    result = pretrain(small_pretraining(tmp_path, steps=6), tmp_path / "job")
    found = list(result.perplexity.values())
    assert found == pytest.approx(pinned("predictions.json", "pre-training", found), rel=1e-3)
