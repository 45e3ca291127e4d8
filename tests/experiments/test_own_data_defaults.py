"""The protocol and the metric that a study of one's own data gets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from transformers import AutoTokenizer

import evalcore
from evalcore.report.charts import sheet_of
from evalcore.report.methods import methods_paragraph
from tests import inline
from tests.support import TINY, read


def tickets(tmp_path, rare_share):
    is_rare = np.arange(200) % 20 < 20 * rare_share
    words = np.random.default_rng(0).integers(10_000, size=(200, 4))
    texts = [
        f"{'refund' if rare else 'hello'} {' '.join(map(str, row))}" for rare, row in zip(is_rare, words, strict=True)
    ]
    pd.DataFrame({"text": texts, "label": np.where(is_rare, "bill", "chat")}).to_csv(tmp_path / "t.csv", index=False)
    return {"train": tmp_path / "t.csv"}


def test_own_data_is_read_under_no_papers_rules_and_trains_as_before(workspace, tmp_path):
    data = {"t": tickets(tmp_path, 0.5)}
    plain, amos = (inline.plan(workspace, data=data, recipes=[TINY], **given) for given in ({}, {"protocol": "amos"}))
    assert (plain.study.protocol, plain.members) == ("plain", amos.members)
    assert evalcore.Study(name="s", data=data, tasks=["t", "rte"], recipes=[TINY]).protocol == "amos"
    with pytest.raises(evalcore.EvalcoreError, match="has none of its own"):
        evalcore.Study(name="s", protocol="plain", recipes=[TINY])


@pytest.mark.parametrize(("rare_share", "metric"), [(0.15, "macro_f1"), (0.4, "accuracy")])
def test_accuracy_is_not_the_default_where_a_constant_answer_would_score_well(workspace, tmp_path, rare_share, metric):
    results = inline.run(workspace, data={"t": tickets(tmp_path, rare_share)}, recipes=["tfidf"])
    (score,) = results.read().scores
    predictions = read(results.files[score.run].folder)
    average = "macro" if metric == "macro_f1" else "micro"
    assert results.read().columns[0].metric == metric
    assert score.value == pytest.approx(
        100 * f1_score(predictions["label"], predictions["prediction"], average=average)
    )


def test_that_default_changes_the_id_only_of_a_run_that_picks_by_it(workspace, tmp_path):
    source = tickets(tmp_path, 0.15)
    recipes = ["tfidf", {"name": "picks", "model": "tfidf", "pick_threshold": True, "holdout": 0.2}]
    default, accuracy = (
        inline.plan(workspace, data={"t": source | given}, recipes=recipes).members
        for given in ({}, {"metric": "accuracy"})
    )
    assert [one.run == other.run for one, other in zip(default, accuracy, strict=True)] == [True, False]


def test_the_methods_give_the_reference_points_that_there_were(workspace, tmp_path):
    recipes = [{"model": TINY, "epochs": 1, "istar": {"weight": 1}}]
    planned = inline.plan(workspace, data={"t": tickets(tmp_path, 0.5)}, seeds=[1], recipes=recipes)
    protocol_results = inline.run(workspace, planned).read()
    texts = planned.specs[0].data.read("train")["text"].tolist()
    tokens = sum(map(len, AutoTokenizer.from_pretrained(TINY)(texts)["input_ids"]))
    paragraph = methods_paragraph(protocol_results, sheet_of(protocol_results, None))
    assert f"reference points {2 * tokens:,}" in paragraph  # The model has two layers.
    assert "et al." not in paragraph
