"""Metrics of probabilities, thresholds, and labels to check."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax
from sklearn import metrics as sk
from torchmetrics.functional.classification import multiclass_calibration_error

import evalcore
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.task import Task
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.models.head import head_of
from evalcore.planning.checkpoints import local_checkpoint
from evalcore.planning.user_code import add_missing_metrics
from evalcore.report import model_export
from evalcore.report.charts import sheet_of
from evalcore.report.exports import FORMATS
from evalcore.results.loading import Results
from evalcore.runners.predicting import predict_file
from tests import inline
from tests.support import TINY


def task_of(classes, kind="classification", **fields):
    return Task(name="t", title="t", kind=kind, metrics=("macro_f1",), labels=tuple("abcd"[:classes]), **fields)


@pytest.mark.parametrize(("classes", "positive"), [(2, 1), (2, 0), (4, 1)])
def test_the_metrics_equal_scikit_learns_and_torchmetrics_also_on_a_bootstrap_draw(classes, positive):
    random = np.random.default_rng(0)
    gold = random.integers(classes, size=300)
    logits = np.round(random.normal(size=(300, classes)) + np.eye(classes)[gold], 1) + np.arange(classes) / 1000
    run = pd.DataFrame({"label": gold, "prediction": logits.argmax(axis=1), "logits": list(logits)})
    for counts in (np.ones(300, int), random.poisson(size=300)):
        rows = np.repeat(np.arange(300), counts)
        true, probabilities = gold[rows], softmax(logits[rows], axis=1)
        truth, scores = np.eye(classes)[true], probabilities
        if classes == 2:
            truth, scores = truth[:, positive], scores[:, positive]
        expected = {
            "ece": float(multiclass_calibration_error(torch.tensor(probabilities), torch.tensor(true), classes, 10)),
            "log_loss": sk.log_loss(true, probabilities),
            "auroc": sk.roc_auc_score(truth, scores),
            "average_precision": sk.average_precision_score(truth, scores),
        }
        if classes == 2:
            expected["precision"] = sk.precision_score(true, run["prediction"][rows], pos_label=positive)
            expected["recall"] = sk.recall_score(true, run["prediction"][rows], pos_label=positive)
        scorer = scorer_of(task_of(classes, positive=positive))
        assert {
            name: scorer.scorer(name, [run])(counts[None] * 1.0).item() / 100 for name in expected
        } == pytest.approx(expected, abs=1e-6)


def test_several_labels_have_the_mean_area_of_each():
    random, task = np.random.default_rng(0), task_of(3, "multilabel")
    truth = random.random((80, 3)) < 0.4
    logits = random.normal(size=(80, 3)) + truth
    run = head_of(task).predictions(logits).assign(label=[np.array(task.labels)[row].tolist() for row in truth])
    for name, metric in {"auroc": sk.roc_auc_score, "average_precision": sk.average_precision_score}.items():
        assert scorer_of(task).scorer(name, [run])(np.ones((1, 80))).item() == pytest.approx(
            100 * metric(truth, expit(logits))
        )


@pytest.fixture
def two_models(tmp_path):
    """Both give the same answers, but one is far too sure of them."""
    random = np.random.default_rng(0)
    margins = random.normal(scale=1.5, size=600)
    labels = np.where(random.random(600) < expit(margins), "spam", "ham")
    pd.DataFrame({"text": [f"mail {row}" for row in range(600)], "label": labels, "right": "x"}).to_csv(
        tmp_path / "own.csv", index=False
    )
    pd.DataFrame({"prob_spam": expit(margins)}).to_csv(tmp_path / "honest.csv", index=False)
    said = np.where(margins > 0, "spam", "ham")
    pd.DataFrame(
        {"prediction": said, "probability ham": expit(-5 * margins), "probability spam": expit(5 * margins)}
    ).to_csv(tmp_path / "sure.csv", index=False)
    pd.DataFrame({"prediction": said}).to_csv(tmp_path / "bare.csv", index=False)
    recipes = [
        {"name": name, "predictions": tmp_path / f"{name}.csv", "deterministic": True}
        for name in ("sure", "honest", "bare")
    ]
    data = {"own": dict.fromkeys(["train", "validation"], tmp_path / "own.csv")}
    return {"data": data, "recipes": recipes, "baseline": "sure"}, labels == "spam", expit(margins)


def test_a_lower_loss_is_better_and_imported_probabilities_count(workspace, two_models):
    fields, truth, honest = two_models
    brier = {"function": "sklearn.metrics:brier_score_loss", "probabilities": True, "lower_is_better": True}
    inline.run(workspace, **fields, columns=["log_loss", "auroc"], metrics={"brier": brier}, margin=1)
    add_missing_metrics(workspace, "s")
    sheet = sheet_of(Results.load(workspace, ["s"]).read(), None)
    cells = sheet.table.rows[1].cells
    expected = [sk.log_loss(truth, honest), sk.roc_auc_score(truth, honest), sk.brier_score_loss(truth, honest)]
    assert [cell.value / 100 for cell in cells.values()][1:] == pytest.approx(expected)
    verdicts = {verdict.key: verdict for verdict in sheet.verdicts if verdict.recipe == "honest"}
    for key in ("own log loss ×100", "own brier"):
        verdict = verdicts[key]
        assert (verdict.outcome, verdict.is_within_margin, sheet.table.best(key)) == ("better", True, {"honest"})
        assert verdict.difference.interval()[0] < verdict.gap < verdict.difference.interval()[1] < 0
    assert "The metric log_loss is missing for some runs, since they have no probabilities for bare." in sheet.notes
    rows = evalcore.predictions("s").query("recipe == 'honest'")
    assert rows["probability spam"].to_numpy() == pytest.approx(honest)
    assert rows.iloc[3][["text", "right (yours)"]].tolist() == ["mail 3", "x"]

    for more, message in [
        ({"metrics": {"auc": "sklearn.metrics:roc_auc_score"}}, "it takes y_score, and would get classes"),
        ({"columns": "aoroc"}, "Did you mean 'auroc'"),
    ]:
        with pytest.raises(EvalcoreError, match=message):
            inline.plan(workspace, **fields | more)
    with pytest.raises(EvalcoreError, match="auroc needs a task with classes"):
        inline.plan(workspace, tasks="sample_similarity", recipes=["tfidf"], columns="auroc")


@pytest.mark.parametrize("positive", [0, 1])
def test_the_threshold_is_the_best_on_scikit_learns_curve(positive):
    random, head = (
        np.random.default_rng(1),
        head_of(task_of(2, positive=positive).model_copy(update={"metrics": ("f1",)})),
    )
    truth = random.random(200) < 0.2
    scores = random.normal(size=200) + 2 * truth - 2
    logits = np.outer(scores, np.eye(2)[positive])
    holdout = head.predictions(logits).assign(label=np.where(truth, positive, 1 - positive))
    precisions, recalls, _ = sk.precision_recall_curve(truth, scores)
    head.pick_threshold(holdout, None)
    assert sk.f1_score(truth, head.predictions(logits)["prediction"] == positive) == pytest.approx(
        (2 * precisions * recalls / (precisions + recalls)).max()
    )
    assert not head.pick_threshold(holdout, 0.9)["misses_precision"]
    said = head.predictions(logits)["prediction"] == positive
    assert sk.precision_score(truth, said) >= 0.9 and sk.recall_score(truth, said) == recalls[precisions >= 0.9].max()
    assert head.pick_threshold(holdout.assign(label=1 - holdout["label"]), 0.99)["misses_precision"]


def test_an_exported_model_keeps_its_threshold(workspace, reviews, tmp_path):
    recipe = {
        "name": "r",
        "model": TINY,
        "epochs": 1,
        "holdout": 0.3,
        "pick_threshold": {"precision": 0.7},
        "keep_weights": True,
    }
    results = inline.run(
        workspace,
        data={"own": {"train": reviews, "validation": reviews, "copies": "keep"}},
        recipes=[recipe],
        seeds=[1],
    )
    assert list(results.read().table.rows[0].cells) == ["own", "own precision", "own recall"]
    model_export.choose_run(results.read(), None, None, None).write(tmp_path / "model")
    said, _ = predict_file(local_checkpoint(tmp_path / "model"), DatasetConfig(train=str(reviews)))
    stored, threshold = evalcore.predictions("s"), results.runs[0].result.provenance.threshold
    assert said["prediction"].tolist() == stored["prediction"].tolist()
    assert (stored["prediction"] == "positive").equals(stored["probability positive"] > threshold)
    assert not (stored["prediction"] == "positive").equals(stored["probability positive"] > 0.5)


def test_planted_errors_lead_the_labels_to_check(workspace, tmp_path):
    topics, planted = ("invoice payment refund", "password login account", "parcel delivery late"), [4, 17, 50, 88]
    rows = pd.DataFrame({"text": [f"{topics[row % 3]} ticket {row}" for row in range(90)], "id": range(100, 190)})
    rows["label"] = [("billing", "login", "shipping")[(row + (row in planted)) % 3] for row in range(90)]
    read = inline.run(workspace, data={"own": {"train": rows, "folds": 5}}, recipes=["tfidf"]).read()
    found = pd.read_csv(io.BytesIO(FORMATS["labels"].content(sheet_of(read, None), read)))
    assert (found["label"] != found["suggested"]).tolist() == [True] * 4 + [False] * 86
    found = found[:4]
    assert sorted(found["row"]) == planted == sorted(found["id"] - 100)
    assert found["suggested"].tolist() == [("billing", "login", "shipping")[row % 3] for row in found["row"]]
    assert found["probability of label"].is_monotonic_increasing
