import numpy as np
import pytest

from evalcore.config.protocol import GLUE
from evalcore.notes import mark_symbols
from evalcore.report.sheet import Sheet
from evalcore.results.loading import Results
from tests.stored import guesses, store

AMOS = {"qqp": 92.4, "qnli": 94.4, "sst2": 95.5, "cola": 71.8, "rte": 86.6, "mrpc": 91.7, "stsb": 92.0}


def values(table, row=0):
    return {key: figure.value for key, figure in table.rows[row].cells.items()}


def test_avg_is_the_published_one_with_mnli_once_and_without_squad_or_wnli(workspace):
    figures = AMOS | {"mnli": {"validation": 90.5, "mismatched": 90.4}, "squad_v2": 10, "wnli": 10}
    results = store(workspace, lambda cell, _: figures[cell.task], tasks=[*GLUE, "squad_v2", "wnli"], recipes=["m"])
    table = results.read(published=True).table
    assert values(table)["AVG"] == pytest.approx(89.36, abs=0.005)
    assert table.headings[-1].title == "AVG"
    assert (table.rows[1].name, values(table, 1)["AVG"]) == ("AMOS base++ (published)", values(table)["AVG"])
    assert table.best("AVG") == set()  # a published row is never ranked


def test_avg_is_the_mean_of_medians_and_says_how_many_tasks_it_has(workspace):
    figures = {"rte": [60, 70, 90], "mrpc": [90, 50, 40]}
    table = store(workspace, lambda c, seed: figures[c.task][seed - 1], tasks=list(figures), recipes=["m"]).read().table
    assert values(table) == {"RTE": 70, "MRPC": 50, "AVG": 60}  # the median of per-seed means would be 65
    assert table.headings[-1].title == "AVG (2 of 8)"


def test_one_set_of_runs_reads_under_every_protocol(workspace):
    def outcome(cell, seed):
        if cell.task == "stsb":
            return {"validation": {"spearman": 80 + seed**2, "pearson": 70 + seed**2}}
        return {"validation": {"accuracy": 60, "f1": 61}, "test": {"accuracy": 62, "f1": 63}}

    results = store(workspace, outcome, tasks=["stsb", "mrpc"], recipes=["m"])
    mean = np.mean([71, 74, 79])
    for protocol, expected in {"amos": (84, 60), "istar": (mean, 62), "gpt1": (mean, 63)}.items():
        found = values(results.read(protocol).table)
        assert (found["STS-B"], found["MRPC"]) == pytest.approx(expected)
    table = results.read("istar").table
    assert table.rows[0].cells["STS-B"].spread == pytest.approx(np.std([71, 74, 79], ddof=1))
    assert "Validation split, since the test labels are not public: STS-B." in Sheet(table).notes


def test_data_without_a_test_split_is_not_said_to_have_hidden_labels(workspace):
    results = store(workspace, lambda cell, seed: {"validation": 70}, tasks=["sample_reviews"], recipes=["m"])
    table = results.read("istar").table
    assert "Validation split, since there is no test split: Sample reviews." in Sheet(table).notes


def test_every_mark_of_a_task_also_reaches_avg(workspace):
    def outcome(cell, seed):
        if cell.task == "sst2":
            return {"validation": 80, "train_subset": "9 of 67,349 rows", "epoch_picked_on": "validation"}
        return [guesses(0.9), guesses(0.5), None][seed - 1]

    table = store(workspace, outcome, tasks=["sst2", "rte"], recipes=["m"]).read().table
    figures = table.rows[0].cells
    assert {key: mark_symbols(figure.marks) for key, figure in figures.items()} == {
        "SST-2": "†§",
        "RTE": "*‡",
        "AVG": "†*‡§",
    }
    assert figures["RTE"].value == 70  # the collapsed run counts
    notes = " ".join(Sheet(table).notes)
    assert all(text in notes for text in ("trained on 9 of 67,349 rows", "RTE (2 of 3 seeds)", "RTE (1 of 2 runs)"))


def test_only_scores_on_the_same_rows_are_ranked(workspace):
    def outcome(cell, _):
        if cell.recipe == "partial":
            return 99 if cell.task == "rte" else None
        return (
            {"validation": 98, "fingerprint": "cd" * 10} if cell.recipe == "other" else {"a": 60, "b": 70}[cell.recipe]
        )

    table = store(workspace, outcome, tasks=["rte", "sst2"], recipes=["other", "a", "b", "partial"]).read().table
    assert (table.best("RTE"), table.best("SST-2"), table.best("AVG")) == ({"partial"}, {"b"}, {"b"})
    assert "No AVG where one of its tasks is missing: partial." in Sheet(table).notes


def test_scores_that_print_alike_are_both_best(workspace):
    figures = {"a": 80.04, "b": 79.96, "c": 70}
    table = store(workspace, lambda cell, _: figures[cell.recipe], tasks=["rte"], recipes=list(figures)).read().table
    assert (table.best("RTE", 1), table.best("RTE", 2)) == ({"a", "b"}, {"a"})


@pytest.mark.parametrize(
    ("holdout", "protocol", "value", "marks"),
    [(True, "amos", 70, ""), (False, "amos", 80, "§"), (False, "istar", 60, "")],
    ids=["on the holdout", "on the reported split", "on validation while test is reported"],
)
def test_the_best_point_is_picked_on_a_holdout_or_is_marked(workspace, holdout, protocol, value, marks):
    def outcome(cell, _):
        first = cell.training.epochs == 1
        return {"validation": 70 if first else 80, "test": 90 if first else 60} | (
            {"holdout": 50 + first} if holdout else {}
        )

    results = store(workspace, outcome, tasks=["mrpc"], recipes=[{"model": "m", "epochs": [1, 2]}])
    assert len(results.read().table.rows) == 2
    table = results.read(protocol, best=True).table
    (row,) = table.rows
    assert (row.name, row.cells["MRPC"].value, mark_symbols(row.cells["MRPC"].marks)) == ("m (best)", value, marks)
    assert f"MRPC epochs={1 if holdout else 2}" in Sheet(table).recipe_notes[0]


def test_the_best_point_differs_by_task_and_models_stay_apart(workspace):
    def outcome(cell, _):
        return 50 + 10 * (cell.model == "y") + (cell.training.epochs if cell.task == "rte" else -cell.training.epochs)

    recipe = {"name": "r", "model": ["x", "y"], "epochs": [1, 2]}
    table = store(workspace, outcome, tasks=["rte", "sst2"], recipes=[recipe]).read(best=True).table
    assert [row.name for row in table.rows] == ["r (x, best)", "r (y, best)"]
    assert values(table, 1) == {"RTE": 62, "SST-2": 59, "AVG": 60.5}


def test_recipes_of_two_studies_stand_side_by_side(workspace):
    store(workspace, lambda *_: 60, name="one", tasks=["rte"], recipes=["base", "mine"])
    store(workspace, lambda *_: 70, name="two", tasks=["rte"], recipes=["base"], reduced=True)
    table = Results.load(workspace, ["one", "two"]).read().table
    assert {row.name: row.cells["RTE"].value for row in table.rows} == {"one: base": 60, "mine": 60, "two: base": 70}
    assert Sheet(table).notes[0].startswith("Reduced (two: base)")


def test_a_published_score_shows_only_under_its_own_metric_and_split(workspace):
    results = store(workspace, lambda *_: 60, tasks=["mrpc", "stsb"], recipes=["m"])
    published = {row.name: row.cells for row in results.read("istar", published=True).table.rows if row.source}
    assert {name: {key: own.value for key, own in figures.items()} for name, figures in published.items()} == {
        "bert-base-cased (published)": {"STS-B": 88.64}
    }
