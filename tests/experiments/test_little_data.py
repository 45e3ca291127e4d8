"""`folds` and `shots`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.report import model_export
from evalcore.report.charts import Charts, sheet_of
from evalcore.report.sentences import data_notes
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.runners.execution import execute_run
from evalcore.runs.context import RunContext
from evalcore.runs.rows import select_rows
from evalcore.store import queue
from evalcore.training import saving
from tests import inline
from tests.support import TINY, read

QUICK = {"model": TINY, "epochs": 1, "batch_size": 16, "learning_rate": 1e-3}


def test_folds_score_every_row_as_separate_studies_would_and_keep_groups_whole(workspace, reviews):
    data = {"own": {"train": reviews, "folds": 3, "group": "customer"}}
    recipes = ["tfidf", QUICK | {"epochs": 3}]
    results = inline.run(workspace, data=data, recipes=recipes)
    assert [(run.recipe[:5], run.result.splits["validation"].rows) for run in results.runs] == [
        ("tfidf", 120),
        ("bert_", 120),
        ("bert_", 120),
    ]
    frame, folds = pd.read_csv(reviews), results.examples(results.runs[0].run, "validation")["fold"]
    assert (folds.groupby(frame["customer"]).nunique().max(), folds.value_counts().tolist()) == (1, [40, 40, 40])
    train, scored = next(PredefinedSplit(folds).split())
    apart = {"own": {"train": frame.iloc[train], "validation": frame.iloc[scored]}}
    alone = inline.run(workspace, name="fold", data=apart, recipes=recipes, seeds=[1])
    for folded, single in zip(results.runs, alone.runs, strict=False):
        expected = alone.probabilities(single.run, "validation")
        assert results.probabilities(folded.run, "validation")[scored] == pytest.approx(expected, abs=1e-5)
    sheet = sheet_of(results.read(), "tfidf")
    assert sheet.verdicts[0].difference.examples == 30
    column, run = sheet.columns[0], results.runs[0].run
    by_customer = (results.outcomes(run, column)["right"] * 100.0).groupby(frame["customer"]).mean()
    assert results.read().draws(column, [run]).std() == pytest.approx(2**0.5 * by_customer.sem(), rel=0.1)
    assert "own is scored on all its rows, by cross-validation with 3 folds." in sheet.notes


def test_a_stopped_cross_validation_resumes_within_its_fold(workspace, reviews, tmp_path, monkeypatch):
    (spec,) = inline.plan(workspace, data={"own": {"train": reviews, "folds": 3}}, recipes=[QUICK], seeds=[1]).specs
    execute_run(spec, tmp_path / "whole")
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)
    fractions = []

    def stop_halfway(progress):
        if progress.phase == "training" and progress.fraction > 0.45:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        execute_run(spec, tmp_path / "never", RunContext(stop_halfway, state_file=tmp_path / "state.pt"))
    execute_run(spec, tmp_path / "resumed", RunContext(fractions.append, state_file=tmp_path / "state.pt"))
    assert next(progress.fraction for progress in fractions if progress.phase == "training") > 0.45
    pd.testing.assert_frame_equal(read(tmp_path / "resumed"), read(tmp_path / "whole"))


def test_folds_are_offered_for_a_small_split_and_refused_where_they_would_leak(workspace, reviews):
    notes = data_notes(inline.plan(workspace, data={"own": reviews}, recipes=["tfidf"]))
    assert any(note.startswith("Only 24 rows of own are scored") for note in notes)
    folded = {"own": {"train": reviews, "folds": 3}}
    child = {"name": "child", "model": TINY, "start_from": "parent"}
    for fields, message in [
        ({"data": {"own": folded["own"] | {"validation": reviews}}}, "folds take the place of a validation split"),
        ({"data": {"own": folded["own"] | {"group": "label"}}}, "folds is 3, and it has only 2 groups"),
        ({"tune": {"learning_rate": [1e-4, 1e-3]}}, "tune would pick on rows of own that its folds also score"),
        ({"recipes": [{"name": "parent", "model": TINY}, child]}, "have seen the rows of all folds"),
        ({"folds": 3}, "'folds' goes under a task in `data`"),
    ]:
        with pytest.raises(EvalcoreError, match=message):
            inline.plan(workspace, **{"data": folded, "recipes": [TINY]} | fields)


@pytest.mark.parametrize("folds", [None, 3])
def test_a_model_on_all_rows_claims_no_score(workspace, reviews, tmp_path, monkeypatch, folds):
    monkeypatch.setattr(model_export, "ensure_scheduler", lambda workspace: None)
    results = inline.run(workspace, data={"own": {"train": reviews, "folds": folds}}, recipes=["tfidf"])
    export = model_export.choose_run(results.read(), None, None, None, all_rows=True)
    export.train_again()
    inline.drain(workspace)
    export.write(tmp_path / "model")
    assert queue.result_of(workspace, export.weights_job_id).provenance.rows["train"] == 120
    card = (tmp_path / "model" / "README.md").read_text()
    assert "trained on all 120 labelled rows" in card and "that score is not this model's own" in card
    assert "## Scores of these weights\n\nNone." in card


def test_each_seed_draws_its_own_shots_and_all_recipes_share_them(workspace, reviews):
    planned = inline.plan(workspace, data={"own": reviews}, training={"shots": [4, 16]}, recipes=["tfidf", TINY])
    drawn = {}
    for spec in planned.specs:
        rows = select_rows(spec)["train"]
        assert rows["label"].value_counts().tolist() == [spec.training.shots] * 2
        assert drawn.setdefault((spec.seed, spec.training.shots), set(rows.index)) == set(rows.index)
    assert len(planned.specs) == 8 and drawn[1, 4] < drawn[1, 16] != drawn[2, 16]
    assert {spec.training.epochs for spec in planned.specs if spec.run_type.is_fine_tuned} == {200}
    for shots, message in [
        (70, "shots is 70, and own has only .. training rows of"),
        (0, "0 leaves nothing to train on"),
    ]:
        with pytest.raises(EvalcoreError, match=message):
            inline.plan(workspace, data={"own": reviews}, training={"shots": shots}, recipes=["tfidf"])


def test_two_learning_curves_are_compared_at_the_same_shots(workspace):
    recipes = [{"name": "blind", "model": TINY, "probe": {"layer": 0, "pooling": "first"}}, "tfidf"]
    fields = {"tasks": "sample_reviews", "training": {"shots": [1, 64]}, "seeds": [1, 2, 3, 4], "baseline": "blind"}
    read = inline.run(workspace, recipes=recipes, **fields).read()
    sheet = sheet_of(read, None)
    assert [(v.recipe, v.baseline) for v in sheet.verdicts] == [
        (f"tfidf (shots={n})", f"blind (shots={n})") for n in (1, 64)
    ]
    assert (
        comparison_sentence(sheet)
        == "On Sample reviews, tfidf against blind is not settled at 1 shot and better at 64 shots."
    )
    assert not any(cell.marks for row in sheet.table.rows[2:] for cell in row.cells.values() if cell.value > 70)
    assert np.std([score.value for score in read.scores if score.recipe == "tfidf (shots=1)"]) > 0
    assert {x for trace in Charts(sheet, read).draw("learning-curve").data for x in trace.x} == {1, 64}
    chosen = evalcore.figure("s", "learning-curve", rows=["tfidf (shots=1)", "tfidf (shots=64)"])
    assert {trace.name for trace in chosen.data} == {"tfidf"}
    assert len(evalcore.table("s", best=True)) == 4
