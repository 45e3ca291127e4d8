import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evalcore.analysis.correlation import correlate
from evalcore.analysis.geometry import by_weight, layer_gaps, outlier_dimensions
from evalcore.analysis.scores import scores_frame
from evalcore.report.geometry_sentences import correlation_sentence
from tests.stored import store
from tests.support import TINY


@pytest.mark.parametrize("others", [[0.0], [-1.0, 0.5, 0.2, 0.3]])
def test_a_layer_differs_where_scipys_t_test_says_so(others):
    for shift in np.linspace(0, 4, 21):
        own = shift + np.array([-0.8, 0.1, 0.7])
        recipes = ["A"] * len(own) + ["B"] * len(others)
        snapshots = pd.DataFrame({"recipe": recipes, "isoscore": [*own, *others], "layer": 1, "moment": "after"})
        expected = stats.ttest_ind(own, others, equal_var=False) if others[1:] else stats.ttest_1samp(own, 0)
        found = layer_gaps(snapshots.assign(run=snapshots.index), "A", "B", "isoscore")
        assert found["beyond_seeds"].tolist() == [expected.pvalue <= 0.05]


def test_with_one_seed_each_it_is_scipys_correlation_and_interval():
    x, noise = np.random.RandomState(0).randn(2, 12)
    pearson, expected = correlate(x, x + noise, 12, "pearson"), stats.pearsonr(x, x + noise)
    assert (pearson.value, *pearson.interval) == pytest.approx((expected.statistic, *expected.confidence_interval()))
    assert correlate(x, x + noise, 12, "spearman").value == pytest.approx(stats.spearmanr(x, x + noise).statistic)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("recipes", [4, 7])
def test_seeds_of_one_recipe_do_not_count_as_independent_evidence(method, recipes):
    """With no true relation, the interval misses zero 5% of the time. Counting runs, it would half of the time."""
    random, ours, naive = np.random.RandomState(0), [], []
    for _ in range(600):
        x, y = np.repeat(random.randn(2, recipes), 5, axis=1) + 0.1 * random.randn(2, recipes * 5)
        ours.append(not correlate(x, y, recipes, method).covers_zero)
        naive.append(not correlate(x, y, recipes * 5, method).covers_zero)
    assert np.mean(ours) < 0.07 < 0.3 < np.mean(naive)


def test_the_sentence_says_when_the_interval_covers_zero():
    x, noise = np.random.RandomState(0).randn(2, 30)

    def sentence(y, recipes):
        return correlation_sentence(
            {m: correlate(x, y, recipes, m) for m in ("pearson", "spearman")}, "IsoScore", recipes
        )

    assert "both intervals cover zero" in sentence(noise, 10)
    assert "a higher score goes with lower IsoScore" in sentence(noise / 5 - x, 10)
    assert "cannot be told from 3 recipes" in sentence(-x, 3)


def test_outlying_dimensions_are_named_the_largest_first():
    means, variances = np.zeros(128), np.ones(128)
    means[[5, 70]], variances[99] = [6, -9], 40
    assert outlier_dimensions(means, variances) == ([70, 5], [99])


def test_a_line_against_the_weight_is_named_after_the_recipes_on_it(workspace):
    def outcome(cell, _):
        return {
            "validation": 70,
            "objectives": {name: values["weight"] for name, values in cell.training.methods.items()},
        }

    recipes = {
        "plain": {},
        "one": {"istar": {"weight": 1}},  # the same runs as a point of the sweep
        "sweep": {"istar": {"weight": [-1, 1]}},
        "longer": {"epochs": 5, "istar": {"weight": -3}},
        "longer too": {"epochs": 5, "istar": {"weight": 3}},
    }
    named = [{"name": name, "model": TINY, **own} for name, own in recipes.items()]
    protocol_results = store(
        workspace, outcome, real_ids=True, tasks=["sample_reviews"], seeds=[1], recipes=named
    ).read()
    lines = (
        by_weight(scores_frame(protocol_results.scores), protocol_results.runs, "istar")
        .groupby("line")["weight"]
        .agg(sorted)
    )
    assert lines.to_dict() == {"sweep": [-1, 0, 1], "longer + longer too": [-3, 3]}
