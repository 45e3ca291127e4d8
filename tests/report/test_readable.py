"""What a page says in words and colours, for made-up predictions."""

import colorsys

import numpy as np
import pandas as pd
import pytest

from evalcore.analysis.arranging import arrange_table, fold_sweeps
from evalcore.analysis.cost import cheapest, recipe_costs
from evalcore.analysis.examples import containing
from evalcore.analysis.sweeps import holdout_scores
from evalcore.pretraining.report import pretraining_chart
from evalcore.report import page_table
from evalcore.report.charts import Charts, sheet_of
from evalcore.report.geometry_sentences import outlier_sentence
from evalcore.report.palette import Palette
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import comparison_sentence
from tests.stored import guesses, store

FIVE = [1, 2, 3, 4, 5]


def test_a_headline_gives_the_gap_and_tells_a_crash_from_a_run_that_learned_nothing(workspace):
    def outcome(cell, seed):
        if cell.recipe == "TF-IDF":
            return guesses(0.9, seed)
        return {1: None, 2: guesses(0.5)}.get(seed, guesses(0.7, seed))

    read = store(workspace, outcome, tasks=["rte"], seeds=FIVE, recipes=["plain", "TF-IDF"]).read()
    assert comparison_sentence(sheet_of(read, None)) == (
        "TF-IDF is 20.0 points better than plain on RTE. 1 of the 5 runs of plain failed and 1 learned nothing."
    )


def test_what_did_not_happen_gets_no_note_and_a_mark_of_every_cell_is_said_once(workspace):
    def outcome(cell, seed):
        return (
            None
            if cell.task == "qnli"
            else {"validation": guesses(0.7, seed + ord(cell.recipe)), "train_subset": "9 of 90 rows"}
        )

    sheet = sheet_of(store(workspace, outcome, tasks=["rte", "qnli"], recipes=["a", "b"]).read(), None)
    assert not [note for note in sheet.notes if "Bad runs" in note]
    assert sheet.failure_bounds == ["Bad runs in each comparison: none of 3 runs went wrong, so the rate is below 63%."]
    table = page_table.results_html(sheet)
    assert "Every score: Not the whole official data." in table.partition("<table")[0]
    assert ("ec-marked" in table, "QNLI" in table, "AVG" in table) == (False, False, False)


@pytest.mark.parametrize("has_holdout", [False, True])
def test_a_long_sweep_is_never_folded_to_the_best_of_its_reported_scores(workspace, has_holdout):
    def outcome(cell, _):
        epochs = cell.point["epochs"]
        return {"validation": 60 + epochs} | ({"holdout": 90 - abs(epochs - 3)} if has_holdout else {})

    recipes = [{"name": "A", "model": "m", "epochs": list(range(1, 14))}]
    read = store(workspace, outcome, tasks=["rte"], seeds=[1], recipes=recipes).read()
    (row,) = fold_sweeps(read.table, holdout_scores(read.runs, read.columns, read.protocol)).rows
    assert (row.name, row.points) == (f"A (epochs={3 if has_holdout else 7})", 13)


@pytest.mark.parametrize("axis", ["epochs", "step"])
def test_two_curves_are_compared_point_by_point_on_any_axis(workspace, axis):
    """B is far above A's first point at its second, and below A at each."""

    def outcome(cell, seed):
        is_late = "9" in cell.recipe
        return guesses(0.65 + 0.3 * is_late - 0.1 * (cell.sweep == "B"), seed, rows=2000)

    recipes = [
        {"name": name, "model": name, "epochs": [1, 9]}
        if axis == "epochs"
        else {"name": name, "model": [f"{name}/checkpoint-1", f"{name}/checkpoint-9"]}
        for name in "AB"
    ]
    read = store(workspace, outcome, tasks=["rte"], seeds=FIVE, recipes=recipes).read()
    sheet = sheet_of(read, None)
    assert comparison_sentence(sheet) == f"On RTE, B against A is worse at {axis} 1 and 9."
    assert Charts(sheet, read).draw("differences").layout.title.text.endswith(f"A at the same {axis}")
    if axis == "step":
        (chance,) = (trace for trace in Charts(sheet, read).draw("steps").data if trace.name == "chance")
        assert (chance.x, chance.y) == ((1, 9), (50, 50))


def test_a_curve_follows_its_renamed_rows(workspace):
    recipes = [{"name": "A", "model": "m", "shots": [4, 8]}]
    read = store(workspace, lambda _, seed: guesses(0.7, seed), tasks=["rte"], recipes=recipes).read()
    names = {f"A (shots={count})": f"Our model, {count} shots" for count in (4, 8)}
    table, _ = arrange_table(read.table, [], [], [], names)
    assert {trace.name for trace in Charts(Sheet(table), read).draw("learning-curve").data} == {"Our model"}


def test_a_sweeps_colours_get_darker_with_its_values(workspace):
    recipes = ["plain", {"name": "A", "model": "m", "epochs": [4, 1, 3, 2]}]
    palette = Palette.of_runs(store(workspace, lambda *_: 70, tasks=["rte"], recipes=recipes).runs)
    colours = [palette.colour(f"A (epochs={epochs})") for epochs in (1, 2, 3, 4)]
    lightness = [colorsys.rgb_to_hls(*bytes.fromhex(colour[1:]))[1] for colour in colours]
    assert (np.diff(lightness) < 0).all()
    assert palette.colour("plain") not in colours


def test_times_from_a_shared_device_are_not_ranked(workspace):
    def outcome(cell, seed):
        is_alone = cell.recipe != "shared" and seed == 1
        seconds = {"slow": 9, "fast": 5, "shared": 1}[cell.recipe] * (1 if is_alone else 3)
        cost = {"parameters": 1, "size": 1, "device": "d", "training_seconds": seconds, "examples_per_second": seconds}
        return {"validation": 70, "cost": cost | {"is_trained_alone": is_alone, "is_timed_alone": True}}

    read = store(workspace, outcome, tasks=["rte"], recipes=["slow", "fast", "shared"]).read()
    costs = recipe_costs(read.table, read.runs, read.columns[0])
    assert costs["training_seconds"].tolist() == [9, 5, 3]
    assert (cheapest(costs, "training_seconds"), cheapest(costs, "examples_per_second")) == ({"fast"}, {"slow"})


@pytest.mark.parametrize(
    ("words", "found"), [("art", [0]), ("GREAT art", [0]), ("great", [0, 1]), ("好", [2]), ("c++", [3]), ("(", [])]
)
def test_a_search_finds_whole_words_in_any_order(words, found):
    examples = pd.DataFrame({"text": ["Art is great.", "a great party", "很好看", "I like C++"]})
    assert containing(examples, np.arange(4), words).tolist() == found


def test_a_diverged_perplexity_leaves_the_chart_and_does_not_flatten_it():
    curve = pd.DataFrame({"step": [0, 1, 2, 3], "perplexity": [4000, 300, 1e12, 1e30]})
    low, high = pretraining_chart({"p": curve}, Palette()).layout.yaxis2.range
    assert 100 < 10**low < 300 and 4000 < 10**high < 40_000


def test_one_outlying_dimension_is_named_in_a_short_sentence():
    snapshot = pd.Series({"means": 9.0 * (np.arange(128) == 3), "variances": np.ones(128)})
    assert outlier_sentence(snapshot) == "One dimension stands out: number 3."
