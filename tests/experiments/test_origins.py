"""What comes out can be found again in the user's file."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from evalcore.models.tfidf import fit_features
from evalcore.report.exports.csv import frame_csv
from evalcore.report.exports.labels_to_check import to_labels_to_check
from evalcore.report.exports.predictions import to_predictions
from evalcore.report.sheet import Sheet
from tests import inline


@pytest.mark.parametrize("layout", [{}, {"folds": 3}, {"split_column": "part"}])
def test_each_exported_row_has_the_line_and_the_id_of_its_record(workspace, tmp_path, layout):
    """Some rows are skipped, and some span lines."""
    line_of = {}
    with (tmp_path / "tickets.csv").open("w", newline="") as file:
        file.write("Export of March\n\nticket_id,text,label,part\n")
        line = 4
        for row in range(90):
            text = f"{'ab'[row % 2]} thing {row}" + "\nmore" * (row % 4 == 1)
            part = "train" if row < 60 or "split_column" not in layout else "test"
            csv.writer(file).writerow([f"T-{row}", text, "unlabelled" if row % 7 == 0 else "ab"[row % 2], part])
            line_of[f"T-{row}"] = line
            line += 1 + text.count("\n")
    results = inline.run(
        workspace, data={"own": {"train": tmp_path / "tickets.csv"} | layout}, recipes=["tfidf"]
    ).read()
    for text in (
        "".join(to_predictions(Sheet(results.table), results)),
        to_labels_to_check(Sheet(results.table), results),
    ):
        rows = pd.read_csv(io.StringIO(text))
        assert rows["line"].tolist() == rows["ticket_id"].map(line_of).tolist()
        assert rows["text"].str.extract(r"(\d+)")[0].tolist() == rows["ticket_id"].str[2:].tolist()
        assert set(rows["file"]) == {"tickets.csv"}


def test_a_carriage_return_stays_in_its_field_and_a_number_is_no_formula():
    frame = pd.DataFrame({"text": ["a\r=1+1", "-6.0", "-1+1", "+3"], "score": -6.0})
    rows = list(csv.reader(io.StringIO(frame_csv(frame), newline="")))
    assert rows[1:] == [[text, "-6.0"] for text in ("a\r=1+1", "-6.0", "'-1+1", "+3")]


@given(st.lists(st.tuples(st.text('a ,"\n\t\u2028é\0') | st.none(), st.floats(), st.integers(-9, 9), st.booleans())))
def test_a_frame_is_written_as_pandas_writes_it(rows):
    frame = pd.DataFrame(rows, columns=["a, b", "score", "count", "right"])
    frame["a, b"] = frame["a, b"].map(lambda text: f"x{text}", na_action="ignore")
    assert frame_csv(frame) == frame.to_csv(index=False, lineterminator="\n")


def test_many_classes_are_fitted_one_against_the_rest_as_scikit_learn_does(workspace):
    random = np.random.default_rng(0)
    labels = np.arange(540) % 90
    texts = [
        f"w{label if random.random() < 0.8 else 0}x {' '.join(map(str, random.integers(0, 99, 2)))}" for label in labels
    ]
    rows = pd.DataFrame({"text": texts, "label": [f"class{label:02}" for label in labels]})
    results = inline.run(workspace, data={"own": {"train": rows[:450], "validation": rows[450:]}}, recipes=["tfidf"])
    run = results.runs[0]
    train, scored = map(results.dataset(run.run).read, ("train", "validation"))
    vectorizers, features = fit_features(train, None)
    reference = OneVsRestClassifier(LogisticRegression(C=10, solver="liblinear")).fit(features, train["label"])
    expected = reference.predict(sparse.hstack([vectorizer.transform(scored["text"]) for vectorizer in vectorizers]))
    assert run.result.details.is_one_vs_rest
    assert (results.predictions(run.run, "validation")["prediction"] == expected).mean() > 0.97
