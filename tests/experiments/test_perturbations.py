"""Scoring the same rows with edits."""

import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalcore
from evalcore.data.kind import kind_of
from evalcore.data.perturbations import PERTURBATIONS, perturbed_rows
from evalcore.report.charts import sheet_of
from evalcore.report.verdict_sentences import comparison_sentence
from tests import inline
from tests.report.printed import exported
from tests.support import TINY, small_dataset, tagged_sentences


def shuffled(text):
    words = text.split()
    random.shuffle(words)
    return " ".join(words)


def forgets_to_return(text):
    text.upper()


@pytest.fixture
def reviews(data_dir, tmp_path):
    rows = pd.read_csv(data_dir / "SST-2/dev.tsv", sep="\t", quoting=3)
    rows.to_csv(tmp_path / "reviews.csv", index=False)
    return tmp_path / "reviews.csv"


def test_an_edit_depends_on_its_text_alone_and_keeps_each_tagged_word(tmp_path):
    data = small_dataset(tmp_path, validation=100)
    rows = data.read("validation")
    edited = perturbed_rows(rows, kind_of(data.task), PERTURBATIONS["typos"])
    assert edited[::-1].equals(perturbed_rows(rows[::-1], kind_of(data.task), PERTURBATIONS["typos"]))
    before, after = (frame["text"].str.split().explode().to_numpy() for frame in (rows, edited))
    assert (before != after)[[len(word) > 3 for word in before]].mean() == pytest.approx(0.2, abs=0.05)
    assert PERTURBATIONS["no_punctuation"]("Well,it isn't «so»!", None) == "Well it isnt so"

    tagged = pd.DataFrame([([*words, "."], tags) for words, tags in tagged_sentences(20)], columns=["words", "label"])
    for edit in PERTURBATIONS.values():
        words = perturbed_rows(tagged, kind_of(data.task), edit)["words"]
        assert [len(" ".join(row).split()) for row in words] == tagged["words"].map(len).tolist()


def test_the_verdict_is_on_the_drop_with_rows_paired(workspace, reviews):
    recipes = [{"name": "TF-IDF", "model": "tfidf"}, {"name": "probe", "model": TINY, "probe": True}]
    data = {"reviews": {"train": reviews, "validation_share": 0.5}}
    sets = {"reviews": {"typos": {"perturb": "typos"}, "loud": {"perturb": "uppercase"}}}
    results = inline.run(workspace, data=data, evaluate_on=sets, recipes=recipes).read()
    table = evalcore.table("s")
    assert table["typos drop ↓"].tolist() == pytest.approx((table["reviews"] - table["typos"]).tolist())
    assert table["loud drop ↓"].tolist() == [0, 0]  # Both read texts in lower case.

    right = evalcore.predictions("s").pivot(index="row", columns=["recipe", "split"], values="right") * 100.0
    lost = right.xs("validation", axis=1, level=1) - right.xs("typos", axis=1, level=1)
    verdict = next(verdict for verdict in results.verdicts("TF-IDF") if verdict.key == "typos drop")
    assert verdict.difference.below.error == pytest.approx(stats.sem(lost["probe"] - lost["TF-IDF"]), rel=0.1)
    assert b"with a typo in one word of five" in exported(sheet_of(results, None), results)["methods"]


def test_the_headline_says_who_loses_less(workspace, tmp_path):
    labels = np.arange(600) % 2
    pd.DataFrame({"text": [f"some text {row}" for row in range(600)], "label": labels}).to_csv(
        tmp_path / "own.csv", index=False
    )
    for recipe, wrong in {"a": 180, "b": 90}.items():
        for split, count in {"validation": 60, "typos": wrong}.items():
            answers = pd.DataFrame({"prediction": np.where(np.arange(600) < count, 1 - labels, labels)})
            answers.to_csv(tmp_path / f"{recipe}-{split}.csv", index=False)
    recipes = [
        {"name": name, "predictions": tmp_path / f"{name}-{{split}}.csv", "deterministic": True} for name in "ab"
    ]
    data = {"own": dict.fromkeys(["train", "validation"], tmp_path / "own.csv")}
    results = inline.run(workspace, data=data, evaluate_on={"own": ["typos"]}, recipes=recipes).read()
    assert comparison_sentence(sheet_of(results, "a")).endswith("b loses 15.0 points less than a under typos.")


@pytest.mark.parametrize("recipe", [{"model": "tfidf"}, {"model": TINY, "epochs": 1, "max_train_rows": 64}])
def test_under_folds_an_edited_row_is_scored_by_the_model_that_did_not_see_it(workspace, reviews, recipe):
    fields = {"data": {"reviews": {"train": reviews, "folds": 2}}, "seeds": [1], "training": {"max_eval_rows": 100}}
    fields["recipes"] = [recipe | {"keep_weights": True}]
    inline.run(workspace, **fields)
    inline.run(workspace, **fields, evaluate_on={"reviews": ["uppercase"]})
    by_split = evalcore.predictions("s").pivot(index="row", columns="split", values="probability 1")
    np.testing.assert_allclose(by_split["uppercase"], by_split["validation"], atol=1e-4)


def test_a_users_function_is_seeded_and_its_faults_are_named(workspace, reviews):
    def plan(function):
        sets = {"reviews": {"mine": {"perturb": function}}}
        return inline.plan(workspace, data={"reviews": reviews}, evaluate_on=sets, recipes=["tfidf"])

    first, second = (plan(shuffled).resolved.evaluation_sets["reviews"]["mine"] for _ in range(2))
    assert first.fingerprint == second.fingerprint
    for function, message in [
        (forgets_to_return, "must return a text, and not None"),
        ("lowercase", "rows would change"),
        ("typo", "should be typos, lowercase"),
    ]:
        with pytest.raises(evalcore.EvalcoreError, match=message):
            plan(function)
