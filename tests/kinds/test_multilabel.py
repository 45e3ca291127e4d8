from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import expit
from sklearn.metrics import accuracy_score, f1_score

from evalcore import Study
from evalcore.config.sweep import expand_study
from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from tests.support import TOPICS, make_spec, predictions_in, read, run, small_dataset, topic_rows

ROWS = topic_rows(14)
MATRIX = np.array([[topic in row for topic in TOPICS] for row in ROWS["labels"]])
SKLEARN = {
    "macro_f1": partial(f1_score, average="macro", zero_division=0),
    "micro_f1": partial(f1_score, average="micro", zero_division=0),
    "exact_match": accuracy_score,
}


def load(tmp_path, frame, name="a.csv", **fields):
    path = tmp_path / name
    writers = {".csv": partial(frame.to_csv, index=False), ".json": frame.to_json, ".parquet": frame.to_parquet}
    writers[path.suffix](path)
    return load_user_data("mine", DatasetConfig(train=str(path), **fields))


@pytest.mark.parametrize(
    ("name", "frame", "fields"),
    [
        *[(name, ROWS, {}) for name in ("a.json", "a.parquet", "a.csv")],
        *[("a.csv", ROWS.assign(labels=ROWS["labels"].map(mark.join)), {}) for mark in (",", "; ", "|", " ")],
        ("a.csv", ROWS.assign(labels=ROWS["labels"].map(np.array)), {}),
        ("a.csv", ROWS[["text"]].join(pd.DataFrame(MATRIX.astype(int), columns=TOPICS)), {}),
        ("a.parquet", ROWS[["text"]].join(pd.DataFrame(MATRIX, columns=TOPICS)), {}),
        ("a.json", ROWS.assign(labels=MATRIX.astype(int).tolist()), {"label_names": TOPICS}),
        (
            "a.csv",
            ROWS.assign(labels=[",".join(map(str, np.flatnonzero(row))) for row in MATRIX]),
            {"label_names": TOPICS, "kind": "multilabel"},
        ),
    ],
)
def test_every_form_gives_the_same_labels(tmp_path, name, frame, fields):
    loaded = load(tmp_path, frame, name, **fields)
    assert (loaded.task.kind, loaded.task.labels, loaded.warnings) == ("multilabel", TOPICS, [])
    assert loaded.whole["label"].tolist() == ROWS["labels"].tolist()


def test_a_class_with_a_comma_in_its_name_is_one_class(tmp_path):
    loaded = load(tmp_path, ROWS.assign(labels=["Arts, Music", "Sport"] * 7))
    assert (loaded.task.kind, loaded.task.labels, loaded.warnings) == ("classification", ("arts, music", "sport"), [])


def test_values_that_may_be_several_labels_are_asked_about(tmp_path):
    frame = ROWS.assign(labels=["a|b", "b|c"] * 7)
    with pytest.raises(EvalcoreError, match=r"'a\|b' could be one class or several labels"):
        load(tmp_path, frame)
    assert load(tmp_path, frame, kind="classification").task.labels == ("a|b", "b|c")
    assert load(tmp_path, frame, kind="multilabel").task.labels == ("a", "b", "c")


def test_a_row_without_labels_is_kept_with_a_warning_and_a_wrong_flag_is_refused(tmp_path):
    loaded = load(tmp_path, ROWS.assign(labels=[[], *ROWS["labels"][1:]]), "a.json")
    assert loaded.whole["label"][0] == [] and "with no label" in loaded.warnings[0]
    marks = ROWS[["text"]].join(pd.DataFrame(MATRIX * [1, 1, -1], columns=TOPICS))
    with pytest.raises(EvalcoreError, match="is '-1', where 0 or 1 is expected"):
        load(tmp_path, marks, kind="multilabel", options=TOPICS)


def test_metrics_equal_scikit_learns_on_any_resample(tmp_path):
    kind, random = kind_of(load(tmp_path, ROWS).task), np.random.default_rng(0)
    gold, runs = random.random((60, 3)) < [0.5, 0.2, 0], random.random((2, 60, 3)) < [0.4, 0.1, 0]
    weights = np.stack([np.ones(60), np.bincount(random.integers(60, size=60), minlength=60)])
    for name, score in SKLEARN.items():
        expected = [[score(gold, said, sample_weight=draw) for draw in weights] for said in runs]
        np.testing.assert_allclose(scorer_of(kind.task).metrics[name].weighted(gold, runs, weights), expected)


def test_predictions_come_as_names_ids_or_marks(tmp_path):
    loaded, path = load(tmp_path, ROWS, label_names=TOPICS), tmp_path / "p.json"
    for said in (ROWS["labels"].map("|".join), list(map(np.flatnonzero, MATRIX)), MATRIX.astype(int).tolist()):
        pd.DataFrame({"prediction": said}).to_json(path, orient="records")
        assert predictions_in(path, loaded.task, loaded.whole)["prediction"].tolist() == ROWS["labels"].tolist()


def test_a_run_learns_and_its_kept_model_gives_its_predictions_in_stock(tmp_path):
    data = small_dataset(tmp_path, "multilabel", 112, 28)
    result = run(make_spec(data, epochs=5, learning_rate=1e-3, keep_weights=True), tmp_path / "run")
    kept = tmp_path / "run" / "weights"
    model, rows = transformers.AutoModelForSequenceClassification.from_pretrained(kept), data.read("validation")
    inputs = transformers.AutoTokenizer.from_pretrained(kept)(rows["text"].tolist(), padding=True, return_tensors="pt")
    with torch.no_grad():
        said = (model(**inputs).logits > 0).numpy()
    assert (model.config.problem_type, tuple(model.config.id2label.values())) == ("multi_label_classification", TOPICS)
    assert read(tmp_path / "run")["prediction"].map(list).tolist() == [np.array(TOPICS)[row].tolist() for row in said]
    gold = [[topic in row for topic in TOPICS] for row in rows["label"]]
    metrics = result.splits["validation"].metrics
    assert metrics == pytest.approx({name: 100 * score(gold, said) for name, score in SKLEARN.items()})
    assert metrics["macro_f1"] > 90


def test_a_threshold_is_picked_on_the_holdout_alone(tmp_path):
    data = small_dataset(tmp_path, "multilabel", 112, 28)
    result = run(make_spec(data, epochs=2, holdout=0.3, pick_threshold=True), tmp_path / "run")
    threshold, kind = result.provenance.threshold, kind_of(data.task)
    rows = dict(list(read(tmp_path / "run").groupby("split")))
    gold, chances = kind.as_array(rows["holdout"]["label"]), expit(np.stack(rows["holdout"]["label_logits"]))
    scores = {step / 20: SKLEARN["macro_f1"](gold, chances > step / 20) for step in range(1, 20)}
    assert scores[threshold] == pytest.approx(max(scores.values()))
    for found in rows.values():
        assert np.array_equal(kind.as_array(found["prediction"]), expit(np.stack(found["label_logits"])) > threshold)


def test_a_threshold_needs_a_holdout_which_the_study_may_give(tmp_path):
    tasks, recipe = {"mine": load(tmp_path, ROWS).task}, {"model": "m", "pick_threshold": True}
    study = Study(name="s", data={"mine": "a.csv"}, recipes=[recipe])
    assert expand_study(study.changed(training={"holdout": 0.1}), tasks)[0].training.pick_threshold
    with pytest.raises(EvalcoreError, match="needs a holdout"):
        expand_study(study, tasks)


def test_goemotions_is_read_as_it_is_published(data_dir):
    folder = data_dir / "GoEmotions"
    names, files = (folder / "labels.txt").read_text().split(), {"train": "train.tsv", "validation": "dev.tsv"}
    fields = {split: str(folder / name) for split, name in files.items()}
    loaded = load_user_data(
        "go", DatasetConfig(**fields, header=False, text=1, text2="none", label=2, label_names=names, copies="keep")
    )
    assert (loaded.task.kind, len(loaded.task.labels)) == ("multilabel", 28)
    for split, name in files.items():
        expected = pd.read_csv(folder / name, sep="\t", header=None, keep_default_na=False)
        assert loaded.splits[split]["text"].tolist() == expected[0].str.strip().tolist()
        assert loaded.splits[split]["label"].tolist() == [
            [names[number] for number in sorted(map(int, cell.split(",")))] for cell in expected[1]
        ]
