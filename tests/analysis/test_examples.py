import re

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import calibration, metrics

from evalcore.analysis import examples
from evalcore.analysis.examples import Outcomes
from evalcore.data.catalogue import find_task
from evalcore.data.kind_scorer import scorer_of
from evalcore.report.example_cards import cards
from evalcore.report.palette import Palette


def outcomes(*seeds, **more):
    return Outcomes([pd.DataFrame({"prediction": 0, "right": [c == "1" for c in own], **more}) for own in seeds])


def test_wins_flips_and_examples_that_are_always_wrong():
    a, b = outcomes("111000", "111000", "011000", confidence=[1, 1, 1, 1, 0.6, 0.9]), outcomes("001100", "001100")
    assert (examples.wins(a, b).tolist(), examples.wins(b, a).tolist()) == ([1, 0], [3])
    assert examples.flips(a).tolist() == [0]
    orders = [examples.always_wrong(recipes) for recipes in ([a, b], [b])]
    assert [(found.tolist(), by) for found, by in orders] == [([5, 4], "confidence"), ([0, 1, 4, 5], "row")]


def test_confusion_calibration_and_length_agree_with_scikit_learn():
    random, task = np.random.RandomState(0), find_task("mnli").task
    labels = random.randint(3, size=900)
    logits = 2 * random.randn(900, 3) + 2 * np.eye(3)[labels]
    run = pd.DataFrame(
        {
            "label": labels,
            "prediction": logits.argmax(axis=1),
            "confidence": special.softmax(logits, axis=1).max(axis=1),
        }
    )
    run["right"] = scorer_of(task).is_right(run)
    both = Outcomes([run, run])
    assert (examples.confusion(both, 3) == metrics.confusion_matrix(labels, run["prediction"])).all()

    right, sure = calibration.calibration_curve(run["right"], special.softmax(logits, axis=1).max(axis=1), n_bins=10)
    bins, error = examples.calibration(both)
    assert (bins["right"].tolist(), bins["confidence"].tolist()) == (pytest.approx(right), pytest.approx(sure))
    assert error == pytest.approx(100 * np.average(abs(right - sure), weights=bins["examples"]))


def test_search_takes_words_as_they_are():
    rows = pd.DataFrame({"text": ["a.c", "abc", "x"], "text2": ["", "", "(A.C"]})
    assert examples.containing(rows, np.arange(3), "a.c").tolist() == [0, 2]


def test_spans_show_inside_their_context_which_stays_text():
    rows = pd.DataFrame(
        {"text": ["Who?"], "text2": ["<b>Ada</b> met Ada Byron."], "label": [15], "answers": [["Ada Byron"]]}
    )
    run = pd.DataFrame({"prediction": ["met Ada"], "span_start": [11], "right": [False]})
    html = cards(find_task("squad").task, rows, [0], {"A": Outcomes([run])}, Palette())
    context = re.sub(r' style="[^"]*"', "", html)
    assert "&lt;b&gt;Ada&lt;/b&gt; <u>met </u><mark><u>Ada</u></mark><mark> Byron</mark>." in context
