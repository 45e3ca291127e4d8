"""How often a verdict is given when there is no true difference, and how often when there is one.

    python -m benchmarks.verdicts.single_test [--trials 1000]

A run's skill on an example is the sum of four draws: the example's own ease, how well it suits the recipe, the luck
of the seed, and noise. Both recipes are drawn alike, so that they are equal on the population; for power, one gets
more skill. With `collapse`, each run of either recipe is constant with a chance of one in ten.
"""

import argparse
import itertools
from collections.abc import Iterator

import numpy as np
from scipy import special

from benchmarks.verdicts.worlds import balanced_weights
from evalcore.analysis.failures import typical_difference
from evalcore.analysis.statistic import ALPHA, Sample
from evalcore.data.kind_scorer import scorer_named

EASE = 0.85
SUIT = 0.25
NOISE = 0.45
SEED_LUCK = 0.02
"""Gives a standard deviation over seeds of about half a point of accuracy, on top of that from the noise."""
GAIN = 0.1
"""About 2.5 points of accuracy."""
COLLAPSE = 0.1
DRAWS = 100
"""Fewer than the product's, for time. That adds noise to the variance, which can only raise the false rate."""
METRICS = ("accuracy", "matthews", "spearman")
SEEDS = (3, 5, 10)


def predictions(random: np.random.Generator, metric: str, gold: np.ndarray, skill: np.ndarray) -> np.ndarray:
    if metric == "spearman":
        return gold + np.exp(-skill / 2) * random.choice([-1, 1], len(gold))
    return np.where(skill > 0, gold, 1 - gold)


def trial(random: np.random.Generator, metric: str, weights: np.ndarray) -> Iterator[tuple[tuple, list[bool]]]:
    """For each number of seeds, with and without collapse and gain: which tests give a verdict."""
    examples = weights.shape[1]
    most = max(SEEDS)
    gold = (
        np.floor(26 * random.random(examples)) / 5
        if metric == "spearman"
        else np.where(random.random(examples) < 0.6, 1, 0)
    )
    skill = 0.85 + EASE * random.normal(size=examples) + SUIT * random.normal(size=(2, 1, examples))
    skill = skill + SEED_LUCK * random.normal(size=(2, most, 1)) + NOISE * random.normal(size=(2, most, examples))
    runs = predictions(random, metric, gold, np.concatenate([skill[0], skill[1], skill[1] + GAIN]))
    scores = 100 * (scorer_named("classification").metrics | scorer_named("regression").metrics)[metric].weighted(
        gold, np.vstack([runs, np.ones_like(runs[:1])]), weights
    )
    fell = np.tile(random.random((2, most)) < COLLAPSE, (2, 1))[[0, 1, 1], :, None]
    steady = scores[:-1].reshape(3, most, -1)
    for seeds, collapse, gain in itertools.product(SEEDS, (False, True), (False, True)):
        both = np.where(fell & collapse, scores[-1], steady)[[1 + gain, 0], :seeds]
        collapsed = (fell & collapse)[[1 + gain, 0], :seeds, 0]
        a, b = (Sample(runs[:, 0], runs[:, 1:], flags) for runs, flags in zip(both, collapsed, strict=True))
        yield (seeds, collapse, gain), verdicts(a, b, examples)


def verdicts(a: Sample, b: Sample, examples: int) -> list[bool]:
    """evalcore's test, the plain sum of both variances, Welch's test over seeds, and a bootstrap of one seed each."""
    seeds = len(a.scores)
    gap = abs(a.scores.mean() - b.scores.mean())

    def passes(bootstrap: float) -> bool:
        variance = (a.seed_variance + b.seed_variance) / seeds + bootstrap
        satterthwaite_denominator = (a.seed_variance**2 + b.seed_variance**2) / seeds**2 / (
            seeds - 1
        ) + bootstrap**2 / (examples - 1)
        return gap > variance**0.5 * special.stdtrit(
            variance**2 / satterthwaite_denominator if satterthwaite_denominator else 1, 1 - ALPHA / 2
        )

    summed = passes((a.draws.mean(axis=0) - b.draws.mean(axis=0)).var(ddof=1))
    one_seed = abs(a.scores[0] - b.scores[0]) > 1.96 * (a.draws[0] - b.draws[0]).std(ddof=1)
    return [typical_difference(a, b, examples, False, False).p <= ALPHA, summed, passes(0), one_seed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--examples", type=int, nargs="+", default=[277, 1500, 10_000])
    options = parser.parse_args()
    print("metric,examples,seeds,collapse,trials,false,false summed,false t-test,false one seed,power,power summed")
    for metric, examples in itertools.product(METRICS, options.examples):
        random = np.random.default_rng([METRICS.index(metric), examples])
        found: dict[tuple, np.ndarray] = {}
        weights = balanced_weights(examples, DRAWS)
        trials = options.trials // (2 if metric == "spearman" and examples > 2000 else 1)
        for _ in range(trials):
            for case, given in trial(random, metric, weights):
                found[case] = found.get(case, 0) + np.array(given) * 100 / trials
        for seeds, collapse in itertools.product(SEEDS, (False, True)):
            rates = (f"{rate:.1f}" for rate in (*found[seeds, collapse, False], *found[seeds, collapse, True][:2]))
            print(metric, examples, seeds, collapse, trials, *rates, sep=",", flush=True)


if __name__ == "__main__":
    main()
