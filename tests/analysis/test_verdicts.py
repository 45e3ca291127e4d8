import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk

from benchmarks.verdicts.single_test import trial
from evalcore.analysis.sides import noise_by_source
from evalcore.analysis.statistic import Sample, difference, holm
from evalcore.data.catalogue import find_task
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.resampling import bootstrap_scores, draw_weights
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.results.loading import Results
from tests.stored import guesses, store

OUTSIDE = {
    "accuracy": sk.accuracy_score,
    "matthews": sk.matthews_corrcoef,
    "f1": sk.f1_score,
    "macro_f1": partial(sk.f1_score, average="macro"),
    "spearman": lambda *pair: stats.spearmanr(*pair).statistic,
    "pearson": lambda *pair: stats.pearsonr(*pair).statistic,
}


def weighted_scores(task, metric, gold, runs, weights):
    return scorer_of(task).scorer(metric, [{"label": gold, "prediction": run} for run in runs])(weights)


@pytest.mark.parametrize("name", ["cola", "sst5", "stsb"])
def test_a_weighted_score_is_the_score_of_the_drawn_examples(name):
    task, random = find_task(name).task, np.random.RandomState(0)
    gold = random.randint(len(task.labels) or 9, size=60)
    noise = random.randint(len(task.labels), size=(2, 60)) if task.labels else random.randn(2, 60).round(1)
    runs = np.vstack([np.where(random.rand(2, 60) < 0.5, gold, noise), np.ones((1, 60), int)])  # the last is constant
    (weights,) = draw_weights(60, seed=1, draws=4)
    for run, draw in np.ndindex(3, 4):
        drawn = np.repeat(range(60), weights[draw].astype(int))
        for metric in scorer_of(task).metric_names:
            with warnings.catch_warnings(action="ignore"):
                expected = np.nan_to_num(OUTSIDE[metric](gold[drawn], runs[run][drawn]))
            assert weighted_scores(task, metric, gold, runs, weights)[run, draw] == pytest.approx(
                100 * expected, abs=1e-9
            )


@pytest.mark.parametrize("size", [1999, 3000])  # on either side of what 32 bits hold
def test_correlations_of_many_examples_are_scipys(size):
    random = np.random.RandomState(0)
    gold = random.randint(70, size=size) / 14
    runs = np.stack([gold, -gold, gold + random.randn(size), 1e6 + (gold + random.randn(size)).round(2)])
    (weights,) = draw_weights(size, seed=1, draws=2)
    drawn = np.repeat(range(size), weights[1].astype(int))
    for metric, correlate in {"spearman": stats.spearmanr, "pearson": stats.pearsonr}.items():
        expected = [100 * correlate(gold[drawn], run[drawn]).statistic for run in runs]
        assert weighted_scores(find_task("stsb").task, metric, gold, runs, weights)[:, 1] == pytest.approx(
            expected, abs=1e-8
        )


def test_the_bootstrap_has_the_binomial_spread():
    draws = bootstrap_scores(find_task("rte").task, "accuracy", [guesses(0.8)], seed=0)
    assert draws.std() == pytest.approx(100 * (0.8 * 0.2 / 400) ** 0.5, rel=0.07)
    answers = pd.DataFrame({"prediction": ["x"] * 400, "answers": [["x"]] * 320 + [["y"]] * 80})
    assert bootstrap_scores(find_task("squad").task, "em", [answers], seed=0).std() == pytest.approx(2, rel=0.07)


def against_zero(scores):
    return difference(Sample.of_scores(scores), Sample.of_scores(np.zeros(1)), examples=0)


@pytest.mark.parametrize("seeds", [5, 6, 7, 10, 20, 51])
def test_without_example_noise_the_interval_lies_between_scipys_exact_ones_for_a_median(seeds):
    scores = np.random.default_rng(seeds).exponential(size=seeds)
    found, exact = against_zero(scores), stats.quantile_test(scores)
    ordered, (low, high) = np.sort(scores), exact.confidence_interval(0.95 if seeds > 5 else 0.93)
    inner = ordered[ordered > low][0], ordered[ordered < high][-1]
    assert found.value == pytest.approx(np.median(scores))
    assert low - 1e-9 <= found.interval()[0] < inner[0] < inner[1] < found.interval()[1] <= high + 1e-9


@pytest.mark.parametrize("seeds", [3, 7, 12])
def test_the_interval_holds_the_true_median_of_seeds_that_trail_off(seeds):
    trials = np.log(2) - np.random.default_rng(0).exponential(size=(1000, seeds))
    low, high = np.transpose([against_zero(scores).interval() for scores in trials])
    assert max(np.mean(low > 0), np.mean(high < 0)) < 0.04


def test_with_three_seeds_it_is_welchs_interval_as_if_each_side_were_one_run():
    a, b = np.array([80.0, 82, 84]), np.array([78.0, 79, 77])
    found = difference(Sample.of_scores(a), Sample.of_scores(b), examples=0)
    welch = np.array(stats.ttest_ind(a, b, equal_var=False).confidence_interval())
    assert found.interval() == pytest.approx(4 + 3**0.5 * (welch - 4))


def test_without_seed_noise_it_is_a_paired_test_over_examples():
    a, b = guesses(0.8, 1), guesses(0.75, 2)
    draws = bootstrap_scores(find_task("rte").task, "accuracy", [a, b], seed=0)
    found = difference(Sample(np.array([80.0]), draws[:1]), Sample(np.array([75.0]), draws[1:]), examples=400)
    paired = stats.ttest_rel(*(100.0 * (own["label"] == own["prediction"]) for own in (a, b)))
    assert found.interval() == pytest.approx(tuple(paired.confidence_interval()), abs=0.4)


def test_holm_on_a_worked_example():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def verdicts(workspace, outcome, **fields):
    results = store(workspace, outcome, **{"tasks": ["rte"], "recipes": ["A", "B"]} | fields)
    return results.read().verdicts("A")


def sentence(workspace, found):
    return comparison_sentence(Sheet(Results.load(workspace, ["s"]).read().table, verdicts=found))


def test_clear_gaps_are_settled_in_both_directions_and_avg_is_their_mean(workspace):
    shares = {("A", "rte"): 0.6, ("B", "rte"): 0.9, ("A", "sst2"): 0.9, ("B", "sst2"): 0.75}
    found = verdicts(
        workspace, lambda c, seed: guesses(shares[c.recipe, c.task], seed), tasks=["rte", "sst2"], seeds=range(1, 6)
    )
    assert [(v.key, v.outcome, round(v.gap, 6)) for v in found] == [
        ("RTE", "better", 30),
        ("SST-2", "worse", -15),
        ("AVG", "better", 7.5),
    ]
    assert sentence(workspace, found) == "B is 7.5 points better than A on average. B is worse on SST-2."


def test_seeds_that_agree_do_not_make_a_small_evaluation_set_enough(workspace):
    found = verdicts(workspace, lambda cell, _: guesses(0.71, 1) if cell.recipe == "B" else guesses(0.7, 2))
    assert sentence(workspace, found).endswith("not settled for new ones: 400 examples are too few for a gap of 1.0.")


def test_noisy_seeds_ask_for_more_and_that_many_settle_it(workspace):
    def outcome(cell, seed):
        return guesses(0.7 + 0.06 * (cell.recipe == "B") + 0.05 * (seed % 3 - 1), rows=4000)

    (found,) = verdicts(workspace, outcome)
    assert (found.outcome, found.seeds_needed) == ("not settled", 10)
    assert verdicts(workspace, outcome, name="more", seeds=range(1, 11))[0].outcome == "better"


def test_false_verdicts_stay_at_five_percent_where_simpler_tests_do_not():
    random, weights = np.random.default_rng(0), np.vstack([np.ones(277), *draw_weights(277, seed=0, draws=200)])
    given = [dict(trial(random, "accuracy", weights)) for _ in range(300)]
    ours, summed, t_test, _ = np.mean([own[10, False, False] for own in given], axis=0)
    assert summed <= ours < 0.065 < 0.1 < t_test
    assert np.mean([own[3, True, False] for own in given], axis=0)[0] < 0.065


def test_noise_is_split_into_seeds_and_examples(workspace):
    def outcome(cell, seed):
        return (
            guesses(0.8, seed if cell.recipe == "flips" else 0) if cell.recipe != "lucky" else guesses(0.7 + seed / 20)
        )

    protocol_results = store(workspace, outcome, tasks=["rte"], recipes=["steady", "lucky", "flips"]).read()
    found = noise_by_source(protocol_results.scores, protocol_results.columns, protocol_results.draws).set_index(
        "recipe"
    )
    assert found["seeds"].tolist() == pytest.approx([0, 5 / 3**0.5, 0])
    assert found.at["steady", "examples"] == pytest.approx(2, rel=0.07)  # binomial
    assert found.at["flips", "examples"] < 0.7  # errors that no two seeds share average out


def test_other_rows_and_one_seed_get_no_verdict_and_say_why(workspace):
    (apart,) = verdicts(workspace, lambda cell, _: {"validation": guesses(0.8), "fingerprint": cell.recipe * 20})
    (single,) = verdicts(workspace, lambda cell, _: guesses(0.8, ord(cell.recipe)), name="single", seeds=[1])
    assert (apart.outcome, single.outcome) == ("no verdict", "no verdict")
    assert "different rows" in apart.reason
    assert "one seed" in single.reason
