"""Failed runs, groups of examples and picks are counted in a verdict."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalcore
from benchmarks.verdicts.groups import false_rates
from benchmarks.verdicts.procedures import fixed
from benchmarks.verdicts.worlds import Simulation
from evalcore.analysis.failures import Failures, has_failed, less_stable, typical_difference
from evalcore.analysis.statistic import Sample
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.results.loading import Results
from tests.analysis.test_fair_verdicts import sheet_of
from tests.store.test_housekeeping import cli
from tests.stored import guesses, store


@pytest.mark.parametrize(("failed", "runs"), [(0, 5), (1, 5), (3, 20), (4, 4)])
def test_the_bound_on_failures_is_scipys(failed, runs):
    assert Failures(failed, runs).bound == pytest.approx(
        stats.binomtest(failed, runs, alternative="less").proportion_ci().high
    )


@pytest.mark.parametrize(
    ("scores", "failed"),
    [
        ([57.1, 70.3, 70.7], 0),
        ([57.1, 70.3, 70.7, 70.1, 71], 1),
        ([37, 38, 70, 71, 70, 71], 2),
        ([63.7, 71.8, 72.3, 73.4, 74.2], 0),  # These two are real seeds on STS-B, which trail off downwards.
        ([58.7, 61.5, 66.9, 78, 78.1, 78.4, 79.3, 79.6, 80.2, 80.6], 0),
        ([60, 64, 68, 72, 76], 0),
    ],
)
def test_a_run_counts_as_failed_only_far_below_enough_other_seeds(scores, failed):
    assert has_failed(Sample.of_scores(np.array(scores, float))).sum() == failed


@pytest.mark.parametrize("runs", [3, 5, 10, 20])
def test_recipes_that_fail_alike_are_called_less_stable_in_under_five_percent(runs):
    counts = range(runs + 1)
    called = np.array([[less_stable([(Failures(a, runs), Failures(b, runs))])[0] for b in counts] for a in counts])
    chances = [stats.binom.pmf(counts, runs, rate) for rate in np.linspace(0.02, 0.98, 49)]
    assert 0.01 < max(chance @ called @ chance for chance in chances) <= 0.05


def test_a_recipe_that_collapses_in_most_runs_is_less_stable_and_fails_a_gate(workspace):
    def outcome(cell, seed):
        return guesses(0.9 if cell.recipe == "A" else 0.5 if seed > 2 else 0.91, seed + 9 * (cell.recipe == "B"))

    sheet = sheet_of(store(workspace, outcome, tasks=["rte"], seeds=range(1, 6), recipes=["A", "B"]))
    assert comparison_sentence(sheet) == "B is less stable than A on RTE. 3 of the 5 runs of B learned nothing."
    assert sheet.failure_bounds[0].startswith(
        "Bad runs in RTE of B: 3 of 5 runs learned nothing, so the rate is below 92%; "
        "elsewhere: none of 5 runs went wrong, so the rate is below 45%."
    )
    cli("table", "s", "--baseline", "A", "--fail-if-worse", code=1)
    assert evalcore.table("s", baseline="A").loc["B", ["RTE verdict", "RTE failed runs"]].tolist() == ["less stable", 3]


def test_the_note_on_failed_runs_says_which_of_them_a_verdict_counts(workspace):
    def outcome(cell, seed):
        return guesses(0.6 if (cell.recipe, seed) == ("B", 1) else 0.9, seed + 9 * (cell.recipe == "B"), rows=4000)

    sheet = sheet_of(store(workspace, outcome, tasks=["rte"], seeds=range(1, 6), recipes=["A", "B"]))
    (verdict,), (_, note) = sheet.verdicts, sheet.verdict_notes
    assert verdict.failures[0].failed == 1
    assert verdict.difference.interval()[0] < -10  # The run at 60 is still in the test.
    assert note.startswith(
        "Bad runs in RTE of B: 1 of 5 runs ended far below the other seeds. Scores include every run"
    )


@pytest.mark.parametrize(("margin", "code"), [(None, 0), (0.5, 1), (20, 0)])
def test_with_a_margin_a_gate_passes_only_what_is_shown_to_be_within_it(workspace, margin, code):
    recipes = {"tasks": ["rte"], "recipes": ["A", "B"], "margin": margin}
    store(workspace, lambda cell, seed: guesses(0.7, seed + 9 * (cell.recipe == "B")), **recipes)
    cli("table", "s", "--baseline", "A", "--fail-if-worse", code=code)


def test_a_pick_on_the_reported_split_gets_no_verdict(workspace):
    def outcome(cell, seed):
        share = 0.6 + cell.point.get("clip", 0) / 10 + 0.2 * (cell.recipe == "epoch")
        return {"validation": guesses(share, seed), "epoch_picked_on": "validation" if cell.recipe == "epoch" else None}

    recipes = ["A", "epoch", {"name": "swept", "model": "m", "clip": [1, 2]}]
    results = store(workspace, outcome, tasks=["rte"], seeds=range(1, 6), recipes=recipes)
    assert [verdict.outcome for verdict in results.read().verdicts("A")] == ["no verdict", "better", "better"]
    assert all("was picked on these very examples" in v.reason for v in results.read(best=True).verdicts("A"))


def test_a_gain_on_a_few_customers_is_no_verdict_on_new_ones(workspace, tmp_path):
    rows = pd.DataFrame({"text": [f"Ticket {n}" for n in range(400)], "label": np.arange(400) % 2})
    rows.assign(customer=rows.index // 40).to_csv(tmp_path / "a.csv", index=False)
    recipes = []
    for name, wrong in (("A", rows.index < 80), ("B", rows.index < 0)):
        (rows["label"] ^ wrong.astype(int)).rename("prediction").to_csv(tmp_path / f"{name}.csv", index=False)
        recipes.append({"name": name, "predictions": tmp_path / f"{name}.csv", "deterministic": True})
    for group, outcome in (("none", "better"), ("customer", "not settled")):
        data = {"own": {"train": tmp_path / "a.csv", "validation": tmp_path / "a.csv", "group": group}}
        evalcore.launch(evalcore.Study(name=group, data=data, recipes=recipes))
        (verdict,) = Results.load(workspace, [group]).read().verdicts("A")
        assert verdict.outcome == outcome
    by_customer = stats.ttest_1samp([100] * 2 + [0] * 8, 0).confidence_interval()
    assert verdict.difference.interval() == pytest.approx(tuple(by_customer), abs=2)


def test_false_verdicts_on_groups_of_rows():
    by_rows, by_groups = false_rates(trials=300, groups=30, size=20, seeds=5)
    assert by_groups < 8 < 20 < by_rows


def by_recipe(**shares):
    """Each recipe's share of right answers for each seed from 1, on 2,000 rows."""
    return lambda cell, seed: guesses(shares[cell.recipe][seed - 1], seed + 9 * (cell.recipe == "B"), rows=2000)


@pytest.mark.parametrize(("protocol", "gap"), [("amos", "4.1"), ("istar", "4.9")])
def test_the_gap_in_a_sentence_is_the_tested_one_also_under_a_mean(workspace, protocol, gap):
    outcome = by_recipe(A=[0.69, 0.7, 0.7105, 0.711, 0.712], B=[0.75, 0.7505, 0.7515, 0.755, 0.7635])
    sheet = sheet_of(store(workspace, outcome, protocol=protocol, tasks=["rte"], seeds=range(1, 6), recipes=["A", "B"]))
    a, b = (float(cells[0].value) for _, cells in sheet.cells())
    assert f"{b - a:.1f}" == gap
    assert (
        comparison_sentence(sheet)
        == f"B is 4.1 points better than A on RTE{'' if gap == '4.1' else ', in a typical run'}."
    )


def test_a_mean_that_one_failed_run_drags_down_has_no_verdict_and_fails_a_gate(workspace):
    outcome = by_recipe(A=[0.85] * 5, B=[0.89, 0.89, 0.89, 0.89, 0.5])
    fields = {"protocol": "istar", "tasks": ["rte"], "seeds": range(1, 6), "recipes": ["A", "B"], "margin": 0.5}
    said = comparison_sentence(sheet_of(store(workspace, outcome, **fields)))
    assert said.startswith("B has no verdict on RTE: its typical run is better, but its score over all runs is not.")
    cli("table", "s", "--baseline", "A", "--fail-if-worse", code=1)


def test_a_recipe_that_fails_in_half_of_its_runs_is_judged_on_all_of_them(workspace):
    outcome = by_recipe(A=[0.8] * 4, B=[0.9, 0.9, 0.5, 0.5])
    (verdict,) = sheet_of(store(workspace, outcome, tasks=["rte"], seeds=range(1, 5), recipes=["A", "B"])).verdicts
    assert (verdict.outcome, verdict.typical_gap) == ("not settled", pytest.approx(-10))


def test_a_gap_of_one_example_is_too_small_to_matter_and_gets_no_advice(workspace):
    outcome = by_recipe(A=[0.8, 0.81, 0.82], B=[0.8005, 0.8105, 0.8205])
    sheet = sheet_of(store(workspace, outcome, tasks=["rte"], recipes=["A", "B"]))
    assert sheet.verdicts[0].seeds_needed is None
    assert comparison_sentence(sheet).endswith("is too small to matter.")


def test_a_recipe_that_lacks_a_task_has_no_average(workspace):
    def outcome(cell, seed):
        return guesses({"rte": 0.6, "sst2": 0.8, "qnli": 0.95}[cell.task] + 0.1 * (cell.recipe == "B"), seed, rows=2000)

    store(workspace, outcome, name="few", tasks=["rte", "sst2"], recipes=["B"])
    store(workspace, outcome, name="many", tasks=["rte", "sst2", "qnli"], recipes=["A"])
    protocol_results = Results.load(workspace, ["few", "many"]).read()
    assert {row.name: "AVG" in row.cells for row in protocol_results.table.rows} == {"B": False, "A": True}
    assert {verdict.key: verdict.outcome for verdict in protocol_results.verdicts("A")} == dict.fromkeys(
        ["RTE", "SST-2"], "better"
    )
    assert [verdict.key for verdict in protocol_results.verdicts("B") if verdict.is_primary] == ["RTE"]


def test_a_run_has_collapsed_if_its_predictions_say_nothing_of_the_labels(workspace):
    labels = (np.arange(1000) < 70).astype(int)
    answers = {
        "useful": np.where(np.arange(1000) % 5, labels, 1 - labels),
        "constant": np.zeros(1000, int),
        "guessing": (np.arange(1000) % 7 == 0).astype(int),
    }

    def outcome(cell, seed):
        predictions = answers[cell.recipe] if cell.task == "rte" else answers[cell.recipe] * -1.0
        return pd.DataFrame({"label": labels, "prediction": predictions, "row": np.arange(1000)})

    scores = store(workspace, outcome, tasks=["rte", "stsb"], seeds=[1], recipes=list(answers)).read().scores
    learned = {(score.recipe, score.task) for score in scores if not score.collapsed}
    assert learned - {("guessing", "stsb")} == {("useful", "rte")}  # On STS-B its correlation is below 0.


def test_curves_over_training_rows_are_compared_at_equal_rows(workspace):
    def outcome(cell, seed):
        share = {50: 0.65, 2000: 0.9}[cell.point["max_train_rows"]] - 0.08 * (cell.sweep == "B")
        return guesses(share, seed, rows=2000)

    recipes = [{"name": name, "model": name, "max_train_rows": [50, 2000]} for name in "AB"]
    results = store(workspace, outcome, tasks=["rte"], seeds=range(1, 6), recipes=recipes)
    protocol_results = results.read()
    sheet = Sheet(protocol_results.table, verdicts=protocol_results.verdicts(protocol_results.default_baseline))
    assert comparison_sentence(sheet) == "On RTE, B against A is worse at 50 and 2,000 training rows."


@pytest.mark.parametrize(("seeds", "outcome"), [(5, "not settled"), (9, "better")])
def test_a_run_far_below_the_others_does_not_move_the_gap_but_takes_more_seeds_to_outweigh(workspace, seeds, outcome):
    shares = by_recipe(A=[0.75] * seeds, B=[0.56] + [0.81] * (seeds - 1))
    study = store(workspace, shares, tasks=["rte"], seeds=range(1, seeds + 1), recipes=["A", "B"])
    (verdict,) = sheet_of(study).verdicts
    assert (verdict.outcome, verdict.failures[0].failed, verdict.typical_gap) == (outcome, 1, pytest.approx(6))


@pytest.mark.parametrize("seeds", [5, 7, 10])
def test_a_recipe_whose_seeds_often_train_badly_is_not_flattered(seeds):
    """These are BERT-tiny's 20 seeds on STS-B at a learning rate of 1e-3. The rival always scores their median."""
    scores = [51.9, 58.7, 59.3, 59.6, 61.5, 66.9, 68.1, 71.7, 73, 75]
    scores += [78, 78.1, 78.4, 79.3, 79.4, 79.6, 79.9, 80.2, 80.3, 80.6]
    rival = Sample.of_scores(np.median(scores, keepdims=True))
    trials = map(Sample.of_scores, np.random.default_rng(0).choice(scores, (600, seeds)))
    assert np.mean([typical_difference(runs, rival, 0, False, False).interval()[0] > 0 for runs in trials]) <= 0.05


def test_a_typical_run_is_found_to_be_better_although_one_run_in_ten_collapses():
    world, random = Simulation(1500, 0, collapse=0.1), np.random.default_rng(0)
    outcomes = [fixed(world.runs(random, [0, 4], 1, 5), 5, 1500)[0] for _ in range(100)]
    assert outcomes.count("better") >= 80


def test_recipes_that_both_fail_often_are_not_told_apart_by_which_one_reaches_half():
    world, random = Simulation(277, 0.35, collapse=0.3), np.random.default_rng(0)
    outcomes = [fixed(world.runs(random, [0, 0], 1, 10), 10, 277)[0] for _ in range(300)]
    assert max(outcomes.count("better"), outcomes.count("worse")) <= 0.05 * 300


def test_two_seeds_that_both_learned_nothing_give_no_verdict(workspace):
    outcome = by_recipe(A=[0.9, 0.9], B=[0.5, 0.5])
    (verdict,) = sheet_of(store(workspace, outcome, tasks=["rte"], seeds=[1, 2], recipes=["A", "B"])).verdicts
    assert (verdict.outcome, verdict.reason.startswith("two seeds cannot show")) == ("no verdict", True)
