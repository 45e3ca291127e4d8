"""False verdicts where rows come in groups, and each recipe suits some of them.

python -m benchmarks.verdicts.groups
"""

import numpy as np

from benchmarks.verdicts.worlds import EASE, LUCK, NOISE
from evalcore.analysis.failures import typical_difference
from evalcore.analysis.statistic import ALPHA, Sample
from evalcore.data.resampling import draw_weights
from evalcore.kinds.classification.metrics import accuracy

SUIT = 0.3


def false_rates(trials: int, groups: int, size: int, seeds: int) -> tuple[float, float]:
    """In percent, both directions together: with a bootstrap over rows, and with one over groups."""
    random = np.random.default_rng(0)
    rows = groups * size
    group_of = np.repeat(np.arange(groups), size)
    wrong = np.zeros(2)
    for trial in range(trials):
        skill = 0.85 + EASE * random.normal(size=rows) + SUIT * random.normal(size=(2, 1, groups))[..., group_of]
        skill = skill + LUCK * random.normal(size=(2, seeds, 1)) + NOISE * random.normal(size=(2, seeds, rows))
        for index, (drawn, units) in enumerate([(None, rows), (group_of, groups)]):
            weights = np.vstack([np.ones(rows), *draw_weights(rows, trial, groups=drawn)])
            scores = 100 * accuracy(np.ones(rows, bool), skill.reshape(-1, rows) > 0, weights)
            a, b = (Sample(own[:, 0], own[:, 1:]) for own in scores.reshape(2, seeds, -1))
            wrong[index] += typical_difference(a, b, units, False, False).p <= ALPHA
    return float(100 * wrong[0] / trials), float(100 * wrong[1] / trials)


if __name__ == "__main__":
    for count, rows_each in ((10, 60), (30, 20), (100, 6)):
        for runs in (3, 5, 10):
            rates = false_rates(1000, count, rows_each, runs)
            print(f"{count} groups of {rows_each}, {runs} seeds: {rates[0]:.1f} by rows, {rates[1]:.1f} by groups")
