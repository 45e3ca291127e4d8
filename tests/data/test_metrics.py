import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk
from torchmetrics.functional.text import squad

from evalcore.data.catalogue import find_task
from evalcore.data.kind_scorer import scorer_of
from evalcore.kinds.span.files import read_squad
from evalcore.kinds.span.metrics import answer_scores


def frame(labels, predictions):
    return pd.DataFrame({"label": labels, "prediction": predictions})


@pytest.mark.parametrize(("name", "classes"), [("cola", 2), ("mnli", 3), ("sst5", 5)])
def test_classification_agrees_with_scikit_learn(name, classes):
    random = np.random.RandomState(0)
    gold = random.randint(classes, size=500)
    said = np.where(random.rand(500) < 0.5, gold, random.randint(classes, size=500))
    expected = {
        "accuracy": sk.accuracy_score(gold, said),
        "matthews": sk.matthews_corrcoef(gold, said),
        "macro_f1": sk.f1_score(gold, said, average="macro"),
    } | ({"f1": sk.f1_score(gold, said)} if classes == 2 else {})
    assert scorer_of(find_task(name).task).score(frame(gold, said)) == pytest.approx(
        {k: 100 * v for k, v in expected.items()}
    )


def test_regression_agrees_with_scipy_also_below_zero():
    random = np.random.RandomState(0)
    gold = random.randint(26, size=300) / 5
    said = (random.randn(300) - gold).astype(np.float32)
    expected = {"spearman": 100 * stats.spearmanr(gold, said)[0], "pearson": 100 * stats.pearsonr(gold, said)[0]}
    assert scorer_of(find_task("stsb").task).score(frame(gold, said)) == pytest.approx(expected)
    assert expected["pearson"] < 0


@pytest.mark.parametrize(("name", "metric"), [("cola", "matthews"), ("stsb", "spearman"), ("stsb", "pearson")])
def test_an_undefined_score_is_zero_and_collapsed(name, metric):
    constant = frame([0, 1, 1, 0], [1.0] * 4 if name == "stsb" else [1] * 4)
    assert scorer_of(find_task(name).task).score(constant)[metric] == 0
    assert scorer_of(find_task(name).task).is_trivial(constant)


def test_no_better_than_the_commonest_label_is_trivial():
    task = find_task("rte").task
    assert scorer_of(task).is_trivial(frame([0, 0, 0, 1, 1], [0, 0, 1, 1, 0]))
    assert not scorer_of(task).is_trivial(frame([0, 0, 0, 1, 1], [0, 0, 0, 1, 0]))


def test_span_scores_agree_with_torchmetrics_on_real_answers(data_dir):
    rows = read_squad(data_dir / "SQuAD" / "dev-v1.1.json", find_task("squad").task)[::4]
    random = np.random.RandomState(0)
    starts = rows["label"].clip(lower=0) + random.choice([0, 0, -4], len(rows))
    said = [text[max(at, 0) :][: random.randint(30)] for text, at in zip(rows["text2"], starts, strict=True)]
    expected = squad(
        [{"id": str(index), "prediction_text": text} for index, text in enumerate(said)],
        [{"id": str(index), "answers": {"text": own}} for index, own in enumerate(rows["answers"])],
    )
    found = answer_scores(said, rows["answers"], find_task("squad").task)
    assert 100 * found.mean(axis=0) == pytest.approx(
        [float(expected[name]) for name in ("exact_match", "f1")], abs=1e-3
    )
    assert 0 < found[:, 0].mean() < found[:, 1].mean() < 1


def test_squad_2_reports_answerable_unanswerable_and_tuned_scores_separately():
    predictions = pd.DataFrame(
        {
            "answers": [["The Nile"], ["red car"], [], []],
            "span": ["nile!", "car", "x", "y"],
            "prediction": ["nile!", "car", "x", ""],
            "null_margin": [-3.0, -2.0, -1.0, 1.0],
        }
    )
    assert scorer_of(find_task("squad_v2").task).score(predictions) == pytest.approx(
        {
            "em": 50,
            "f1": 100 * (2 + 2 / 3) / 4,
            "answerable_em": 50,
            "answerable_f1": 100 * (1 + 2 / 3) / 2,
            "unanswerable_em": 50,
            "unanswerable_f1": 50,
            "tuned_em": 75,
            "tuned_f1": 100 * (3 + 2 / 3) / 4,
        }
    )
