import itertools
import json

import numpy as np
import pytest
from scipy import stats

from benchmarks.verdicts.__main__ import Case, false_rates
from benchmarks.verdicts.worlds import Simulation
from evalcore.analysis.statistic import Noise, Sample, SeedPart, difference, pairing_pays
from evalcore.config.search import Settle
from evalcore.report.exports import FORMATS
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import comparison_sentence
from evalcore.search.halving import pick_best_point, round_sizes
from evalcore.search.trials import expected_best
from tests.stored import PROVENANCE, guesses, store

A, B = np.array([80.0, 82, 85, 79, 83]), np.array([79.2, 81.5, 83.9, 78.6, 82.1])


def sheet_of(results, baseline="A"):
    protocol_results = results.read()
    return Sheet(protocol_results.table, verdicts=protocol_results.verdicts(baseline))


def test_a_gap_is_equivalent_exactly_when_its_interval_is_within_the_margin():
    for paired in (False, True):
        found = difference(Sample.of_scores(A), Sample.of_scores(B), 0, paired)
        assert found.equivalence_p(max(map(abs, found.interval()))) == pytest.approx(0.05)
        assert (-found).interval() == pytest.approx(
            difference(Sample.of_scores(B), Sample.of_scores(A), 0, paired).interval()
        )


@pytest.mark.parametrize("correlation", [0.5, 0.98])
def test_a_paired_interval_is_narrower_and_still_holds_the_true_gap(correlation):
    trials = np.random.default_rng(0).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], (4000, 8))
    paired, unpaired = (
        np.array([difference(*map(Sample.of_scores, scores.T), 0, paired).interval() for scores in trials])
        for paired in (True, False)
    )
    covered = int(((paired[:, 0] < 0) & (paired[:, 1] > 0)).sum())
    # With this many trials, a true coverage of 94% would most likely fail.
    assert stats.binomtest(covered, len(trials), 0.95, alternative="less").pvalue > 0.05
    assert np.diff(paired).mean() < np.diff(unpaired).mean()


@pytest.mark.parametrize(("looks", "pocock"), [(2, 2.178), (3, 2.289), (5, 2.413)])
def test_with_many_seeds_the_sequential_boundary_is_just_above_pococks(looks, pocock):
    counts = tuple(1000 * look for look in range(1, looks + 1))
    noise = Noise((SeedPart(counts[-1], counts[-1]),), 0, 0, counts)
    assert pocock - 0.002 < noise.limit(0.05) / noise.error < pocock + 0.03


def test_pairing_is_chosen_without_a_look_at_the_scores():
    random = np.random.default_rng(0)
    (a,), (b,) = Simulation(500, 0.9).runs(random, [0, 0], 1, 8)
    (c,), (d,) = Simulation(500, 0).runs(random, [0, 0], 1, 8)
    assert pairing_pays(a[:5], b[:5], False)
    assert not pairing_pays(c[:5], d[:5], True)
    assert pairing_pays(c, d, True)
    by_rank = [sample[sample.scores.argsort()] for sample in (c, d)]  # files that are numbered from worst to best
    assert not pairing_pays(*by_rank, False)


def test_false_verdicts_stay_at_five_percent_with_pairing_and_repeated_looks():
    world = Simulation(277, 0.9)
    rates = false_rates(Case("", 277, lambda random, seeds: world.runs(random, [0, 0], 1, seeds), [0]), 400)
    assert {"settle: better or worse", "settle: equivalent", "10 seeds: better or worse"} <= rates.keys()
    assert max(rates.values()) < 7


def test_a_gap_that_seeds_hide_is_found_by_pairing_them(workspace):
    def outcome(cell, seed):
        return guesses(0.6 + 0.05 * seed + 0.04 * (cell.recipe == "B"), seed, rows=2000)

    (verdict,) = sheet_of(store(workspace, outcome, tasks=["rte"], seeds=range(1, 6), recipes=["A", "B"])).verdicts
    assert (verdict.outcome, verdict.test) == ("better", "primary, paired")
    assert stats.ttest_ind(np.arange(5) * 5 + 4, np.arange(5) * 5).pvalue > 0.4


def spread_study(workspace, **fields):
    def outcome(cell, seed):
        return guesses(0.7 + 0.02 * "ABCD".index(cell.recipe), seed + 10 * "ABCD".index(cell.recipe))

    return store(workspace, outcome, **{"tasks": ["rte", "sst2", "qnli"], "recipes": list("ABCD")} | fields)


@pytest.mark.parametrize(("primary", "key"), [(None, "AVG"), ("SST-2", "SST-2")])
def test_the_primary_comparison_is_corrected_only_over_the_recipes(workspace, primary, key):
    sheet = sheet_of(spread_study(workspace, primary=primary, baseline="A"), None)
    primary, others = ([v for v in sheet.verdicts if (v.key == key) is own] for own in (True, False))
    least = min(primary, key=lambda verdict: verdict.difference.p)
    assert least.corrected_p == pytest.approx(3 * least.difference.p)
    expected = stats.false_discovery_control([verdict.difference.p for verdict in others])
    assert [verdict.corrected_p for verdict in others] == pytest.approx(expected)
    assert f"3 primary comparisons on {key}, and Benjamini" in sheet.notes[0]


def test_hiding_rows_changes_no_verdict_and_no_pick(workspace):
    results = spread_study(workspace)
    whole, hidden = sheet_of(results), sheet_of(results.only(["C", "D"]))
    assert hidden.shown_verdicts == [verdict for verdict in whole.verdicts if verdict.recipe in "CD"]
    assert hidden.notes[0] == whole.notes[0]

    recipes = [{"name": name, "model": "m", "clip": [1, 2]} for name in ("plain", "ours")]
    swept = store(
        workspace, lambda c, s: guesses(0.6 + c.point["clip"] / 10, s), name="t", tasks=["rte"], recipes=recipes
    )
    for shown in (swept, swept.only(["ours (clip=1)"])):
        protocol_results = shown.read(best=True)
        assert protocol_results.table.rows[-1].cells["RTE"].value == 80
        assert [(v.recipe, v.baseline) for v in protocol_results.verdicts("plain")] == [("ours (best)", "plain (best)")]


def test_equivalent_identical_and_better_only_here_are_told_apart_in_every_format(workspace):
    def outcome(cell, seed):
        frame = guesses(0.7, seed if cell.recipe != "here" else 99, rows=1000)
        if cell.recipe == "near":
            frame.loc[seed, "prediction"] = 1 - frame.loc[seed, "prediction"]
        return guesses(0.725, 99, rows=1000) if cell.recipe == "here" else frame

    fields = {"tasks": ["rte"], "seeds": range(1, 11), "margin": 0.5, "recipes": ["A", "near", "same", "here"]}
    results = store(workspace, outcome, **fields)
    sheet = sheet_of(results)
    assert [(v.outcome, v.only_here) for v in sheet.verdicts] == [
        ("equivalent", None),
        ("identical", None),
        ("not settled", "better"),
    ]
    assert [cells[0].symbols for _, cells in sheet.cells()] == ["", "≈", "≡", "△"]
    assert "Holm's correction for 2 comparisons" in sheet.notes[0]
    assert "is better than A on RTE for these examples, and not settled for new ones" in comparison_sentence(
        sheet_of(results.only(["A", "here"]))
    )
    written = {
        name: FORMATS[name].content(sheet, results.read()).decode() for name in ("latex", "json", "csv", "methods")
    }
    assert "U+" not in written["latex"]
    assert json.loads(written["json"])["rows"][3]["figures"]["RTE"]["verdict"]["on_these_examples"] == "better"
    assert "RTE on these examples" in written["csv"]
    assert "margin of 0.5" in written["methods"]


def test_equal_scores_from_other_predictions_are_not_identical(workspace):
    results = store(workspace, lambda c, s: guesses(0.7, s + 9 * (c.recipe == "B")), tasks=["rte"], recipes=["A", "B"])
    assert sheet_of(results).verdicts[0].outcome == "not settled"


def test_recipes_that_lack_a_run_on_different_tasks_have_no_verdict_on_their_average(workspace):
    def outcome(cell, seed):
        return None if (cell.recipe, cell.task, seed) in (("A", "rte", 3), ("B", "qnli", 3)) else guesses(0.7, seed)

    verdicts = sheet_of(store(workspace, outcome, tasks=["rte", "qnli"], recipes=["A", "B"])).verdicts
    assert [(v.outcome, v.reason) for v in verdicts if v.key == "AVG"] == [
        ("no verdict", "its tasks do not all have the same finished seeds")
    ]


def test_an_interval_stays_within_what_the_metric_allows(workspace):
    def outcome(cell, seed):
        return guesses(0.55 + 0.4 * (seed == 1 + (cell.recipe == "B")), seed)

    results = store(workspace, outcome, tasks=["rte"], seeds=[1, 2], recipes=["A", "B"])
    assert sheet_of(results).verdicts[0].difference.interval() == (-100, 100)


def test_failed_runs_are_counted_and_do_not_move_the_verdict_on_a_typical_run(workspace):
    def outcome(cell, seed):
        if cell.recipe == "B" and seed >= 5:
            return guesses(0.5) if seed == 5 else None
        return guesses(0.7 + 0.1 * (cell.recipe == "B") + seed / 400, seed + 9 * (cell.recipe == "B"))

    results = store(workspace, outcome, tasks=["rte"], seeds=range(1, 7), recipes=["A", "B"])
    sheet = sheet_of(results)
    (verdict,) = sheet.verdicts
    wins = stats.mannwhitneyu([80.25, 80.5, 80.75, 81, 50], 70 + np.arange(1, 7) / 4).statistic
    assert (verdict.outcome, verdict.win_chance) == ("better", pytest.approx(wins / 30))
    assert verdict.typical_gap == pytest.approx(80.625 - 70.875)
    said = comparison_sentence(sheet)
    assert (
        said
        == "B is 9.8 points better than A on RTE, in a typical run. 1 of the 6 runs of B failed and 1 learned nothing."
    )
    written = json.loads(FORMATS["json"].content(sheet, results.read()))["rows"][1]["figures"]["RTE"]["verdict"]
    assert written["hidden_gap"] == {"gap": pytest.approx(9.75), "failed": [2, 0], "runs": [6, 6]}


@pytest.mark.parametrize(
    ("odd", "detail"),
    [
        ({"precision": "bf16"}, "2 with made up / 1 with bf16"),
        ({"versions": PROVENANCE["versions"] | {"torch": "2.9"}}, "2 with torch 0 / 1 with torch 2.9"),
        ({"commit": "abcdef012345", "code": "99"}, "2 with evalcore 0 / 1 with evalcore 0 [commit abcdef01, code 99]"),
        ({"commit": "abcdef012345"}, None),
    ],
)
def test_a_cell_that_mixes_environments_is_marked(workspace, odd, detail):
    def outcome(cell, seed):
        return {
            "validation": guesses(0.7, seed),
            "provenance": PROVENANCE | (odd if (cell.recipe, seed) == ("B", 2) else {}),
        }

    a, b = store(workspace, outcome, tasks=["rte"], recipes=["A", "B"]).read().table.rows
    assert a.cells["RTE"].marks == ()
    assert [(note.mark, note.text) for note in b.cells["RTE"].marks] == ([("mixed", detail)] if detail else [])


def test_settle_looks_at_a_growing_number_of_seeds():
    assert [Settle(max_seeds=most).looks(3) for most in (4, 20)] == [(3, 4), (3, 5, 8, 12, 20)]
    assert [round_sizes(*given) for given in [(8, 8), (8, 14), (3, 8), (30, 10)]] == [[8], [8, 4, 2], [3, 2, 2], [10]]
    scores = [[1, 9], [5, 5], [np.nan, 9], [6, 3]]
    assert (
        pick_best_point(4, 6, lambda point, turn: scores[point][turn]) == 1
    )  # the best two go on, and their mean decides
    assert pick_best_point(4, 6, lambda point, turn: None if turn else 1.0) is None


def test_the_expected_best_score_is_the_mean_over_all_subsets():
    scores = np.array([3.0, 7, 1, 7, 5])
    means = [np.mean([max(chosen) for chosen in itertools.combinations(scores, k)]) for k in range(1, 6)]
    assert expected_best(scores) == pytest.approx(means)
