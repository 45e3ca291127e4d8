"""Folds and evaluation sets, on each kind of task."""

import json

import pandas as pd
import pytest

import evalcore
from evalcore.data.catalogue import find_task
from evalcore.report.charts import sheet_of
from evalcore.store.workspace import Workspace
from tests import inline
from tests.report.printed import exported
from tests.support import TINY, choice_questions, questions, tagged_sentences, topic_rows

ROWS = 42


def spans():
    for question, context, texts, starts in questions(ROWS):
        yield {"question": question, "context": context, "answers": {"text": texts, "answer_start": starts}}


RECORDS = {
    "span": lambda: list(spans()),
    "tagging": lambda: [{"tokens": words, "tags": tags} for words, tags in tagged_sentences(ROWS)],
    "multilabel": lambda: topic_rows(ROWS).to_dict("records"),
    "regression": lambda: [{"text": f"Day {row} was {'so ' * (row % 5)}warm", "score": row / 9} for row in range(ROWS)],
    "choice": lambda: list(choice_questions(ROWS, find_task("race").task)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", RECORDS)
def test_every_row_is_scored_once_and_kept_weights_score_a_set_as_training_does(workspace, tmp_path, kind):
    for name, records in {"own": RECORDS[kind](), "other": RECORDS[kind]()[::-1][:20]}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    fields = {
        "data": {"own": {"train": tmp_path / "own.jsonl", "folds": 2, "kind": kind}},
        "training": {"epochs": 4, "batch_size": 8, "keep_weights": True},
        "recipes": [{"model": TINY, "learning_rate": [1e-3, 3e-3]}],
    }
    sets = {"evaluate_on": {"own": {"other": {"file": tmp_path / "other.jsonl", "copies": "keep"}}}}
    inline.run(workspace, **fields)
    read = inline.run(workspace, **fields, **sets).read()
    assert all(verdict.difference or verdict.outcome == "identical" for verdict in read.verdicts())
    assert {"latex", "predictions", "cost"} <= set(exported(sheet_of(read, None), read))
    later = evalcore.predictions("s")
    for _, of_run in later.groupby(["recipe", "seed"]):
        assert of_run.groupby("split")["row"].agg(sorted).to_dict() == {
            "validation": list(range(ROWS)),
            "other": list(range(20)),
        }

    fresh = Workspace.at(tmp_path / "fresh")
    inline.run(fresh, **fields, **sets)
    pd.testing.assert_frame_equal(evalcore.predictions("s", workspace=fresh.root), later, atol=1e-4)
